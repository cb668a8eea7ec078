"""The MCP SDK's client on a real `retinue mcp serve`."""

import json
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters

from support.world import SCRIPTS


@asynccontextmanager
async def mcp_client(world, *words, mode="auto"):
    """`words` are the command's options. The mode "legacy" speaks the handshake era."""
    world.home.mkdir(exist_ok=True)
    (world.home / "config.yaml").write_text(json.dumps(world.config))
    command = StdioServerParameters(
        command=str(SCRIPTS / "retinue"), args=["mcp", "serve", *words], env=world.environment, cwd=world.workspace
    )
    async with Client(command, mode=mode) as client:
        yield client


async def use(client, tool, /, **arguments):
    """What a call that has to succeed returns."""
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content[0].text
    return json.loads(result.content[0].text)
