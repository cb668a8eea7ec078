import asyncio
import json
import sys
import threading
from functools import partial

import pytest
from pydantic import Field

from retinue import ToolContext, UsageError
from support.model import Step, call, echo
from support.world import until


def results(request):
    return json.dumps(request.last_results)


async def test_the_model_sees_neither_a_context_nor_what_a_partial_has_bound(world, model):
    def fetch(key: str, page: int = Field(1, description="From 1."), caller: ToolContext | None = None):
        """Get a page."""
        return f"{len(key)} {page} {caller.context}"

    def needs_a_lock(lock: threading.Event):
        pass

    model.on("go", call("fetch") + call("fetch", caller={"context": "somebody else"}), results)
    async with world.orchestrator() as orchestrator:
        orchestrator.tool(name="fetch")(partial(fetch, key="private"))
        with pytest.raises(UsageError, match="with the parentheses"):
            orchestrator.tool(fetch)
        with pytest.raises(UsageError, match=r"'needs_a_lock' can't be given a schema.*Event"):
            orchestrator.tool()(needs_a_lock)
        plain, forged = json.loads((await orchestrator.run("go", context="me")).text)
    shown = model.requests[0].tools["fetch"]
    assert (plain, forged) == ("7 1 me", "Error: caller: Extra inputs are not permitted")
    assert (shown["description"], list(shown["parameters"]["properties"])) == ("Get a page.", ["page"])
    assert shown["parameters"]["properties"]["page"]["description"] == "From 1."


async def test_an_exit_or_a_stray_cancellation_is_only_a_failed_call(world, model):
    async def stray():
        (future := asyncio.Future()).cancel()
        await future

    model.on("go", call("stray") + call("leave"), echo)
    async with world.orchestrator() as orchestrator:
        orchestrator.tool()(stray)
        orchestrator.tool(name="leave")(lambda: sys.exit(2))
        result = await orchestrator.run("go")
    assert (result.status, result.tool_errors) == ("completed", 2)
    assert "SystemExit(2)" in result.text


async def test_one_runs_blocked_functions_hold_up_no_other_run(world, model):
    entered, release = [], threading.Event()
    model.on("wide", Step(calls=[("block", {})] * 70))
    model.on("small", call("quick"), echo)
    async with world.orchestrator() as orchestrator:
        orchestrator.tool(name="block")(lambda: entered.append(1) or release.wait())
        orchestrator.tool(name="quick")(lambda: "done")
        try:
            orchestrator.submit("wide")
            await until(lambda: len(entered) >= 40)
            assert (await orchestrator.run("small")).text == "done"
            assert len(entered) <= 64
        finally:
            release.set()


async def test_ask_may_be_plain_and_one_that_fails_is_a_no_with_a_warning(world, model):
    model.on("go", call("wipe"), echo)
    async with world.orchestrator(ask=lambda _: True) as orchestrator:
        orchestrator.tool("shop", name="wipe", destructive=True)(lambda: "wiped")
        assert (await orchestrator.run("go")).text == "wiped"
        assert (await orchestrator.run("go", toolsets=["connected", "shop"], ask=None)).text == "wiped"
        assert "nobody is there" in (await orchestrator.run("go", ask=None)).text
        result = await orchestrator.run("go", ask=lambda question: question.arguments["amount"] < 5)
    assert "did not approve" in result.text
    assert "KeyError('amount')" in result.notices[0].text
