"""Says what a selection resolved to, what it left out, and what is wrong with it."""

from collections.abc import Iterator
from typing import Literal

from retinue.config.schema import Config
from retinue.errors import UsageError, suggestion
from retinue.toolsets import names
from retinue.toolsets.catalogue import Catalogue, Tool
from retinue.toolsets.expansion import expand, known_names
from retinue.toolsets.grant import Grant, Rule
from retinue.toolsets.resolver import Selection
from retinue_protocol.record import Record


class Notice(Record):
    level: Literal["note", "warning", "degraded"]
    """Only `degraded` marks the run as such."""
    text: str

    def __str__(self) -> str:
        return f"{'note' if self.level == 'note' else 'warning'}: {self.text}"


class ToolReport(Record):
    name: str
    toolset: str
    reason: str
    """The rule that lets the tool in, or what keeps it out."""
    schema_tokens: int


class ServerReport(Record):
    name: str
    selected: bool
    state: str
    protocol: str | None
    error: str | None


class AgentReport(Record):
    name: str
    description: str
    model: str | None
    tools: tuple[str, ...]
    notes: tuple[str, ...]


class Report(Record):
    selection: tuple[str, ...]
    tools: tuple[ToolReport, ...]
    left_out: tuple[ToolReport, ...]
    servers: tuple[ServerReport, ...]
    notices: tuple[Notice, ...]
    agents: tuple[AgentReport, ...] = ()

    @property
    def degraded(self) -> bool:
        return any(notice.level == "degraded" for notice in self.notices)


def check_names(selection: Selection, config: Config, catalogue: Catalogue) -> list[Notice]:
    """What can be said before any server starts. Raises if not one name is valid."""
    notices = list(_name_notices(selection, config, catalogue))
    chosen = expand(selection.effective, config, catalogue)
    off = {names.toolset_of(key) for key, status in catalogue.servers.items() if status.state == "disabled"}
    faults = [notice.text for notice in notices if notice.level == "degraded"]
    if faults and not chosen.no_mcp and all(rule.pattern in off for rule in chosen.rules):
        raise UsageError("\n".join(["no valid toolset was selected", *faults]))
    return notices


def _name_notices(selection: Selection, config: Config, catalogue: Catalogue) -> Iterator[Notice]:
    chosen = expand(selection.effective, config, catalogue)
    known = known_names(config, catalogue)
    if selection.effective == ("all",) and (extra := sorted(set(selection.names) - set(names.ALL))):
        yield Notice(level="warning", text=f"'all' selects everything, so these are ignored: {', '.join(extra)}")
    lacked = {name for name in chosen.unknown if names.is_only_in_hermes(name)}
    from_config = {name for name in lacked if selection.profile or name not in selection.names}
    if from_config:
        yield Notice(level="note", text=f"Hermes toolsets that Retinue lacks: {', '.join(sorted(from_config))}")
    for name in sorted(chosen.unknown - from_config):
        hint = "; Hermes has it, but Retinue does not" if name in lacked else suggestion(name, known)
        yield Notice(level="degraded", text=f"unknown toolset '{name}'{hint or '; `retinue tools -t all` lists them'}")
    for name in sorted(expand(config.agent.disabled_toolsets, config, catalogue).unknown):
        if not names.is_only_in_hermes(name):
            yield Notice(level="warning", text=f"agent.disabled_toolsets: '{name}' is unknown{suggestion(name, known)}")
    named = {rule.pattern for rule in chosen.rules if rule.kind == "toolset"}
    for key, status in catalogue.servers.items():
        if status.state == "disabled" and names.toolset_of(key) in named:
            yield Notice(level="degraded", text=f"server '{key}' is disabled; set `enabled: true` in its entry")
    for rule in sorted(chosen.rules):
        if rule.picks_some_servers and not any(
            rule.may_match(key, prefix) for key, prefix in catalogue.prefixes.items()
        ):
            yield Notice(level="note", text=f"'{rule.pattern}' matches no server")
    has_servers = any(status.state != "disabled" for status in catalogue.servers.values())
    if selection.profile and selection.names and has_servers and not chosen.names_servers(catalogue):
        advice = "Hermes would add them all; write `mcp-*` for that, or `no_mcp` for none"
        yield Notice(level="note", text=f"{selection.profile} names no server, so none starts. {advice}")


