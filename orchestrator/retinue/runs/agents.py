"""Named agents, and what they ask for but can't have."""

from collections.abc import Iterator, Mapping

from retinue.config.schema import Config, NamedAgent
from retinue.errors import suggestion
from retinue.toolsets.catalogue import Catalogue
from retinue.toolsets.expansion import expand, known_names
from retinue.toolsets.grant import Grant, Rule
from retinue.toolsets.names import NO_MCP

Agents = Mapping[str, NamedAgent]


def shortfalls(agent: NamedAgent, grant: Grant, config: Config, catalogue: Catalogue) -> Iterator[str]:
    """The names in an agent's lists that give it no tool. `grant` is what it gets, before a task narrows that."""
    if not (agent.toolsets or agent.tools):
        return
    granted = grant.tools(catalogue)
    lacking = []
    for name in agent.toolsets or ():
        chosen = expand([name], config, catalogue)
        if name in chosen.unknown:
            yield f"unknown toolset '{name}'{suggestion(name, known_names(config, catalogue))}"
        elif name != NO_MCP and not any(rule.matches(tool) for rule in chosen.rules for tool in granted):
            lacking.append(name)
    for name in agent.tools or ():
        rule = Rule("tool", name, "")
        if any(map(rule.matches, granted)):
            continue
        # A server that has not started has listed no tools.
        if name.startswith("mcp__") or any(map(rule.matches, catalogue.tools.values())):
            lacking.append(name)
        elif name in known_names(config, catalogue):
            yield f"'{name}' is a toolset; move it from `tools` to `toolsets`"
        else:
            yield f"unknown tool '{name}'{suggestion(name, list(catalogue.tools))}"
    if lacking:
        yield f"it goes without {', '.join(lacking)}, which is blocked or not in the selection"
