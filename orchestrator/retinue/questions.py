"""The one channel for asking the person at the front end."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from retinue_protocol.record import Record


class Question(Record):
    kind: Literal["approval", "clarify", "form", "link"]
    """Leave to make a call; a question from the agent; or a form or a page from an MCP server."""
    text: str
    id: str = ""
    run_id: str = ""
    task_id: str = ""
    goal: str = ""
    """The goal of the task that asks."""
    tool: str | None = None
    call_id: str | None = None
    arguments: dict[str, Any] | None = None
    choices: tuple[str, ...] = ()
    form: dict[str, Any] | None = None
    """A JSON Schema of the values that are wanted."""
    url: str | None = None

    def answered(self, given: "Answer | bool | str") -> "Answer":
        """The answer that a short form stands for."""
        if isinstance(given, Answer):
            return given
        said = given if isinstance(given, str) else ""
        # Any text at all would otherwise approve a call, "no" included.
        return Answer(accepted=given is True or (bool(said) and self.kind != "approval"), text=said)


class Answer(Record):
    accepted: bool
    text: str = ""
    values: dict[str, Any] | None = None
    remember: bool = False
    """Give the same answer to this approval for the rest of the run."""


Ask = Callable[[Question], Awaitable[Answer | bool | str]]
"""A bool is short for an answer with only `accepted`, and a string for one with that text. Only True approves."""
PlainAsk = Callable[[Question], Answer | bool | str]
"""It runs in a thread."""
