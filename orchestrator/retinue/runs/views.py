"""What a task's prompt shows of its grant at this moment."""

import hashlib
from dataclasses import dataclass, replace

from retinue.config.schema import Config, ToolSearch
from retinue.runs.agents import Agents
from retinue.runs.built_in import companion
from retinue.runs.delegation import DELEGATE_TASK, describe_delegation
from retinue.tools.search import Index
from retinue.toolsets.catalogue import Catalogue, Tool
from retinue.toolsets.grant import Grant
from retinue.toolsets.resolver import child_ceiling, for_own_use, toolsets_in
from retinue_protocol.messages import ToolList, ToolSchema

_USUAL_CONTEXT_TOKENS = 128_000
# Past this, schemas cost too much on every turn however large the window is.
_LARGEST_CONTEXT_COUNTED = 200_000
_MOST_TOOLS = 128  # OpenAI refuses a request with more
_FEWEST_TO_DEFER = 8


@dataclass(frozen=True, eq=False)
class View:
    callable: dict[str, Tool]
    """Every tool that the task may call, shown or not."""
    shown: ToolList
    index: Index
    toolsets: tuple[str, ...]


class Views:
    """Siblings share a view, so their prompts start with the same bytes."""

    def __init__(self, config: Config, agents: Agents) -> None:
        self._config = config
        self._agents = agents
        self._catalogue: Catalogue | None = None
        self._views: dict[tuple[Grant, int, int | None], View] = {}

    def get(self, grant: Grant, depth: int, context_tokens: int | None, catalogue: Catalogue) -> View:
        if catalogue is not self._catalogue:
            self._catalogue, self._views = catalogue, {}
        key = (grant, depth, context_tokens)
        if (view := self._views.get(key)) is None:
            view = self._views[key] = self._build(grant, depth, context_tokens, catalogue)
        return view

    def _build(self, grant: Grant, depth: int, context_tokens: int | None, catalogue: Catalogue) -> View:
        config = self._config
        own = for_own_use(grant, config, catalogue) if depth == 0 else grant
        tools = {tool.name: tool for tool in own.tools(catalogue)}
        toolsets = tuple(sorted({tool.toolset for tool in tools.values()}))
        if DELEGATE_TASK in tools:
            offered = toolsets_in(child_ceiling(grant, depth + 1, config), catalogue)
            description, parameters = describe_delegation(offered, self._agents)
            tools[DELEGATE_TASK] = replace(tools[DELEGATE_TASK], description=description, schema=parameters)
        of_servers = [tool for tool in tools.values() if tool.server]
        notes = [
            f"The server '{key}' says of its tools:\n{text}"
            for key in sorted({tool.server for tool in of_servers if tool.server})
            if (text := catalogue.servers[key].instructions)
        ]
        defers = _defers(of_servers, len(tools), config.tools.tool_search, context_tokens)
        index = Index(of_servers if defers else ())
        if defers:
            notes.append(index.listing(config.tools.tool_search.listing_max_tokens))
            tools |= {name: companion(name) for name in ("tool_search", "tool_describe", "tool_call")}
        if tools:
            tools["read_result"] = companion("read_result")
        schemas = tuple(
            ToolSchema(name=tool.name, description=tool.description, parameters=tool.parameters, ordered=tool.ordered)
            for tool in tools.values()
            if tool.name not in index.tools
        )
        unnamed = ToolList(digest="", tools=schemas, instructions="\n\n".join(notes))
        digest = hashlib.sha256(unnamed.model_dump_json().encode()).hexdigest()[:32]
        return View(tools, unnamed.model_copy(update={"digest": digest}), index, toolsets)


def _defers(tools: list[Tool], count: int, config: ToolSearch, context_tokens: int | None) -> bool:
    if config.enabled != "auto" or len(tools) < _FEWEST_TO_DEFER:
        return config.enabled == "on" and bool(tools)
    tokens = sum(len(tool.name) + len(tool.description) + len(tool.parameters) for tool in tools) // 4
    window = min(context_tokens or _USUAL_CONTEXT_TOKENS, _LARGEST_CONTEXT_COUNTED)
    return count >= _MOST_TOOLS or tokens > window * config.threshold_pct / 100
