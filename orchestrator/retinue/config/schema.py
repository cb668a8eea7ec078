"""The config as a whole."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from retinue.config.model import ModelConfig
from retinue.config.section import NO_LIMIT, WITHOUT_NULLS, KeyFault, Names, Section
from retinue.config.server import ServerConfig
from retinue.config.service import CronConfig, ServeConfig

Count = Annotated[PositiveInt | None, NO_LIMIT]
Amount = Annotated[PositiveFloat | None, NO_LIMIT]


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, Mapping | str) else value


def _globs(value: Any) -> Any:
    # A command or a path may hold a comma. Taken whole, `deny: a, b` would guard nothing.
    if isinstance(value, str) and "," in value:
        raise ValueError('write it as a list: [a, b] for several entries, or ["a, b"] for one')
    return _one_or_many(value)


def _switch(value: Any) -> Any:
    return {"true": "on", "yes": "on", "false": "off", "no": "off"}.get(str(value).lower(), value)


Models = Annotated[tuple[ModelConfig, ...], BeforeValidator(_one_or_many)]
Globs = Annotated[tuple[str, ...], BeforeValidator(_globs)]


class AgentConfig(Section):
    nullable = ("max_turns",)

    max_turns: Count = 200
    disabled_toolsets: Names = ()
    system_prompt: str = ""
    reasoning_effort: str | None = None
    idle_timeout_seconds: PositiveFloat = 900
    run_budget_seconds: Amount = None


class DelegationConfig(ModelConfig):
    max_concurrent_children: PositiveInt = 16
    max_iterations: Count = 100
    max_spawn_depth: NonNegativeInt = 1
    orchestrator_enabled: bool = True
    inherit_mcp_toolsets: bool = True
    blocked_tools: Names = ()
    children_only: Names = ()
    worktree_isolation: bool = False
    worktree_setup: str | None = None
    worktree_folder: str | None = None
    child_timeout_seconds: Amount = None
    max_summary_chars: Count = 24_000
    fallback_providers: Models | None = None

    @property
    def depth_limit(self) -> int:
        return self.max_spawn_depth if self.orchestrator_enabled else min(self.max_spawn_depth, 1)


class NamedAgent(ModelConfig):
    description: str = ""
    prompt: str = ""
    toolsets: Names | None = None
    tools: Names | None = None
    blocked_tools: Names = ()
    max_turns: Count = None
    timeout_seconds: Amount = None
    labels: Names = ()


class BudgetConfig(Section):
    """For a run and everything under it."""

    is_closed = True

    max_requests: Count = 30_000
    max_tasks: Count = 2_000
    max_tokens: Count = None
    max_cost: Amount = None
    max_seconds: Amount = None


class CustomToolset(Section):
    tools: Names = ()
    includes: Names = ()
    opt_in: bool = False

    @classmethod
    def reshape(cls, data: Any) -> Any:
        return {"includes": data} if isinstance(data, list | tuple | str) else data


class Profiles(Section):
    """The selection of each front end. Hermes's messaging platforms are passed over."""

    passed_over = ("api_server",)

    cli: Names | None = None
    acp: Names | None = None
    cron: Names | None = None
    api: Names | None = None
    mcp: Names | None = None
    map: Names | None = None


class ToolSearch(Section):
    enabled: Annotated[Literal["auto", "on", "off"], BeforeValidator(_switch)] = "auto"
    threshold_pct: Annotated[float, Field(ge=0, le=100)] = 10
    listing_max_tokens: NonNegativeInt = 4000

    @classmethod
    def reshape(cls, data: Any) -> Any:
        return {"enabled": data} if isinstance(data, str | bool) else data


class ToolsConfig(Section):
    tool_search: ToolSearch = Field(default_factory=ToolSearch)


class ToolOutputConfig(Section):
    max_bytes: Annotated[int, Field(ge=1000)] = 50_000


