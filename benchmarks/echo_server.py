"""A stdio MCP server that costs next to nothing, so that what is measured is its client.

Usage: echo_server.py NAME TOOLS BOOT_SECONDS. Only NAME_echo is ever called; the others give the list a usual weight.
"""

import json
import sys
import time

name, tool_count, boot_seconds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])


def tool(suffix, description, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"name": f"{name}_{suffix}", "description": description, "inputSchema": schema}


def filler(number):
    return tool(
        f"find_{number}",
        f"Find the entries of table {number} that belong to a project, filtered by their stage and their tags. "
        "The newest come first, and a long answer is split into pages.",
        project={"type": "string", "description": "The project that they belong to."},
        stage={"type": "string", "enum": ["draft", "live", "any"], "description": "Only this stage."},
        tags={"type": "array", "items": {"type": "string"}, "description": "Only with these tags."},
        page={"type": "integer", "minimum": 1, "description": "Which page."},
    )


def answer(method, params):
    match method:
        case "tools/call":
            text = f"<{params['arguments']['text']}>".ljust(params["arguments"]["size"], ".")
            return {"result": {"content": [{"type": "text", "text": text}]}}
        case "tools/list":
            echo = tool("echo", "Say the text back.", text={"type": "string"}, size={"type": "integer"})
            return {"result": {"tools": [echo, *map(filler, range(1, tool_count))]}}
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": name, "version": "1"}}
            return {"result": {"protocolVersion": "2025-11-25", **about}}
        case "ping":
            return {"result": {}}
    return {"error": {"code": -32601, "message": "Method not found"}}


time.sleep(boot_seconds)
for request in map(json.loads, sys.stdin):
    if "id" in request and "method" in request:
        reply = {"jsonrpc": "2.0", "id": request["id"], **answer(request["method"], request.get("params"))}
        sys.stdout.write(json.dumps(reply) + "\n")
        sys.stdout.flush()
