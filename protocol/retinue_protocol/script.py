"""The script that the scripted provider plays in place of a language model."""

import re
from typing import Any

from pydantic import ConfigDict, Field

from retinue_protocol.record import Record


class _Strict(Record):
    model_config = ConfigDict(extra="forbid")


class ScriptedCall(_Strict):
    tool: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class ScriptedTurn(_Strict):
    say: str = ""
    call: tuple[ScriptedCall, ...] = ()
    wait: float = 0


class Role(_Strict):
    """The turns to play for a prompt in which `match` is found."""

    match: re.Pattern[str] = re.compile("")
    turns: tuple[ScriptedTurn, ...]