class ApprovalsConfig(Section):
    allow: Globs = ()
    ask: Globs = ()
    deny: Globs = ()
    timeout: Amount = 300

    @classmethod
    def reshape(cls, data: Any) -> Any:
        # Hermes's other keys here are switches, so another list is a rule under a wrong name.
        for key, value in data.items() if isinstance(data, Mapping) else ():
            if isinstance(value, list) and value and key not in cls.model_fields:
                raise KeyFault(key, "unknown key; the lists here are: allow, ask, deny")
        return data


class WorkersConfig(Section):
    count: NonNegativeInt | None = None
    timeout_seconds: Annotated[float, Field(ge=2)] = 10


class TerminalConfig(Section):
    backend: str = "local"
    timeout: PositiveFloat = 180
    env_passthrough: Names = ()
    sandbox: Literal["auto", "bubblewrap", "landlock", "seatbelt", "none"] = "auto"
    network: bool = False
    writable: Globs = ()


class WebConfig(Section):
    backend: str | None = None
    search_backend: str | None = None
    extract_char_limit: PositiveInt = 15_000
    allow_hosts: Names = ()


class Blocklist(Section):
    enabled: bool = False


class SecurityConfig(Section):
    website_blocklist: Blocklist = Field(default_factory=Blocklist)


class Hook(Section):
    matcher: re.Pattern[str] | None = None
    """Of the names of the tools that it guards. With none, it guards them all."""


class HooksConfig(Section):
    """Hermes runs these before a call, and they can refuse it. We run none, so what they guard is unavailable."""

    passed_over = ("post_tool_call", "pre_llm_call")

    pre_tool_call: tuple[Hook, ...] = ()

    def guard(self, name: str) -> bool:
        return any(not hook.matcher or hook.matcher.fullmatch(name) for hook in self.pre_tool_call)


class JournalConfig(Section):
    keep_days: Amount = None


class Config(Section):
    passed_over = ("toolsets", "known_plugin_toolsets", "moa")

    model: ModelConfig = Field(default_factory=ModelConfig)
    providers: Annotated[dict[str, ModelConfig], WITHOUT_NULLS] = Field(default_factory=dict)
    custom_providers: Models = ()
    fallback_providers: Models = ()
    mcp_servers: dict[str, ServerConfig] = Field(default_factory=dict)
    platform_toolsets: Profiles = Field(default_factory=Profiles)
    custom_toolsets: dict[str, CustomToolset] = Field(default_factory=dict)
    agent: AgentConfig = Field(default_factory=AgentConfig)
    delegation: DelegationConfig = Field(default_factory=DelegationConfig)
    agents: dict[str, NamedAgent] = Field(default_factory=dict)
    budget: BudgetConfig = Field(default_factory=BudgetConfig)
    tools: ToolsConfig = Field(default_factory=ToolsConfig)
    tool_output: ToolOutputConfig = Field(default_factory=ToolOutputConfig)
    approvals: ApprovalsConfig = Field(default_factory=ApprovalsConfig)
    terminal: TerminalConfig = Field(default_factory=TerminalConfig)
    web: WebConfig = Field(default_factory=WebConfig)
    security: SecurityConfig = Field(default_factory=SecurityConfig)
    hooks: HooksConfig = Field(default_factory=HooksConfig)
    serve: ServeConfig = Field(default_factory=ServeConfig)
    cron: CronConfig = Field(default_factory=CronConfig)
    journal: JournalConfig = Field(default_factory=JournalConfig)
    workers: WorkersConfig = Field(default_factory=WorkersConfig)

    @classmethod
    def reshape(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        data = dict(data)
        # Hermes also reads these at the root, and has an older name for its fallbacks.
        at_root = {key: value for key in ("provider", "base_url", "context_length") if (value := data.pop(key, None))}
        if at_root and isinstance(model := ModelConfig.reshape(data.get("model") or {}), Mapping):
            data["model"] = at_root | {key: value for key, value in model.items() if value not in (None, "")}
        if (turns := data.pop("max_turns", None)) and isinstance(agent := data.get("agent") or {}, Mapping):
            data["agent"] = {"max_turns": turns, **agent}
        if older := data.pop("fallback_model", None):
            data["fallback_providers"] = data.get("fallback_providers") or older
        return data
