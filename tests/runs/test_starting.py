import json

import anyio
import pytest
from aiohttp import web
from pydantic import BaseModel, ConfigDict

from retinue import Image, RetinueError, Task, UsageError
from support.model import call, pause, say
from support.world import until


class NoSchema(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    error: OSError


async def test_a_request_that_cant_be_journalled_is_refused_and_leaves_no_run(world):
    async with world.orchestrator() as orchestrator:
        for task, label in [("\ud800", None), (Task(goal="go", output_schema=NoSchema), None), ("go", "\udcff")]:
            with pytest.raises(UsageError, match="can't be written as JSON"):
                orchestrator.submit(task, label=label)
        assert await orchestrator.runs() == []
        handle = orchestrator.submit("go")
        with pytest.raises(UsageError, match="can't be written as JSON"):
            handle.steer("\ud800")
    with pytest.raises(UsageError, match="the orchestrator is closed"):
        await anext(handle.events())


async def test_one_string_is_not_taken_for_a_list_of_characters(world, monkeypatch):
    monkeypatch.chdir(world.workspace)
    async with world.orchestrator() as orchestrator:
        started = await anext(orchestrator.submit("go", add_dirs="../").events())
        report = await orchestrator.tools("todo,clarify", block="todo_*")
    assert started.options.add_dirs == (str(world.folder.resolve()),)
    assert [tool.name for tool in report.tools] == ["clarify"]


async def test_a_stream_ends_with_every_status_when_its_source_breaks_or_idles_or_delivery_fails(world, model):
    model.on("quick", pause(0.1) + say("done"))
    model.on("slow", pause(300))
    delivered = []

    async def deliver(_, result):
        delivered.append(result.status)

    async def refuse(*_):
        raise OSError("no room")

    async def source(*goals, breaks=False):
        for goal in goals:
            yield goal
        if breaks:
            raise OSError("it broke")
        await anyio.sleep_forever()

    async with world.orchestrator() as orchestrator:
        with pytest.raises(RetinueError, match="it broke"):
            await orchestrator.submit_each(source("quick", breaks=True), deliver)
        idle = orchestrator.submit_each(source("slow"), deliver)
        await until(lambda: model.sent("slow"))
        idle.cancel()
        await idle
        refused = orchestrator.submit_each(source("quick", "slow"), refuse)
        with pytest.raises(RetinueError, match="no room"):
            await refused
        assert delivered == ["completed", "cancelled"]
        assert [result.status for result in await orchestrator.results(refused.id)] == ["completed", "failed"]
        assert [run.status for run in await orchestrator.runs()] == ["failed", "cancelled", "failed"]


async def test_a_conversation_outlives_a_rejected_prompt_and_does_not_fork(world, model):
    def prompts(request):
        if "image_url" in json.dumps(request.messages):
            return web.Response(status=400, text="that is no picture")
        return " ".join(message["content"] for message in request.messages if message["role"] == "user")

    model.on("", prompts)
    async with (
        world.orchestrator() as orchestrator,
        world.orchestrator() as other,  # it shares only the home, as another process would
        orchestrator.conversation("mine") as first,
        other.conversation("mine") as second,
    ):
        handle = first.submit("one")
        with pytest.raises(UsageError, match="last turn is still going"):
            second.submit("too soon")
        await handle
        rejected = await second.run(Task(goal="look", images=[Image(media_type="image/png", data="AAAA")]))
        await second.run("two")
        assert (rejected.status, (await first.run("three")).text) == ("failed", "one two three")


async def test_a_server_that_is_added_joins_a_run_whose_glob_reaches_it(world, model):
    world.server("late")
    entry = world.config.pop("mcp_servers")["late"]

    async def once_it_is_up(_):
        await until(lambda: [server for server in orchestrator.status().servers if server.tools])
        return call("delegate_task", action="list")

    model.on("go", once_it_is_up, "done")
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit("go")
        await until(lambda: model.requests)
        orchestrator.add_server("late", entry)
        assert "mcp-late" in (await handle).toolsets


async def test_a_listener_that_stops_listening_costs_the_next_one_no_event(world):
    heard = []
    async with world.orchestrator() as orchestrator:
        stop = orchestrator.listen(lambda _: stop())
        orchestrator.listen(heard.append)
        orchestrator.submit("go")
    assert heard[0].type == "run_started"
