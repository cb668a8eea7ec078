"""The OpenAI Agents SDK at its fastest: servers start in parallel, tool lists are cached, and nothing is traced."""

import asyncio
import json
import sys
from pathlib import Path

import agents
import openai
from agents import mcp

config, prompt = json.loads(Path(sys.argv[1]).read_text()), sys.argv[2]
TURNS = config["agent"]["max_turns"]


def server(name, entry):
    launch = {key: entry[key] for key in ("command", "args")}
    return mcp.MCPServerStdio(launch, cache_tools_list=True, name=name, client_session_timeout_seconds=None)


async def answer():
    client = openai.AsyncOpenAI(api_key="none", base_url=config["model"]["base_url"])
    servers = [server(*item) for item in config["mcp_servers"].items()]
    async with mcp.MCPServerManager(servers, connect_in_parallel=True):
        shared = {"model": agents.OpenAIChatCompletionsModel("test-model", client), "mcp_servers": servers}
        tool = agents.Agent("child", **shared).as_tool("subagent", "Hand a job on.", max_turns=TURNS)
        result = await agents.Runner.run(agents.Agent("lead", tools=[tool], **shared), prompt, max_turns=TURNS)
        return result.final_output


agents.set_tracing_disabled(True)
print(asyncio.run(answer()))
