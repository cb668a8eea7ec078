"""The example MCP server: the demo's read-only tools, over streamable HTTP. It reads its working directory."""

from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

from retinue.cli.demo_server import file_types, largest_files, open_notes, recent_files

server = MCPServer("folder", log_level="WARNING")
for tool in (file_types, largest_files, recent_files, open_notes):
    server.add_tool(tool, annotations=ToolAnnotations(read_only_hint=True))
# It asks for no credential. Only the orchestrator shares a network with it.
server.run("streamable-http", host="0.0.0.0", port=8000)
