"""Where a model is, and how to speak to it."""

import hashlib
from typing import Any, Literal

from pydantic import Field

from retinue_protocol.record import Record

Api = Literal["chat_completions", "responses", "anthropic_messages", "scripted"]


class Endpoint(Record):
    """URL, key and model as one unit. It crosses the bus, and is never journalled."""

    api: Api
    provider: str
    model: str
    base_url: str = Field(default="", repr=False)
    api_key: str = Field(default="", repr=False)
    headers: dict[str, str] = Field(default={}, repr=False)
    extra_body: dict[str, Any] = Field(default={}, repr=False)
    max_tokens: int | None = None
    reasoning_effort: str | None = None
    context_length: int | None = None
    stall_seconds: float = 300
    verify: bool | str = True
    """Whether to check the server's certificate, or the path of the CA bundle to check it with."""
    environment: dict[str, str] = Field(default={}, repr=False)
    """Proxy and CA variables that take the place of the worker's own."""
    script: str = Field(default="", repr=False)
    """For the scripted provider: a list of roles, as JSON."""

    @property
    def origin(self) -> str:
        """Names this model at this address without giving the address away."""
        return hashlib.sha256(f"{self.api} {self.base_url} {self.model}".encode()).hexdigest()[:16]
