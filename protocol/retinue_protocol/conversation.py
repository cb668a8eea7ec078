"""A task's conversation, in a form that belongs to no provider."""

from typing import Annotated, Literal, Self

from pydantic import Field

from retinue_protocol.record import Record

StopReason = Literal["done", "cut_off", "refused"]


class Image(Record):
    media_type: str
    data: str
    """Base64."""


class Call(Record):
    id: str
    """Unique within its task."""
    name: str
    arguments: str
    """A JSON object, as text: msgpack can't carry every number that JSON can."""
    fault: str | None = None
    """Why what the model wrote can't be run. `arguments` is then empty, so the history stays valid."""


class Native(Record):
    """Parts of a reply, such as signed reasoning, that go back untouched to the model that made them."""

    origin: str
    content: str
    """JSON, in a shape that only the wire API's own module reads."""


class Prompt(Record):
    role: Literal["user"] = "user"
    text: str
    images: tuple[Image, ...] = ()


class Reply(Record):
    role: Literal["assistant"] = "assistant"
    text: str = ""
    calls: tuple[Call, ...] = ()
    stop: StopReason = "done"
    native: Native | None = None


class ToolResult(Record):
    role: Literal["tool"] = "tool"
    call_id: str
    text: str
    images: tuple[Image, ...] = ()
    is_error: bool = False


Entry = Annotated[Prompt | Reply | ToolResult, Field(discriminator="role")]


class Usage(Record):
    requests: int = 0
    input_tokens: int = 0
    """Everything the model read, the two cache counts included."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    """US dollars, or None if the price of any request is unknown."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Self) -> "Usage":
        return Usage(
            requests=self.requests + other.requests,
            input_tokens=self.input_tokens + other.input_tokens,
            cache_read_tokens=self.cache_read_tokens + other.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


def open_calls(history: list[Entry]) -> list[Call]:
    """The calls of the last reply that have no result yet."""
    answered = set()
    for entry in reversed(history):
        if isinstance(entry, ToolResult):
            answered.add(entry.call_id)
        elif isinstance(entry, Reply):
            return [call for call in entry.calls if call.id not in answered]
    return []
