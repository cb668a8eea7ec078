"""Takes a server's question to the person behind the call that it is about."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import anyio
import mcp_types as types

from retinue.questions import Question
from retinue.tools.source import Caller


@dataclass(eq=False)
class _OpenCall:
    caller: Caller
    clock: anyio.CancelScope


_current: ContextVar[_OpenCall | None] = ContextVar("retinue_open_call", default=None)


class Elicitations:
    def __init__(self, key: str, timeout: float) -> None:
        self.open_calls: dict[_OpenCall, None] = {}
        self._key = key
        self._timeout = timeout

    @contextmanager
    def during(self, caller: Caller, clock: anyio.CancelScope) -> Iterator[None]:
        call = _OpenCall(caller, clock)
        self.open_calls[call] = None
        token = _current.set(call)
        try:
            yield
        finally:
            _current.reset(token)
            del self.open_calls[call]

    async def __call__(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        # On a handshake-era connection, a question does not say which call it belongs to. If the open calls
        # are from several runs it could reach the wrong person, so it is declined.
        known = _current.get()
        suspects = [known] if known and known in self.open_calls else list(self.open_calls)
        if len({call.caller.run_id for call in suspects}) != 1:
            return types.ElicitResult(action="decline")
        text = f"The server '{self._key}' asks: {params.message}"
        if isinstance(params, types.ElicitRequestURLParams):
            question = Question(kind="link", text=text, url=params.url)
        else:
            question = Question(kind="form", text=text, form=params.requested_schema)
        with _paused([call.clock for call in suspects]), anyio.move_on_after(self._timeout):
            answer = await suspects[-1].caller.ask(question)
            if not answer.accepted:
                return types.ElicitResult(action="decline")
            fields = (question.form or {}).get("properties", {})
            defaults = {name: field["default"] for name, field in fields.items() if "default" in field}
            return types.ElicitResult(
                action="accept", content=defaults | (answer.values or {}) if question.form else None
            )
        return types.ElicitResult(action="cancel")


@contextmanager
def _paused(clocks: list[anyio.CancelScope]) -> Iterator[None]:
    """A call's time-out measures the server, not the person."""
    left = {clock: clock.deadline - anyio.current_time() for clock in clocks if clock.deadline < math.inf}
    for clock in left:
        clock.deadline = math.inf
    try:
        yield
    finally:
        for clock, seconds in left.items():
            clock.deadline = anyio.current_time() + seconds
