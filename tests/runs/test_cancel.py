import threading

import anyio

from retinue import Image
from support.model import call, delegate, echo, pause
from support.world import is_alive, until


async def test_cancel_reaches_a_queue_a_stream_an_mcp_call_a_command_and_grandchildren(world, model):
    world.server("db")
    world.config["delegation"] = {"max_concurrent_children": 3, "max_spawn_depth": 2}
    model.on("lead", delegate("middle"))
    model.on("middle", delegate("streams", "calls", "commands", "queued"))
    model.on("streams", pause(300))
    model.on("calls", call("mcp__db__effect", name="slow", wait=300))
    model.on("commands", call("terminal", command="sleep 300 & echo $! > pid; wait", outside_sandbox=True))
    model.on("again", call("mcp__db__echo", text="still up"), echo)
    pid = world.workspace / "pid"
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit("lead", toolsets=["delegation", "db", "terminal"], yolo=True)
        await until(lambda: model.sent("streams") and world.logged("db", "effect") and pid.exists() and pid.read_text())
        handle.cancel()
        result = await handle
        assert not is_alive(int(pid.read_text()))
        await until(lambda: world.logged("db", "notifications/cancelled") and not model.in_flight)
        assert (await orchestrator.run("again", toolsets=["db"])).text == "still up"
        assert orchestrator.status().tasks_running == orchestrator.status().tasks_queued == 0
    (middle,) = result.children
    assert [task.status for task in (result, middle, *middle.children)] == ["cancelled"] * 6
    assert not model.sent("queued")
    assert len(world.logged("db", "start")) == 1


async def test_cancelling_one_task_leaves_its_siblings_and_parent_alone(world, model):
    model.on("lead", delegate("slow", "quick"), "done")
    model.on("slow", pause(300))
    model.on("quick", "fine")
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit("lead")
        await until(lambda: model.sent("slow"))
        handle.cancel("1.1")
        result = await handle
    assert [task.status for task in (result, *result.children)] == ["completed", "cancelled", "completed"]


async def test_every_listed_task_of_a_cancelled_batch_gets_one_final_status(world, model):
    model.on("job", pause(300))
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit_all(["job"] * 100, concurrency=2)
        await until(lambda: len(model.requests) == 2)
        handle.cancel()
        finished = [event.task_id async for event in handle.events() if event.type == "task_finished"]
    assert sorted(finished, key=int) == [str(n) for n in range(1, 101)]
    assert {result.status for result in await handle} == {"cancelled"}
    assert len(model.requests) == 2


async def test_a_listed_task_can_be_steered_before_its_turn_has_come(world, model):
    model.on("job", "unsteered")
    model.on("hurry", "steered")
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit_all([f"job {number}" for number in range(6)], concurrency=1)
        for task_id in ("1", "6"):
            handle.steer("hurry", task_id)
        assert [result.text for result in await handle] == ["steered", *["unsteered"] * 4, "steered"]


async def test_a_caller_who_stops_waiting_cancels_the_run_and_a_blocking_function_is_abandoned(world, model):
    entered, release = threading.Event(), threading.Event()
    model.on("go", call("block"))
    async with world.orchestrator() as orchestrator:

        @orchestrator.tool()
        def block() -> None:
            entered.set()
            release.wait()

        async with anyio.create_task_group() as group:
            group.start_soon(orchestrator.run, "go")
            await until(entered.is_set)
            group.cancel()
        assert [run.status for run in await orchestrator.runs()] == ["cancelled"]
    release.set()


async def test_a_run_that_is_cancelled_just_before_closing_cant_be_resumed(world):
    async with world.orchestrator() as orchestrator:
        orchestrator.submit_all(["job"] * 100, concurrency=1).cancel()
    async with world.orchestrator() as orchestrator:
        assert [run.status for run in await orchestrator.runs()] == ["cancelled"]


async def test_children_get_their_statuses_when_a_result_too_large_for_the_bus_fails_their_parent(world, model):
    model.on("lead", delegate("slow", background=True), call("picture"))
    model.on("slow", pause(300))
    async with world.orchestrator() as orchestrator:
        orchestrator.tool(name="picture")(lambda: Image(media_type="image/png", data="A" * 2**26))
        result = await orchestrator.run("lead")
    assert "over the bus's limit" in result.error
    assert [child.status for child in result.children] == ["cancelled"]
