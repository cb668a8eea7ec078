"""Which models a run's tasks use, in what order, and which of them have let the run down."""

from collections.abc import Callable
from contextlib import suppress

from retinue.config.model import ModelConfig
from retinue.config.schema import Config, NamedAgent
from retinue.errors import ConfigError
from retinue.models.registry import Model, Models
from retinue.runs.options import RunOptions
from retinue.toolsets.report import Notice


class Routes:
    def __init__(self, models: Models, config: Config, options: RunOptions, notify: Callable[[Notice], None]) -> None:
        self.down: set[Model] = set()
        """Passed over for the rest of the run, by every task that has a fallback left."""
        self.denied: set[Model] = set()
        self._models = models
        self._config = config
        self._notify = notify
        self._flags = ModelConfig(model=options.model, provider=options.provider, base_url=options.base_url)
        self._is_batch = options.batch
        self._chains: dict[tuple[bool, int], list[Model]] = {}

    def chain(self, depth: int, agent: NamedAgent | None = None) -> list[Model]:
        """A task's model, then its fallbacks."""
        key = (depth > 0, id(agent))
        if key not in self._chains:
            self._chains[key] = self._resolve(depth > 0, agent)
        return self._chains[key]

    def _resolve(self, is_child: bool, agent: NamedAgent | None) -> list[Model]:
        config = self._config
        layers = [config.model, self._flags]
        # With no parent, the caller's own choice is for the sub-agents.
        if is_child and not (self._is_batch and self._flags.model_fields_set):
            layers.append(config.delegation)
        chain = [self._models.get([*layers, agent] if agent else layers)]
        own = config.delegation.fallback_providers if is_child else None
        for fallback in config.fallback_providers if own is None else own:
            # One that names no provider of its own is another model or address of the same one.
            below = layers if fallback.provider in (None, "custom") else []
            try:
                chain.append(self._models.get([*below, fallback]))
            except ConfigError as error:
                self._notify(Notice(level="warning", text=f"a fallback provider is left out: {error}"))
        return list(dict.fromkeys(chain))

    async def prepare(self, chain: list[Model]) -> None:
        for model in chain:
            await model.load_facts()
        if self._config.budget.max_cost:
            # The sub-agents' prices are checked too, before the parent has spent anything.
            with suppress(ConfigError):
                chain = [*chain, *self.chain(1)]
            for model in chain:
                await _require_price(model)


async def _require_price(model: Model) -> None:
    # OpenRouter states each request's cost.
    if (await model.load_facts()).cost is None and model.endpoint.provider != "openrouter":
        raise ConfigError(
            f"budget.max_cost can't be enforced, because the price of {model.name} is unknown; "
            "give the model a `price: {input: …, output: …}` in US dollars for a million tokens"
        )
