"""What a tool is given to work with."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from anyio.abc import TaskGroup

from retinue_protocol.conversation import ToolResult
from retinue_protocol.workspace import Workspace


class NeedsApprovalError(Exception):
    """Raised before anything is done. The message completes "It needs approval because …"."""


class Fixture(Protocol):
    def __init__(self, bench: "Bench") -> None: ...


T = TypeVar("T", bound=Fixture)


@dataclass
class Bench:
    """One for each attempt. When the attempt ends, `group` is cancelled and then `cleanup` is closed, shielded."""

    workspace: Workspace
    group: TaskGroup
    cleanup: AsyncExitStack
    call: Callable[[str, dict[str, Any]], Awaitable[ToolResult]]
    """Calls another of the task's tools, through the orchestrator like any call."""
    seen: dict[str, str] = field(default_factory=dict)
    """All that this task's outcomes have reported as seen, in earlier attempts too."""
    _fixtures: dict[type, Any] = field(default_factory=dict)

    def own(self, kind: type[T]) -> T:
        """This attempt's one instance of a class that keeps state between calls."""
        if kind not in self._fixtures:
            self._fixtures[kind] = kind(self)
        fixture: T = self._fixtures[kind]
        return fixture
