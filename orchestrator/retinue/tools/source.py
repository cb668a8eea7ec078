"""A source of tools is two operations: list and call."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from retinue.questions import Answer, Question
from retinue.toolsets.catalogue import Tool
from retinue_protocol.conversation import Image

UNKNOWN_OUTCOME = "The outcome is unknown: the call may or may not have taken effect. Check before you repeat it."


class Output(NamedTuple):
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    attachments: tuple[tuple[str, str], ...] = ()
    """What no model can look at: a description and the base64 of each."""
    whole: bool = False
    """The text is already laid out to fit, and must not be cut."""
    delivers: tuple[str, ...] = ()
    """The tasks whose results it holds."""
    unapproved: bool = False
    gist: str | None = None
    """What to compare when looking for a loop, if the text differs each time anyway."""


class Caller(Protocol):
    """The task that makes a call, as a source sees it."""

    @property
    def run_id(self) -> str: ...
    @property
    def task_id(self) -> str: ...
    @property
    def workspace(self) -> Path: ...
    @property
    def context(self) -> Any: ...
    async def ask(self, question: Question) -> Answer: ...
    def progress(self, progress: float, total: float | None, message: str | None) -> None: ...
    def at_end(self, callback: Callable[[], object]) -> None: ...


class Source(Protocol):
    def tools(self) -> Iterable[Tool]: ...
    async def call(self, tool: Tool, arguments: dict[str, Any], caller: Caller) -> Output: ...
