"""Notices an agent that makes one call over and over and gets the same result."""

from retinue.runs.endings import Ending

_TOLD_AT = 3
_STOPPED_AT = 6
# A call that takes this long is a way of waiting, whatever it is called.
_WAITING_SECONDS = 2


class Repeats:
    def __init__(self) -> None:
        self._last_turn: dict[int, int] = {}
        self._this_turn: dict[int, int] = {}
        self._tool = ""

    def next_turn(self) -> None:
        self._last_turn, self._this_turn = self._this_turn, {}

    def note(self, tool: str, arguments: str, gist: str, seconds: float) -> str:
        """Returns what to add to the result."""
        key = hash((tool, arguments, gist))
        is_waiting = seconds > _WAITING_SECONDS or not gist
        times = self._this_turn[key] = 1 if is_waiting else self._last_turn.get(key, 0) + 1
        if times < _TOLD_AT:
            return ""
        self._tool = tool
        return f"\n[You have made this call {times} turns in a row with the same result. Do something else, or finish.]"

    def check(self) -> None:
        """Only a turn that did nothing else counts: an agent that also does new things is getting somewhere."""
        if self._this_turn and min(self._this_turn.values()) >= _STOPPED_AT:
            raise Ending("failed", f"it kept repeating one call to {self._tool} with the same result")
