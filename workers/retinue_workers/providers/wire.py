"""What a wire API has to provide, and the parts that all of them share."""

import random
import re
import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from pydantic_core import from_json, to_json

from retinue_protocol.conversation import Call, Entry, Image, Native, Reply, StopReason, Usage
from retinue_protocol.endpoint import Endpoint
from retinue_protocol.messages import ToolList, ToolSchema

Json = dict[str, Any]

# Ids and names that every API accepts, since a history may move to a fallback provider.
_PORTABLE_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_UNSAFE_IN_NAME = re.compile(r"[^\w-]", re.ASCII)
_ID_LETTERS = string.ascii_letters + string.digits
# The vendors' ids are long and random. A shorter one may be a counter that starts again.
_SHORTEST_RANDOM_ID = 20
_NEED_TOOLS = ("tool_choice", "parallel_tool_calls")


class Tools:
    """A tool list, encoded once for each wire API however many tasks use it."""

    def __init__(self, message: ToolList) -> None:
        self.schemas = message.tools
        self.instructions = message.instructions
        self.ordered = frozenset(tool.name for tool in message.tools if tool.ordered)
        self.size = sum(len(tool.name) + len(tool.description) + len(tool.parameters) for tool in message.tools)
        self._encoded: dict[Callable[[ToolSchema], Json], bytes] = {}

    def encoded(self, shape: Callable[[ToolSchema], Json]) -> bytes:
        if shape not in self._encoded:
            self._encoded[shape] = to_json([shape(tool) for tool in self.schemas])
        return self._encoded[shape]


NO_TOOLS = Tools(ToolList.model_construct(digest="", tools=()))


class Encoded:
    """The start of the last request, so that a turn encodes only what is new. It holds for one model and tool list."""

    entries = 0
    json = memoryview(b"")
    """A view into that request, so it takes no memory of its own while the request is in flight."""


class Request(NamedTuple):
    endpoint: Endpoint
    system: str
    history: Sequence[Entry]
    tools: Tools
    encoded: Encoded | None = None
    is_compacted: bool = False
    """Earlier calls have left the history, so it no longer shows every id that the task has used."""
    must_alternate: bool = False
    """The server has said that the user and the assistant have to take turns."""


class Exchange(ABC):
    """One request to a model and the stream that answers it."""

    path: ClassVar[str]
    history_key: ClassVar[str] = "messages"

    def __init__(self, request: Request) -> None:
        self.request = request
        self.endpoint = request.endpoint
        self.complete = False
        """The stream has said that the reply is whole."""

    @property
    def awaits_usage(self) -> bool:
        """The reply is whole, and its token counts may still follow."""
        return False

    @staticmethod
    @abstractmethod
    def tool(schema: ToolSchema) -> Json: ...

    @abstractmethod
    def fields(self) -> Json:
        """The request's body, less its tools and its history."""

    @abstractmethod
    def messages(self, start: int, end: int) -> list[Json]:
        """That part of the history. It starts at the beginning, or at a reply that makes calls."""

    @abstractmethod
    def feed(self, event: Json) -> str | None:
        """Take one event in. Returns the text that it adds to the answer, or None for a mere keep-alive."""

    @abstractmethod
    def result(self) -> tuple[Reply, Usage]: ...

    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.endpoint.api_key}"} if self.endpoint.api_key else {}

    def body(self) -> bytes:
        history, known = self.request.history, self.request.encoded or Encoded()
        start = known.json or self._head()
        # What follows the last reply with calls can still grow.
        settled = next((at for at in range(len(history) - 1, known.entries, -1) if _has_calls(history[at])), 0)
        new = to_json(self.messages(known.entries, settled))[1:-1] + b"," if settled else b""
        known.entries = settled or known.entries
        body = b"".join([start, new, to_json(self.messages(known.entries, len(history)))[1:], b"}"])
        known.json = memoryview(body)[: len(start) + len(new)]
        return body

    def _head(self) -> bytes:
        """The body up to its first message."""
        # A null in `extra_body` takes out a field that a gateway rejects.
        fields = {key: value for key, value in (self.fields() | self.endpoint.extra_body).items() if value is not None}
        tools = self._tools()
        # A task may have no tools, and a request for a summary never has.
        for key in ("tools",) if tools else ("tools", *_NEED_TOOLS):
            fields.pop(key, None)
        return (b'{"tools":%b,' % tools if tools else b"{") + to_json(fields | {self.history_key: []})[1:-2]

    def _tools(self) -> bytes:
        """Those in `extra_body`, such as a provider's own search, come after the task's."""
        ours = self.request.tools.encoded(self.tool) if self.request.tools.schemas else b""
        if not (more := self.endpoint.extra_body.get("tools", [])):
            return b"" if more is None else ours
        return b"%b,%b" % (ours[:-1], to_json(more)[1:]) if ours else to_json(more)

    def keep(self, content: object) -> Native:
        return Native(origin=self._origin, content=to_json(content).decode())

    def kept(self, reply: Reply) -> Any:
        """What `keep` was given for this reply, if this same model made it. Others reject foreign signatures."""
        return from_json(reply.native.content) if reply.native and reply.native.origin == self._origin else None

    def call(self, given_id: str | None, name: str, arguments: str, stop: StopReason) -> Call:
        """A call that can't poison the history: its id is new to the task and its arguments are a JSON object."""
        if not given_id or not self._is_usable(given_id):
            given_id = new_call_id()
        self._ids.add(given_id)
        if not arguments.strip() and stop == "done":
            arguments = "{}"
        fault = _fault_in(arguments)
        if stop == "refused":
            fault = "the provider's filter stopped the reply that held it"
        elif fault and stop == "cut_off":
            fault = "the reply reached its length limit in the middle of this call; send less at a time"
        name = _UNSAFE_IN_NAME.sub("_", name)[:64] or "unnamed"
        return Call(id=given_id, name=name, arguments="{}" if fault else arguments, fault=fault)

    def _is_usable(self, given_id: str) -> bool:
        may_be_reused = self.request.is_compacted and len(given_id) < _SHORTEST_RANDOM_ID
        return given_id not in self._ids and not may_be_reused and bool(_PORTABLE_ID.fullmatch(given_id))

    @cached_property
    def _origin(self) -> str:
        return self.endpoint.origin

    @cached_property
    def _ids(self) -> set[str]:
        return {call.id for entry in self.request.history if isinstance(entry, Reply) for call in entry.calls}


def _has_calls(entry: Entry) -> bool:
    return entry.role == "assistant" and bool(entry.calls)


def new_call_id() -> str:
    """Nine letters and digits: Mistral's models take no other shape, and the rest take any."""
    return "".join(random.choices(_ID_LETTERS, k=9))


def _fault_in(arguments: str) -> str | None:
    try:
        parsed = from_json(arguments, allow_inf_nan=False)
    except ValueError as error:
        return f"the arguments are not valid JSON ({error})"
    return None if isinstance(parsed, dict) else "the arguments are not a JSON object"


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"
