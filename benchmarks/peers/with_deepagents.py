"""Deep Agents and its built-in sub-agent. Each MCP session is held open, where the default is one for each call."""

import asyncio
import contextlib
import json
import sys
from pathlib import Path

import deepagents
from langchain_mcp_adapters import sessions, tools
from langchain_openai import ChatOpenAI

config, prompt = json.loads(Path(sys.argv[1]).read_text()), sys.argv[2]


async def tools_of(entry, stack):
    connection = {"transport": "stdio", "command": entry["command"], "args": entry["args"]}
    session = await stack.enter_async_context(sessions.create_session(connection))
    await session.initialize()
    return await tools.load_mcp_tools(session)


async def answer():
    model = ChatOpenAI(api_key="none", base_url=config["model"]["base_url"], model="test-model")
    async with contextlib.AsyncExitStack() as stack:
        offered = [tool for entry in config["mcp_servers"].values() for tool in await tools_of(entry, stack)]
        lead = deepagents.create_deep_agent(model, offered)
        return (await lead.ainvoke({"messages": prompt}))["messages"][-1].content


print(asyncio.run(answer()))
