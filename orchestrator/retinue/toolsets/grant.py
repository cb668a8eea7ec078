"""A grant: frozen rules that say, of any tool that exists now or later, whether a task may call it."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from retinue.toolsets.catalogue import Catalogue, Tool
from retinue.toolsets.names import EVERY_SERVER, KEPT_OF_LONG_NAME, toolset_of


@dataclass(frozen=True, slots=True, order=True)
class Rule:
    kind: Literal["toolset", "glob", "tool", "block"]
    """One toolset; a glob of toolsets; a glob of tools; or a glob of any name that a tool goes by."""
    pattern: str
    source: str
    """How the rule came about, in the user's own words."""

    @property
    def picks_some_servers(self) -> bool:
        return self.kind == "glob" and self.pattern.startswith("mcp-") and self.pattern != EVERY_SERVER

    def matches(self, tool: Tool) -> bool:
        if self.kind in ("toolset", "glob"):
            return self._matches_toolset(tool.toolset)
        others = (tool.toolset, tool.server, tool.original) if self.kind == "block" else ()
        return any(name and fnmatchcase(name, self.pattern) for name in (*tool.spellings, *others))

    def may_match(self, server: str, prefix: str) -> bool:
        """Whether it could match a tool of this server, asked before the server has listed any."""
        if self.kind in ("toolset", "glob"):
            return self._matches_toolset(toolset_of(server))
        literal, *wild = re.split(r"[*?[]", self.pattern, maxsplit=1)
        starts = (prefix[:KEPT_OF_LONG_NAME], f"mcp__{server}__")
        return any(literal.startswith(start) or (wild and start.startswith(literal)) for start in starts)

    def covers(self, server: str, prefix: str) -> bool:
        """Whether it matches every tool that this server could have."""
        if self.kind in ("toolset", "glob"):
            return self._matches_toolset(toolset_of(server))
        if self.kind == "block" and any(fnmatchcase(name, self.pattern) for name in (server, toolset_of(server))):
            return True
        starts = (prefix, f"mcp__{server}__")
        return self.pattern.endswith("*") and any(fnmatchcase(start, self.pattern) for start in starts)

    def _matches_toolset(self, toolset: str) -> bool:
        return toolset == self.pattern if self.kind == "toolset" else fnmatchcase(toolset, self.pattern)


@dataclass(frozen=True, slots=True)
class Layer:
    allow: tuple[Rule, ...] | None = None
    """None lets through whatever the layers before it did."""
    deny: tuple[Rule, ...] = ()
    opt_in: tuple[Rule, ...] = ()
    """What these match has to be named: a glob does not reach it."""

    def allowing(self, tool: Tool) -> Rule | None:
        held_back = any(rule.matches(tool) for rule in self.opt_in)
        return next((r for r in self.allow or () if r.matches(tool) and not (held_back and r.kind == "glob")), None)

    def denying(self, tool: Tool) -> Rule | None:
        return next((rule for rule in self.deny if rule.matches(tool)), None)

    def permits(self, tool: Tool) -> bool:
        return (self.allow is None or self.allowing(tool) is not None) and self.denying(tool) is None

    def reaches(self, server: str, prefix: str) -> bool:
        if any(rule.covers(server, prefix) for rule in self.deny):
            return False
        held_back = any(rule.covers(server, prefix) for rule in self.opt_in)
        return self.allow is None or any(
            rule.may_match(server, prefix) and not (held_back and rule.kind == "glob") for rule in self.allow
        )


@dataclass(frozen=True, slots=True)
class Grant:
    """A tool has to pass every layer, and layers are only ever added. So a grant only narrows."""

    layers: tuple[Layer, ...]

    def narrowed(self, *layers: Layer) -> "Grant":
        return Grant((*self.layers, *(layer for layer in layers if layer not in self.layers)))

    def permits(self, tool: Tool) -> bool:
        return tool.unavailable is None and all(layer.permits(tool) for layer in self.layers)

    def tools(self, catalogue: Catalogue) -> list[Tool]:
        return [tool for _, tool in sorted(catalogue.tools.items()) if self.permits(tool)]

    def servers(self, catalogue: Catalogue) -> list[str]:
        """The servers to start: those that could have a tool in this grant."""
        return [
            key
            for key, status in catalogue.servers.items()
            if status.state != "disabled" and all(layer.reaches(key, catalogue.prefixes[key]) for layer in self.layers)
        ]
