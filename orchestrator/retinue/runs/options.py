"""What a caller can set for one run. The journal keeps these, so that a resumed run is the same run."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, TypedDict

from pydantic import ConfigDict, PositiveInt

from retinue.config.section import Names
from retinue.questions import Ask
from retinue.toolsets.resolver import FrontEnd
from retinue_protocol.record import Record


class RunArguments(TypedDict, total=False):
    toolsets: str | Iterable[str] | None
    block: str | Iterable[str]
    strict: bool
    workspace: str | PathLike[str]
    add_dirs: Iterable[str | PathLike[str]]
    only: str | Iterable[str] | None
    label: str | None
    front_end: FrontEnd
    model: str | None
    provider: str | None
    base_url: str | None
    max_turns: int | None
    concurrency: int | None
    yolo: bool
    careful: bool
    ask: Ask | None
    context: Any


class RunOptions(Record):
    model_config = ConfigDict(extra="forbid")

    toolsets: Names | None = None
    block: Names = ()
    strict: bool = False
    workspace: str
    add_dirs: tuple[str, ...] = ()
    only: Names | None = None
    """Narrows the selection to these toolsets. For a caller who may not choose the selection itself."""
    label: str | None = None
    """The caller's own name for the run, by which the journal finds it."""
    conversation: str | None = None
    front_end: FrontEnd = "api"
    model: str | None = None
    provider: str | None = None
    base_url: str | None = None
    max_turns: PositiveInt | None = None
    concurrency: PositiveInt | None = None
    yolo: bool = False
    careful: bool = False
    """Every call that may change something needs approval."""
    batch: bool = False
    """Its top-level tasks are sub-agents with no parent model."""
    streamed: bool = False
    """Its tasks were drawn one by one from the caller, so the journal does not have them all."""
