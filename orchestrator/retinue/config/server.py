"""One entry under `mcp_servers`."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from retinue.config.model import Verify
from retinue.config.section import WITHOUT_NULLS, Names, Section


class ServerTools(Section):
    is_closed = True

    include: Names | None = None
    exclude: Names = ()
    resources: bool = True
    prompts: bool = True


class OAuth(Section):
    client_id: str | None = None
    client_secret: str | None = Field(default=None, repr=False)
    issuer: str | None = None
    scope: str | None = None
    client_name: str = "Retinue"
    client_metadata_url: str | None = None
    redirect_port: Annotated[int, Field(ge=0, le=65535)] = 0
    redirect_uri: str | None = None


class Elicitation(Section):
    enabled: bool = True
    timeout: PositiveFloat = 300


class ServerConfig(Section):
    aliases: ClassVar = {"type": "transport"}

    command: str | None = None
    args: tuple[str, ...] = Field(default=(), repr=False)
    env: Annotated[dict[str, str], WITHOUT_NULLS] = Field(default={}, repr=False)
    cwd: str | None = None
    url: str | None = Field(default=None, repr=False)
    headers: dict[str, str] = Field(default={}, repr=False)
    transport: Literal["stdio", "http", "streamable-http", "streamable_http", "sse"] | None = None
    auth: str | None = None
    oauth: OAuth = Field(default_factory=OAuth)
    ssl_verify: Verify = True
    client_cert: str | tuple[str, ...] | None = Field(default=None, repr=False)
    client_key: str | None = None
    protocol: Literal["auto", "stateless", "legacy"] = "auto"
    enabled: bool = True
    required: bool = False
    lazy: bool = False
    timeout: PositiveFloat = 300
    connect_timeout: PositiveFloat = 60
    sharing: Literal["shared", "serial", "per_task"] = "shared"
    trust: Literal["full", "untrusted"] = "full"
    roots: tuple[str, ...] | None = None
    tools: ServerTools = Field(default_factory=ServerTools)
    elicitation: Elicitation = Field(default_factory=Elicitation)
    supports_parallel_tool_calls: bool = True

    @classmethod
    def reshape(cls, data: Any) -> Any:
        # Several hosts write `disabled: true`. Passing it over would start a server that its owner turned off.
        if isinstance(data, Mapping) and str(data.get("disabled")).lower() in ("true", "yes", "on", "1"):
            return {**data, "enabled": False}
        return data

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if self.enabled and not self.command and not self.url:
            raise ValueError("give a `command` to start or a `url` to connect to")
        if self.command and self.url:
            raise ValueError("give either `command` or `url`, not both")
        return self

    @property
    def mode(self) -> Literal["shared", "serial", "per_task"]:
        return "serial" if self.sharing == "shared" and not self.supports_parallel_tool_calls else self.sharing
