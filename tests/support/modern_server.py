"""A stdio server on the SDK, which speaks the stateless protocol. Usage: modern_server.py MARK"""

import sys
from pathlib import Path
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, ListRoots, MCPServer, Resolve
from mcp_types import ListRootsResult
from pydantic import BaseModel

server = MCPServer("modern", instructions="Greet before you grow.")


class Guest(BaseModel):
    name: str


@server.tool()
def greet(guest: Annotated[Guest, Resolve(lambda: Elicit("Who is it?", Guest))]) -> str:
    return f"hello {guest.name}"


@server.tool()
def roots(found: Annotated[ListRootsResult, Resolve(lambda: ListRoots())]) -> str:
    return " ".join(str(root.uri) for root in found.roots)


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "new", name="grown")
    await context.notify_tools_changed()
    return "grew"


@server.tool()
async def stall(context: Context) -> str:
    await context.report_progress(1, 2, "half")
    try:
        await anyio.sleep_forever()
    finally:
        Path(sys.argv[1]).touch()


server.run()
