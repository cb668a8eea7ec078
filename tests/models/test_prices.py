import genai_prices
import pytest

from retinue import Usage
from retinue.config.loading import load
from retinue.models.registry import Models

USED = Usage(requests=1, input_tokens=1000, cache_read_tokens=600, cache_write_tokens=100, output_tokens=50, cost=None)


async def loaded(**settings):
    setup = load({"model": {"api_key": "k", **settings}})
    model = Models(setup).get([setup.config.model])
    await model.load_facts()
    return model


@pytest.mark.parametrize(("name", "vendor"), [("claude-sonnet-5", "anthropic"), ("gemini-2.5-flash", "google")])
async def test_a_vendors_model_has_the_librarys_price_and_window(name, vendor):
    model = await loaded(model=name)
    counts = genai_prices.Usage(input_tokens=1000, cache_read_tokens=600, cache_write_tokens=100, output_tokens=50)
    listed = genai_prices.calc_price(counts, name, provider_id=vendor)
    uncached = USED.model_copy(update={"cache_read_tokens": 0})
    assert 0 < model.priced(USED).cost == float(listed.total_price) < model.priced(uncached).cost
    assert model.endpoint.context_length == listed.model.context_window


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "claude-unheard-of"},
        {"model": "gpt-5", "provider": "ollama"},
        {"model": "gpt-5", "url": "https://a.example"},
    ],
)
async def test_an_unknown_price_is_unknown_and_so_is_any_sum_with_it(settings):
    assert ((await loaded(**settings)).priced(USED) + Usage(cost=1)).cost is None


async def test_the_configs_price_comes_first_and_a_reply_without_counts_has_none():
    model = await loaded(model="gpt-5", price={"input": 10, "output": 20, "cache_read": 1})
    assert model.priced(USED).cost == pytest.approx((400 * 10 + 600 * 1 + 50 * 20) / 1e6)
    assert model.priced(Usage(requests=1, cost=None)).cost is None
