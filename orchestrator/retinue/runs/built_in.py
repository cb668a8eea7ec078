"""The tools that the orchestrator itself hosts."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from pydantic import Field
from pydantic_core import from_json, to_json

from retinue.config.loading import Setup
from retinue.errors import suggestion
from retinue.runs.delegation import DELEGATE_TASK, Delegate, delegate
from retinue.runs.small_tools import Clarify, TodoList, clarify, todo_list
from retinue.tools.search import Describe, Invoke, Search
from retinue.tools.source import Caller, Output
from retinue.tools.workspace import gated
from retinue.toolsets.catalogue import Tool
from retinue_protocol.arguments import Arguments, ToolError
from retinue_protocol.workspace_tools import BY_NAME

if TYPE_CHECKING:
    from retinue.runs.calls import OpenCall


class ReadResult(Arguments):
    """Read a page of a long result that was cut short, by its handle."""

    handle: str
    offset: int = Field(default=0, ge=0, description="In characters.")
    limit: int | None = Field(default=None, ge=1)


async def read_result(arguments: ReadResult, call: "OpenCall") -> Output:
    limit = min(arguments.limit or call.room, call.room)
    found = await call.task.run.services.journal.read_text(arguments.handle, arguments.offset, limit)
    if found is None:
        raise ToolError("there is no such handle, or the offset is past its end")
    page, size = found
    end = arguments.offset + len(page)
    rest = f"next offset: {end}" if end < size else "the end"
    return Output(f"{page}\n[characters {arguments.offset} to {end} of {size}; {rest}]", whole=True)


async def search_tools(arguments: Search, call: "OpenCall") -> Output:
    index = call.task.view.index
    found = {tool.name: tool for query in arguments.queries for tool in index.search(query, arguments.limit)}
    return _schemas(found.values()) if found else Output("No tool matches. Try other words.")


async def describe_tools(arguments: Describe, call: "OpenCall") -> Output:
    tools = call.task.view.callable
    if unknown := next((name for name in arguments.names if name not in tools), None):
        raise ToolError(f"there is no tool '{unknown}'{suggestion(unknown, list(tools))}")
    return _schemas(tools[name] for name in arguments.names)


def _schemas(tools: Iterable[Tool]) -> Output:
    shown = [{"name": t.name, "description": t.description, "parameters": from_json(t.parameters)} for t in tools]
    return Output(to_json(shown).decode())


Handler = Callable[[Any, "OpenCall"], Awaitable[Output]]
_HANDLERS: dict[str, tuple[type[Arguments], Handler]] = {
    DELEGATE_TASK: (Delegate, delegate),
    "read_result": (ReadResult, read_result),
    "tool_search": (Search, search_tools),
    "tool_describe": (Describe, describe_tools),
    "todo_list": (TodoList, todo_list),
    "clarify": (Clarify, clarify),
}
RESERVED_NAMES = (*_HANDLERS, *BY_NAME, "tool_call")


def companion(name: str) -> Tool:
    """A tool that comes with a view, and is in no toolset."""
    # `tool_call` has no handler: it is unwrapped, so that the call inside is checked like any other.
    arguments = Invoke if name == "tool_call" else _HANDLERS[name][0]
    return _described(Tool(name, "", read_only=True, repeatable=True, ordered=arguments is Invoke), arguments)


def _described(tool: Tool, arguments: type[Arguments]) -> Tool:
    return replace(tool, description=arguments.purpose(), schema=arguments.parameters)


class BuiltIn:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    @cached_property
    def _tools(self) -> list[Tool]:
        return [
            # Asked again after a resume, it finds the children that it made before. So it can be repeated.
            Tool(DELEGATE_TASK, "delegation", Delegate.purpose(), repeatable=True),
            _described(Tool("todo_list", "todo", repeatable=True, ordered=True), TodoList),
            _described(Tool("clarify", "clarify", read_only=True, repeatable=True, ordered=True), Clarify),
            *(_described(tool, BY_NAME[tool.name]) for tool in gated(self._setup)),
        ]

    def tools(self) -> Iterable[Tool]:
        return self._tools

    async def call(self, tool: Tool, arguments: dict[str, Any], caller: Caller) -> Output:
        call = cast("OpenCall", caller)
        if tool.name in BY_NAME:
            return await call.task.workbench.run(tool, arguments, call)
        kind, handler = _HANDLERS[tool.name]
        return await handler(kind.parse(arguments), call)
