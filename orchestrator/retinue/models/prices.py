"""What a request costs and how much a model can read, from the config or from the genai-prices library."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import anyio.to_thread

from retinue.config.model import Price
from retinue.models.presets import PRESETS
from retinue_protocol.conversation import Usage
from retinue_protocol.endpoint import Endpoint


class Facts(NamedTuple):
    cost: Callable[[Usage], float] | None = None
    context_length: int | None = None


async def look_up(endpoint: Endpoint, price: Price | None) -> Facts:
    if endpoint.api == "scripted":
        return Facts(lambda usage: 0.0)
    vendor = PRESETS.get(endpoint.provider, PRESETS["custom"]).priced_as
    # The library knows public services only, and loading it takes a fifth of a second.
    listed = await anyio.to_thread.run_sync(_listed, endpoint, vendor) if vendor or _is_public(endpoint) else Facts()
    return Facts(partial(_at_price, price), listed.context_length) if price else listed


def _is_public(endpoint: Endpoint) -> bool:
    return endpoint.base_url.startswith("https://")


def _at_price(price: Price, usage: Usage) -> float:
    fresh = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
    return (
        fresh * price.input
        + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
        + usage.output_tokens * price.output
    ) / 1e6


def _listed(endpoint: Endpoint, vendor: str | None) -> Facts:
    import genai_prices

    def calculate(usage: Usage) -> genai_prices.types.PriceCalculation:
        counts = genai_prices.Usage(**usage.model_dump(exclude={"requests", "cost"}))
        if vendor:
            return genai_prices.calc_price(counts, endpoint.model, provider_id=vendor)
        return genai_prices.calc_price(counts, endpoint.model, provider_api_url=endpoint.base_url)

    try:
        model = calculate(Usage()).model
    except LookupError:
        return Facts()
    return Facts(lambda usage: float(calculate(usage).total_price), model.context_window)
