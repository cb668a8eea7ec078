"""Every tool that exists at one moment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    toolset: str
    description: str = ""
    schema: str | Callable[[], str] = '{"type":"object","properties":{}}'
    """Given as a function, it is made only if the tool is ever shown."""
    server: str | None = None
    original: str | None = None
    """The server's own name for the tool."""
    unavailable: str | None = None
    """The prerequisite that is not met."""
    read_only: bool = False
    repeatable: bool = False
    """Calling it twice does no more than calling it once."""
    destructive: bool = False
    ordered: bool = False
    """It does not overlap with the other calls of its turn."""
    polls: bool = False
    """Calling it again and again with the same result is its proper use."""

    @property
    def parameters(self) -> str:
        """A JSON Schema, as text."""
        return self.schema if isinstance(self.schema, str) else self.schema()

    @property
    def spellings(self) -> tuple[str, ...]:
        return (self.name, f"mcp__{self.server}__{self.original}") if self.server else (self.name,)


class ServerStatus(NamedTuple):
    state: Literal["disabled", "idle", "connecting", "ready", "failed"]
    listed: bool = False
    """Its tools are known, from the server or from the cache."""
    error: str | None = None
    instructions: str = ""
    protocol: str | None = None
    dropped: tuple[tuple[str, str], ...] = ()
    """Tools that it defines so badly that they can't be offered, each with the reason."""


@dataclass(frozen=True, eq=False)
class Catalogue:
    tools: Mapping[str, Tool] = field(default_factory=dict)
    servers: Mapping[str, ServerStatus] = field(default_factory=dict)
    function_toolsets: frozenset[str] = frozenset()
    prefixes: Mapping[str, str] = field(default_factory=dict)
    """How the names of each server's tools start."""
