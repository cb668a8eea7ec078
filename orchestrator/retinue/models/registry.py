"""The models that an orchestrator has used, each with its provider's one limiter."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from retinue.config.loading import Setup
from retinue.config.model import ModelConfig
from retinue.models import endpoints, prices
from retinue.models.limiter import Limiter
from retinue_protocol.conversation import Usage
from retinue_protocol.endpoint import Endpoint


@dataclass(eq=False)
class Model:
    endpoint: Endpoint
    config: ModelConfig
    limiter: Limiter
    facts: prices.Facts | None = None
    _loading: anyio.Lock = field(default_factory=anyio.Lock)

    @property
    def name(self) -> str:
        return f"{self.endpoint.model} ({self.endpoint.provider})"

    async def load_facts(self) -> prices.Facts:
        if self.facts is None:
            async with self._loading:  # a whole fan-out asks at once
                self.facts = self.facts or await prices.look_up(self.endpoint, self.config.price)
            if self.facts.context_length and not self.endpoint.context_length:
                self.endpoint = self.endpoint.model_copy(update={"context_length": self.facts.context_length})
        return self.facts

    def priced(self, usage: Usage) -> Usage:
        """A cost that the provider states itself is kept. With no token count there is nothing to price."""
        if usage.cost is None and usage.tokens and self.facts and self.facts.cost:
            with suppress(ValueError):  # counts that contradict each other
                return usage.model_copy(update={"cost": self.facts.cost(usage)})
        return usage


class Models:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._limiters: dict[object, Limiter] = {}
        self._models: list[tuple[Endpoint, Model]] = []

    def get(self, layers: Sequence[ModelConfig]) -> Model:
        endpoint, config = endpoints.resolve(layers, self._setup)
        for resolved, model in self._models:
            if resolved == endpoint and model.config == config:
                return model
        # A provider counts by account, which is the address and the key.
        limiter = self._limiters.setdefault((endpoint.base_url, endpoint.api_key), Limiter())
        limiter.restrict(config.max_concurrent_requests, config.requests_per_minute)
        self._models.append((endpoint, Model(endpoint, config, limiter)))
        return self._models[-1][1]
