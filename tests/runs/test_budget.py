import pytest

from retinue import UsageError
from retinue.config.schema import BudgetConfig
from retinue.runs.budget import Budget
from retinue.runs.endings import Ending
from retinue_protocol.conversation import Usage
from support.model import call, delegate, pause, say
from support.streams import reply
from support.vendor import serve

# A request to the test model is 100 tokens in and 20 out, which makes one dollar.
PRICE = {"input": 8000, "output": 10000}


def busy(request):
    return say(f"step {request.step}") + call("x", step=request.step)


@pytest.mark.parametrize(("key", "limit"), [("max_requests", 4), ("max_tokens", 480), ("max_cost", 4)])
async def test_a_budget_covers_the_whole_tree_and_each_task_returns_what_it_has(world, model, key, limit):
    world.config["model"]["price"] = PRICE
    world.config["budget"] = {key: limit}
    model.on("lead", delegate("job"), "done")
    model.on("job", busy)
    result = await world.run("lead", toolsets="delegation")
    assert len(model.requests) == 4
    assert (result.status, result.children[0].status) == ("over_budget", "over_budget")
    assert f"budget.{key}" in result.error
    assert "step 2" in result.children[0].text and "step 2" in result.text
    assert (result.usage.cost, result.own_usage.cost, result.children[0].usage.cost) == (4, 1, 3)


async def test_a_tree_that_always_delegates_three_more_is_stopped(world, model):
    world.config |= {"budget": {"max_tasks": 10, "max_requests": 40}, "delegation": {"max_spawn_depth": 9}}
    model.on("more", lambda r: delegate(*[f"more {r.step}"] * 3))
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit("more", toolsets="delegation")
        started = [event async for event in handle.events() if event.type == "attempt_started"]
    assert ((await handle).status, len(model.requests), len(started)) == ("over_budget", 40, 11)


async def test_a_childs_turn_limit_is_its_own(world, model):
    world.config["delegation"] = {"max_iterations": 2}
    model.on("lead", delegate("job"), "done")
    model.on("job", busy)
    result = await world.run("lead", toolsets="delegation")
    child = result.children[0]
    assert (result.status, child.status, child.usage.requests) == ("completed", "over_budget", 2)
    assert "delegation.max_iterations" in child.error


async def test_wall_time_ends_a_task_in_the_middle_of_a_turn(world, model):
    world.config["budget"] = {"max_seconds": 2}
    model.on("go", busy, pause(100))
    async with world.orchestrator() as orchestrator:
        await orchestrator.probe_workers()
        result = await orchestrator.run("go", toolsets=[])
    assert (result.status, result.text.split("\n")[0]) == ("over_budget", "step 0")


@pytest.mark.parametrize("where", ["delegation", "fallback_providers"])
async def test_a_cost_budget_with_any_unknown_price_is_an_error_before_any_request(world, model, where):
    world.config["model"]["price"] = PRICE
    world.config |= {"budget": {"max_cost": 1}, where: {"model": "unpriced"}}
    with pytest.raises(UsageError, match="the price of unpriced"):
        await world.run("lead", toolsets="delegation")
    assert not model.requests


@pytest.mark.parametrize("key", ["max_tokens", "max_cost"])
async def test_a_childs_provider_that_reports_no_usage_does_not_slip_past_the_budget(world, model, key):
    model.on("lead", delegate("job"), "done")
    async with serve() as other:
        other.answers.append(reply("chat_completions", "", [("a", "x", "{}")])[:-1])
        world.config["model"]["price"] = PRICE
        world.config |= {"budget": {key: 10**6}, "delegation": {"base_url": other.url, "price": PRICE}}
        result = await world.run("lead", toolsets="delegation")
    assert (result.status, result.usage.cost) == ("failed", None)
    assert f"budget.{key} can't be enforced" in result.error


@pytest.mark.parametrize(
    ("settings", "listed", "admitted"), [({}, 1, 30_000), ({}, 11, 30_500), ({"max_requests": 30_000}, 11, 30_000)]
)
def test_the_default_grows_with_the_callers_list_and_a_set_limit_does_not(settings, listed, admitted):
    budget = Budget(BudgetConfig(**settings), Usage(requests=admitted - 1), 0)
    budget.listed_tasks = listed
    budget.admit_request()
    with pytest.raises(Ending):
        budget.admit_request()
