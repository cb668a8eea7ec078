"""The parts of the config that describe a model."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, PositiveInt

from retinue.config.section import NO_LIMIT, Section
from retinue_protocol.script import Role

Verify = Annotated[bool | str, Field(union_mode="left_to_right")]


class Price(Section):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ModelConfig(Section):
    """The shape of `model`, of a provider's entry, and of every override of them."""

    aliases: ClassVar = {
        "default": "model",
        "default_model": "model",
        "defaultModel": "model",
        "api_base": "base_url",
        "url": "base_url",
        "api": "base_url",
        "baseUrl": "base_url",
        "apiKey": "api_key",
        "api_key_env": "key_env",
        "keyEnv": "key_env",
        "apiKeyEnv": "key_env",
        "transport": "api_mode",
        "apiMode": "api_mode",
        "contextLength": "context_length",
        "headers": "extra_headers",
    }
    passed_over = ("models",)

    model: str | None = None
    name: str | None = None
    provider: str | None = None
    base_url: str | None = Field(default=None, repr=False)
    api_key: str | None = Field(default=None, repr=False)
    key_env: str | None = None
    api_mode: (
        Literal["chat_completions", "responses", "codex_responses", "anthropic_messages", "bedrock_converse"] | None
    ) = None
    extra_headers: dict[str, str] = Field(default={}, repr=False)
    extra_body: dict[str, JsonValue] = Field(default={}, repr=False)
    context_length: Annotated[PositiveInt | None, NO_LIMIT] = None
    max_tokens: Annotated[PositiveInt | None, NO_LIMIT] = None
    reasoning_effort: str | None = None
    request_timeout_seconds: PositiveFloat = 300
    ssl_verify: Verify = True
    ssl_ca_cert: str | None = None
    max_concurrent_requests: Annotated[PositiveInt | None, NO_LIMIT] = None
    requests_per_minute: Annotated[PositiveFloat | None, NO_LIMIT] = None
    max_retries: Annotated[int, Field(ge=0)] = 5
    price: Price | None = None
    script: tuple[Role, ...] = ()

    @classmethod
    def reshape(cls, data: Any) -> Any:
        return {"model": data} if isinstance(data, str) else data
