"""The MCP server: it lists the tools, checks their arguments and reports their errors."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import mcp_types as types
from mcp.server import Server, ServerRequestContext
from pydantic import ValidationError
from pydantic_core import to_json

from retinue import Orchestrator, RetinueError, RunArguments, __version__
from retinue.frontends.mcp import requests
from retinue.frontends.mcp.delegation import Delegation

_TOOLS: dict[str, tuple[type[requests.Request], Callable[[Delegation, Any], Awaitable[dict[str, Any]]]]] = {
    "delegate_task": (requests.Delegate, Delegation.delegate),
    "wait_for_tasks": (requests.Wait, Delegation.wait),
    "steer_task": (requests.Steer, Delegation.steer),
    "cancel_tasks": (requests.Cancel, Delegation.cancel),
    "read_summary": (requests.Read, Delegation.read),
    "list_toolsets": (requests.ListToolsets, Delegation.list_toolsets),
}
_READ_ONLY = (requests.Wait, requests.Read, requests.ListToolsets)
# Hosts that load tools on demand show their model only this.
_INSTRUCTIONS = (
    "A pool of sub-agents with their own model and tools. Use delegate_task for work that splits into independent "
    "parts, or whose bulk should stay out of your context. list_toolsets says what they can use."
)
_NO_RECURSION = "Retinue offers no tools to a Retinue, which could recurse without end; use the `delegation` toolset"


def build_server(orchestrator: Orchestrator, arguments: RunArguments, *, nested: bool = False) -> Server[Any]:
    """`arguments` go to every run, and a caller can only narrow them. `nested` says that a Retinue started us."""

    def would_recurse(context: ServerRequestContext[Any]) -> bool:
        client = context.session.client_params
        return nested or (client is not None and client.client_info.name == "retinue")

    async def list_tools(context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[] if would_recurse(context) else [_describe(name) for name in _TOOLS])

    async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        if would_recurse(context):
            return _failure(_NO_RECURSION)
        if call.name not in _TOOLS:
            return _failure(f"there is no such tool; there are: {', '.join(_TOOLS)}")
        shape, act = _TOOLS[call.name]
        delegation = Delegation(orchestrator, arguments, context.session.report_progress)
        try:
            outcome = await act(delegation, shape.model_validate(call.arguments or {}))
        except ValidationError as error:
            return _failure("; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5]))
        except RetinueError as error:
            return _failure(str(error))
        # A batch in which some tasks completed is an answer. One in which none did is not.
        failed = outcome.get("status") == "failed" and all(r["status"] != "completed" for r in outcome["results"])
        return types.CallToolResult(
            content=[types.TextContent(text=to_json(outcome).decode())],
            structured_content=outcome,
            is_error=failed and shape is not requests.Cancel,
        )

    return Server(
        "retinue", version=__version__, instructions=_INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )


def _describe(name: str) -> types.Tool:
    shape = _TOOLS[name][0]
    schema = shape.model_json_schema()
    # Some hosts pass schemas to providers that take no references.
    if job := schema.pop("$defs", {}).get("Job"):
        schema["properties"]["tasks"]["items"] = job
    del schema["title"], schema["description"]
    return types.Tool(
        name=name,
        description=inspect.getdoc(shape),
        input_schema=schema,
        annotations=types.ToolAnnotations(read_only_hint=shape in _READ_ONLY),
    )


def _failure(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)
