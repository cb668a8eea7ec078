"""What a list of toolset names means. It means the same wherever it is written."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from retinue.config.schema import Config
from retinue.toolsets import names
from retinue.toolsets.catalogue import Catalogue
from retinue.toolsets.grant import Rule


@dataclass
class Expansion:
    rules: set[Rule] = field(default_factory=set)
    unknown: set[str] = field(default_factory=set)
    customs: set[str] = field(default_factory=set)
    no_mcp: bool = False

    def names_servers(self, catalogue: Catalogue) -> bool:
        return self.no_mcp or any(
            rule.pattern.startswith("mcp-")
            or any(rule.may_match(key, prefix) for key, prefix in catalogue.prefixes.items())
            for rule in self.rules
        )


def expand(selection: Iterable[str], config: Config, catalogue: Catalogue) -> Expansion:
    found = Expansion()
    pending = [(name, name) for name in sorted(set(selection))]
    for name, source in pending:  # grows as custom toolsets are opened
        if name == names.NO_MCP:
            found.no_mcp = True
        elif name in found.customs:
            continue
        elif custom := config.custom_toolsets.get(name):
            found.customs.add(name)
            found.rules.update(Rule("tool", tool, f"{source} > {tool}") for tool in custom.tools)
            pending += [(included, f"{source} > {included}") for included in custom.includes]
        elif rules := _rules(name, source, catalogue):
            found.rules.update(rules)
        else:
            found.unknown.add(name)
    return found


def _rules(name: str, source: str, catalogue: Catalogue) -> list[Rule]:
    if name in names.ALL:
        return [Rule("glob", "*", source)]
    rules = [_rule(member, f"{source} > {member}") for member in names.COMPOSITE.get(name, ())]
    if name == "connected":
        # As globs, since nobody has named these.
        rules += [Rule("glob", toolset, f"{source} > {toolset}") for toolset in catalogue.function_toolsets]
    if name in names.SINGLE_TOOL:
        rules.append(Rule("tool", names.SINGLE_TOOL[name], source))
    if name in names.BASIC or name in catalogue.function_toolsets:
        rules.append(Rule("toolset", name, source))
    # A server that is named like a built-in toolset is selected along with it.
    if name in catalogue.servers:
        rules.append(Rule("toolset", names.toolset_of(name), source))
    elif name.startswith("mcp-") and (name.removeprefix("mcp-") in catalogue.servers or names.is_glob(name)):
        rules.append(_rule(name, source))
    return rules


def _rule(toolset: str, source: str) -> Rule:
    return Rule("glob" if names.is_glob(toolset) else "toolset", toolset, source)


def known_names(config: Config, catalogue: Catalogue) -> list[str]:
    servers = [spelling for key in catalogue.servers for spelling in (key, names.toolset_of(key))]
    return [*names.BUILT_IN, *config.custom_toolsets, *catalogue.function_toolsets, *servers]
