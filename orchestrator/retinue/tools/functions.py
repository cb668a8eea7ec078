"""An embedder's Python functions as tools. They run in the orchestrator, so their credentials never leave it."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

import anyio.to_thread
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic_core import to_json

from retinue.errors import UsageError
from retinue.servers.schemas import normalise
from retinue.tools.source import Caller, Output
from retinue.toolsets import names
from retinue.toolsets.catalogue import Tool
from retinue_protocol.arguments import ToolError, faults_of
from retinue_protocol.conversation import Image

_NAME = re.compile(r"(?!mcp[-_])[A-Za-z_][\w-]{0,63}", re.ASCII)


@dataclass(frozen=True)
class ToolContext:
    """A function that has a parameter of this type is told who calls it. The model never sees that parameter."""

    run_id: str
    task_id: str
    workspace: Path
    context: Any
    """Whatever the caller gave the run as its `context`."""


@dataclass(frozen=True)
class _Function:
    tool: Tool
    function: Callable[..., Any]
    arguments: type[BaseModel]
    context_parameter: str | None


class Functions:
    def __init__(self, reserved: Iterable[str]) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._reserved = frozenset(reserved)
        self._functions: dict[str, _Function] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._functions

    def add(self, function: Callable[..., Any], name: str, toolset: str, *, read_only: bool, destructive: bool) -> None:
        if name in self._reserved or name in self._functions or not _NAME.fullmatch(name):
            raise UsageError(f"'{name}' is taken or is not a valid tool name; pass another as name=")
        if toolset in names.BUILT_IN or not _NAME.fullmatch(toolset):
            raise UsageError(f"'{toolset}' is taken or is not a valid toolset name; choose another")
        arguments, context_parameter = _arguments_of(function, name)
        tool = Tool(
            name,
            toolset,
            inspect.getdoc(function) or "",
            to_json(normalise(arguments.model_json_schema())).decode(),
            read_only=read_only,
            repeatable=read_only,
            destructive=destructive,
            ordered=destructive,
        )
        self._functions[name] = _Function(tool, function, arguments, context_parameter)
        self.on_change()

    def tools(self) -> Iterable[Tool]:
        return [function.tool for function in self._functions.values()]

    async def call(self, tool: Tool, arguments: dict[str, Any], caller: Caller) -> Output:
        entry = self._functions[tool.name]
        try:
            parsed = entry.arguments.model_validate(arguments)
        except ValidationError as error:
            raise ToolError(faults_of(error)) from None
        values = {str(field.alias): getattr(parsed, name) for name, field in entry.arguments.model_fields.items()}
        if entry.context_parameter:
            values[entry.context_parameter] = ToolContext(
                caller.run_id, caller.task_id, caller.workspace, caller.context
            )
        call = partial(entry.function, **values)
        if inspect.iscoroutinefunction(entry.function):
            value = call()
        else:
            # A thread can't be stopped, so a cancelled task leaves it behind.
            value = await anyio.to_thread.run_sync(call, abandon_on_cancel=True)
        value = await value if inspect.isawaitable(value) else value
        if isinstance(value, Image):
            return Output(f"[image: {value.media_type}]", images=(value,))
        return Output(value if isinstance(value, str) else to_json(value, fallback=str).decode())


def _arguments_of(function: Callable[..., Any], name: str) -> tuple[type[BaseModel], str | None]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    context_parameter = None
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise UsageError(f"the tool '{name}' needs named parameters, and '{parameter}' is not one")
        if hints.get(parameter.name) is ToolContext:
            context_parameter = parameter.name
            continue
        default = ... if parameter.default is parameter.empty else parameter.default
        # Aliased, since a parameter may be named like an attribute of every model, such as `schema` or `copy`.
        fields[f"p{index}"] = (hints.get(parameter.name, Any), Field(default, alias=parameter.name))
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields), context_parameter
