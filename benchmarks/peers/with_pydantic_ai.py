"""Pydantic AI, with a tool that runs a second agent on the same MCP connections."""

import asyncio
import json
import sys
from pathlib import Path

import pydantic_ai
from fastmcp.client.transports import StdioTransport
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

config, prompt = json.loads(Path(sys.argv[1]).read_text()), sys.argv[2]
model = OpenAIChatModel("test-model", provider=OpenAIProvider(config["model"]["base_url"], api_key="none"))
servers = [MCPToolset(StdioTransport(entry["command"], entry["args"])) for entry in config["mcp_servers"].values()]
child = pydantic_ai.Agent(model, toolsets=servers)


async def ask(agent, text):
    result = await agent.run(text, usage_limits=pydantic_ai.UsageLimits(request_limit=None))
    return result.output


async def subagent(input: str) -> str:
    """Hand a job on."""
    return await ask(child, input)


async def answer():
    async with pydantic_ai.Agent(model, toolsets=servers, tools=[subagent]) as lead:
        return await ask(lead, prompt)


print(asyncio.run(answer()))