def check_tools(selection: Selection, grant: Grant, config: Config, catalogue: Catalogue) -> Iterator[Notice]:
    """What can be said once the servers have had their time to connect."""
    silent = []
    for key in grant.servers(catalogue):
        status = catalogue.servers[key]
        if not status.listed or status.state == "failed":
            silent.append(key)
            cause = status.error or "no answer within its connect_timeout; it will join if it answers later"
            yield Notice(level="degraded", text=f"server '{key}' did not connect: {cause}")
        for tool, reason in status.dropped:
            yield Notice(level="warning", text=f"server '{key}': the tool '{tool}' is left out: {reason}")
    yield from _mistyped_blocks(selection, grant, catalogue)
    silent += [key for key, status in catalogue.servers.items() if status.state == "disabled"]
    no_mcp = expand(selection.effective, config, catalogue).no_mcp
    for name in sorted(set(selection.effective)):
        rules = expand([name], config, catalogue).rules
        # A glob asks for whatever there is, and a server's own warning has been given above.
        excused = list(catalogue.servers) if no_mcp else silent
        if not rules or any(
            r.kind == "glob" or any(r.may_match(k, catalogue.prefixes[k]) for k in excused) for r in rules
        ):
            continue
        members = [tool for tool in catalogue.tools.values() if any(rule.matches(tool) for rule in rules)]
        if not any(map(grant.permits, members)):
            reasons = "; ".join(sorted({_why_not(tool, grant) for tool in members})) or "it is empty or blocked"
            yield Notice(level="degraded", text=f"toolset '{name}' has no available tool: {reasons}")


def _mistyped_blocks(selection: Selection, grant: Grant, catalogue: Catalogue) -> Iterator[Notice]:
    """A block that just misses leaves in the very tool that it was meant to keep out."""
    unlisted = [key for key, status in catalogue.servers.items() if not status.listed]
    for rule in (Rule("block", glob, "") for glob in selection.blocks):
        if any(map(rule.matches, catalogue.tools.values())):
            continue
        if any(rule.may_match(key, catalogue.prefixes[key]) for key in unlisted):
            continue
        hint = suggestion(rule.pattern, [name for t in grant.tools(catalogue) for name in (t.name, t.toolset)])
        # A glob may be meant for tools that are not there today.
        if hint := hint or ("" if "*" in rule.pattern else "; `retinue tools` lists their names"):
            yield Notice(level="warning", text=f"the block '{rule.pattern}' matches no tool{hint}")


def report(
    selection: Selection, grant: Grant, selected: list[str], catalogue: Catalogue, notices: list[Notice]
) -> Report:
    def entry(tool: Tool, reason: str) -> ToolReport:
        size = len(tool.name) + len(tool.description) + len(tool.parameters)
        return ToolReport(name=tool.name, toolset=tool.toolset, reason=reason, schema_tokens=size // 4)

    tools = [tool for _, tool in sorted(catalogue.tools.items())]
    return Report(
        selection=selection.names,
        tools=tuple(entry(tool, _why(tool, grant)) for tool in tools if grant.permits(tool)),
        left_out=tuple(entry(tool, _why_not(tool, grant)) for tool in tools if not grant.permits(tool)),
        servers=tuple(
            ServerReport(name=key, selected=key in selected, state=s.state, protocol=s.protocol, error=s.error)
            for key, s in catalogue.servers.items()
        ),
        notices=tuple(notices),
    )


def _why(tool: Tool, grant: Grant) -> str:
    return next(rule.source for layer in grant.layers if (rule := layer.allowing(tool)))


def _why_not(tool: Tool, grant: Grant) -> str:
    for layer in grant.layers:
        if layer.allow is not None and not layer.allowing(tool):
            held = next((rule for rule in layer.opt_in if rule.matches(tool)), None)
            return f"opt-in: {held.source}" if held else "not selected"
        if rule := layer.denying(tool):
            return rule.source
    return tool.unavailable or ""
