"""The one resolver. Every front end, and every child, gets its grant here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from retinue.config.schema import Config, NamedAgent
from retinue.config.section import split_names
from retinue.errors import UsageError
from retinue.toolsets import names
from retinue.toolsets.catalogue import Catalogue
from retinue.toolsets.expansion import expand
from retinue.toolsets.grant import Grant, Layer, Rule

FrontEnd = Literal["cli", "acp", "cron", "api", "mcp", "map"]


@dataclass(frozen=True, slots=True)
class Selection:
    names: tuple[str, ...]
    profile: str | None = None
    """The config key that the names came from, if they came from one."""
    blocks: tuple[str, ...] = ()

    @property
    def effective(self) -> tuple[str, ...]:
        return ("all",) if any(name in names.ALL for name in self.names) else self.names


class NotGrantedError(UsageError):
    """A task asks for a toolset that its parent can't hand on."""


def select(
    given: str | Iterable[str] | None, front_end: FrontEnd, config: Config, block: str | Iterable[str] = ()
) -> Selection:
    blocks = _names(block)
    if given is not None:
        key = "the job's enabled_toolsets" if front_end == "cron" else None
        return Selection(_names(given), key, blocks)
    if (profile := getattr(config.platform_toolsets, front_end)) is not None:
        return Selection(profile, f"platform_toolsets.{front_end}", blocks)
    # The other front ends may be fed a stranger's text, so they get no files, shell or web unasked.
    return Selection(("default" if front_end in ("cli", "acp", "cron") else "connected",), None, blocks)


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(split_names(given if isinstance(given, str) else list(given)))


def resolve(selection: Selection, config: Config, catalogue: Catalogue) -> Grant:
    chosen = expand(selection.effective, config, catalogue)
    unchosen = [name for name, custom in config.custom_toolsets.items() if custom.opt_in and name not in chosen.customs]
    opt_in = [
        rule for rule in expand(unchosen, config, catalogue).rules if rule.kind != "glob" or rule.picks_some_servers
    ]
    disabled = expand(config.agent.disabled_toolsets, config, catalogue)
    deny = [replace(rule, source=f"agent.disabled_toolsets: {rule.source}") for rule in disabled.rules]
    deny += [Rule("block", glob, f"blocked: {glob}") for glob in selection.blocks]
    if chosen.no_mcp:
        deny.append(_no_servers(names.NO_MCP))
    if config.delegation.depth_limit == 0:
        deny.append(_no_delegation())
    return Grant((Layer(_ordered(chosen.rules), _ordered(deny), _ordered(opt_in)),))


def joined_by(selection: Selection, servers: Sequence[str]) -> Selection:
    """An editor's own servers join its session's selection. A `no_mcp` in it takes them out like any other."""
    is_all = selection.effective == ("all",)
    return selection if is_all else replace(selection, names=(*selection.names, *map(names.toolset_of, servers)))


def resolve_task(
    parent: Grant,
    asked: Sequence[str] | None,
    depth: int,
    config: Config,
    catalogue: Catalogue,
    agent: NamedAgent | None = None,
    *,
    is_listed: bool = False,
) -> Grant:
    """The grant of a task at `depth`. For a task that the caller has listed, `parent` is the run's grant."""
    grant = child_ceiling(parent, depth, config) if depth else parent
    inherits = config.delegation.inherit_mcp_toolsets
    if agent:
        grant = grant.narrowed(_agent_layer(agent, config, catalogue))
    if asked is None:
        has_own_list = agent is not None and (agent.toolsets, agent.tools) != (None, None)
        if inherits or has_own_list or is_listed or not depth:
            return grant
        return grant.narrowed(Layer(deny=(_no_servers("delegation.inherit_mcp_toolsets"),)))
    _check_granted(asked, grant, config, catalogue)
    chosen = expand(asked, config, catalogue)
    if inherits and not chosen.names_servers(catalogue):
        chosen.rules.add(Rule("glob", names.EVERY_SERVER, "inherited"))
    return grant.narrowed(Layer(_ordered(chosen.rules), (_no_servers(names.NO_MCP),) if chosen.no_mcp else ()))


def _agent_layer(agent: NamedAgent, config: Config, catalogue: Catalogue) -> Layer:
    """An agent's own list is exact: it inherits nothing that it does not name."""
    chosen = expand(agent.toolsets or (), config, catalogue)
    chosen.rules.update(Rule("tool", tool, f"the agent's tools > {tool}") for tool in agent.tools or ())
    deny = [Rule("block", glob, f"the agent's blocked_tools: {glob}") for glob in agent.blocked_tools]
    if chosen.no_mcp:
        deny.append(_no_servers(names.NO_MCP))
    return Layer(None if (agent.toolsets, agent.tools) == (None, None) else _ordered(chosen.rules), tuple(deny))


def for_own_use(grant: Grant, config: Config, catalogue: Catalogue) -> Grant:
    """What a parent may call itself, out of all that it may hand on."""
    rules = expand(config.delegation.children_only, config, catalogue).rules
    return grant.narrowed(Layer(deny=_ordered(replace(rule, source="delegation.children_only") for rule in rules)))


def child_ceiling(parent: Grant, depth: int, config: Config) -> Grant:
    """The most that a task at `depth` can get."""
    deny = [Rule("tool", tool, "never given to sub-agents") for tool in names.NEVER_FOR_CHILDREN]
    deny += [Rule("block", glob, f"delegation.blocked_tools: {glob}") for glob in config.delegation.blocked_tools]
    if depth >= config.delegation.depth_limit:
        deny.append(_no_delegation())
    return parent.narrowed(Layer(deny=tuple(deny)))


def toolsets_in(grant: Grant, catalogue: Catalogue) -> list[str]:
    return sorted({tool.toolset for tool in grant.tools(catalogue)})


def _check_granted(asked: Sequence[str], ceiling: Grant, config: Config, catalogue: Catalogue) -> None:
    tools = ceiling.tools(catalogue)
    lacking = [
        name
        for name in asked
        if name not in (names.NO_MCP, names.EVERY_SERVER)
        and not any(rule.matches(tool) for rule in expand([name], config, catalogue).rules for tool in tools)
    ]
    if lacking:
        offered = ", ".join(toolsets_in(ceiling, catalogue)) or "none; leave `toolsets` out"
        raise NotGrantedError(f"toolsets that this task can't have: {', '.join(lacking)}. It may ask for: {offered}")


def _no_servers(source: str) -> Rule:
    return Rule("glob", names.EVERY_SERVER, source)


def _no_delegation() -> Rule:
    return Rule("toolset", "delegation", "delegation.max_spawn_depth")


def _ordered(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    """Named rules come before globs, so that a tool is put down to the name that asked for it."""
    return tuple(sorted(rules, key=lambda rule: (rule.kind == "glob", rule)))
