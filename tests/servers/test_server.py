"""Sharing, as whole runs see it."""

import asyncio

import anyio

from support.host import awkward
from support.model import call, echo
from support.world import is_alive, until


async def test_five_runs_of_twenty_tasks_use_one_process_of_each_selected_server(world, model):
    for name in "abcd":
        awkward(world, name)
    model.on("job", sum((call(f"mcp__{n}__echo", text=n) for n in "bc"), call("mcp__a__echo", text="a")), echo)
    async with world.orchestrator(workers=1) as orchestrator:
        for _ in range(5):
            results = await orchestrator.map(["job"] * 20, toolsets=list("abc"))
            assert [result.text for result in results] == ["a\nb\nc"] * 20
    starts = [world.logged(name, "start") for name in "abcd"]
    assert list(map(len, starts)) == [1, 1, 1, 0]
    assert not any(is_alive(entry["pid"]) for entries in starts for entry in entries)


async def test_the_run_that_started_a_server_can_end_while_another_is_using_it(world, model):
    awkward(world)
    model.on("first", call("mcp__it__hang"))
    model.on("second", call("mcp__it__ask", method="roots/list", gate=str(gate := world.folder / "gate")), echo)
    async with world.orchestrator(workers=1) as orchestrator:
        first = orchestrator.submit("first", toolsets=["it"])
        await until(lambda: world.logged("it", "tools/call"))
        second = orchestrator.submit("second", toolsets=["it"])
        await until(lambda: len(world.logged("it", "tools/call")) == 2)
        first.cancel()
        assert (await first).status == "cancelled"
        gate.touch()
        assert world.workspace.as_uri() in (await second).text
    assert len(world.logged("it", "start")) == 1


async def test_siblings_keep_their_own_state_on_a_per_task_server_whose_instances_end_with_them(world, model):
    awkward(world, sharing="per_task")
    both_have_moved = asyncio.Barrier(2)

    async def read(_):
        with anyio.fail_after(60):
            await both_have_moved.wait()
        return call("mcp__it__read")

    model.on("job", lambda request: call("mcp__it__goto", place=request.goal), read, echo)
    async with world.orchestrator(workers=1) as orchestrator:
        assert [result.text for result in await orchestrator.map(["job a", "job b"], toolsets=["it"])] == [
            "job a",
            "job b",
        ]
        await until(lambda: not any(is_alive(entry["pid"]) for entry in world.logged("it", "start")))
