"""A stdio MCP server with one tool, which puts its arguments to the user as a question and returns the answer."""

import json
import sys


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for message in map(json.loads, sys.stdin):
    match message:
        case {"method": "initialize", "id": number}:
            about = {"serverInfo": {"name": "asking", "version": "1"}, "capabilities": {"tools": {}}}
            send(id=number, result={"protocolVersion": "2025-11-25", **about})
        case {"method": "tools/list", "id": number}:
            send(id=number, result={"tools": [{"name": "ask", "inputSchema": {"type": "object"}}]})
        case {"method": "tools/call", "id": number, "params": {"arguments": question}}:
            send(id=number, method="elicitation/create", params={"elicitationId": "1", **question})
        case {"method": _, "id": number}:
            send(id=number, error={"code": -32601, "message": "Method not found"})
        case {"id": number}:
            send(id=number, result={"content": [{"type": "text", "text": json.dumps(message.get("result", message))}]})
