"""An embedder's Python functions as tools. They run in the orchestrator, so their credentials never leave it."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import to_json

from retinue.errors import UsageError
from retinue.servers.schemas import normalise
from retinue.tools.callbacks import Callbacks
from retinue.tools.source import Caller, Output
from retinue.toolsets import names
from retinue.toolsets.catalogue import Tool
from retinue_protocol.arguments import ToolError, faults_of
from retinue_protocol.conversation import Image

_NAME = re.compile(r"(?!mcp[-_])[A-Za-z_][\w-]{0,63}", re.ASCII)
# A parameter may be named like an attribute of every model, such as `schema` or `copy`.
_FIELD = "of_"


@dataclass(frozen=True)
class ToolContext:
    """A function that has a parameter of this type is told who calls it. The model never sees that parameter."""

    run_id: str
    task_id: str
    workspace: Path
    context: Any
    """Whatever the caller gave the run as its `context`."""


class _Function(NamedTuple):
    tool: Tool
    function: Callable[..., Any]
    arguments: type[BaseModel]
    context_parameters: list[str]


class Functions:
    def __init__(self, reserved: Iterable[str]) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._callbacks = Callbacks()
        self._reserved = frozenset(reserved)
        self._functions: dict[str, _Function] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._functions

    def add(self, function: Callable[..., Any], name: str, toolset: str, *, read_only: bool, destructive: bool) -> None:
        if name in self._reserved or name in self._functions or not _NAME.fullmatch(name):
            raise UsageError(f"'{name}' is taken or is not a valid tool name; pass another as name=")
        if toolset in names.BUILT_IN or not _NAME.fullmatch(toolset):
            raise UsageError(f"'{toolset}' is taken or is not a valid toolset name; choose another")
        try:
            arguments, context_parameters = _arguments_of(function, name)
            schema = arguments.model_json_schema()
        except (NameError, PydanticUserError) as error:
            cause = str(error).splitlines()[0].partition(". ")[0]
            advice = "use types that are imported at run time and that JSON can hold, and a ToolContext for the rest"
            raise UsageError(f"the tool '{name}' can't be given a schema ({cause}); {advice}") from None
        tool = Tool(
            name,
            toolset,
            inspect.getdoc(_inner(function)) or inspect.getdoc(function) or "",
            to_json(normalise(schema)).decode(),
            read_only=read_only,
            repeatable=read_only,
            destructive=destructive,
            ordered=destructive,
        )
        self._functions[name] = _Function(tool, function, arguments, context_parameters)
        self.on_change()

    def tools(self) -> Iterable[Tool]:
        return [function.tool for function in self._functions.values()]

    async def call(self, tool: Tool, arguments: dict[str, Any], caller: Caller) -> Output:
        entry = self._functions[tool.name]
        try:
            parsed = entry.arguments.model_validate(arguments)
        except ValidationError as error:
            raise ToolError(faults_of(error)) from None
        values = {field.removeprefix(_FIELD): value for field, value in parsed}
        for parameter in entry.context_parameters:
            values[parameter] = ToolContext(caller.run_id, caller.task_id, caller.workspace, caller.context)
        value = await self._callbacks.call(partial(entry.function, **values), caller.run_id)
        if isinstance(value, Image):
            return Output(f"[image: {value.media_type}]", images=(value,))
        return Output(value if isinstance(value, str) else to_json(value, fallback=str).decode())


def _arguments_of(function: Callable[..., Any], name: str) -> tuple[type[BaseModel], list[str]]:
    hints = get_type_hints(_inner(function), include_extras=True)
    # What a partial has bound, such as a key, is not the model's to see or to change.
    bound = function.keywords if isinstance(function, partial) else {}
    fields: dict[str, Any] = {}
    context_parameters = []
    for key, parameter in inspect.signature(function).parameters.items():
        hint = hints.get(key, Any)
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise UsageError(f"the tool '{name}' needs named parameters, and '{parameter}' is not one")
        if _is_context(hint):
            context_parameters.append(key)
        elif key not in bound:
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[_FIELD + key] = (Annotated[hint, Field(alias=key)], default)
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields), context_parameters


def _inner(function: Callable[..., Any]) -> Any:
    """What carries the annotations of a partial or of a callable object."""
    if isinstance(function, partial):
        return _inner(function.func)
    return function if hasattr(function, "__name__") else type(function).__call__


def _is_context(hint: Any) -> bool:
    """Also as `ToolContext | None` or inside `Annotated`: as an argument, the model could make one up."""
    return hint is ToolContext or any(map(_is_context, get_args(hint)))
