import signal
import socket

import anyio
import anyio.to_thread
import pytest

from retinue import RetinueError, Task, UsageError
from retinue.frontends.service import remote_batch
from retinue.frontends.service.client import RemoteOrchestrator
from support.model import call, delegate, echo, pause, say
from support.service import TOKEN, Service, lasting_world
from support.world import until


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with lasting_world(tmp_path_factory.mktemp("service")) as world:
        world.server("db")
        yield Service(world)


@pytest.fixture
def service(shared):
    yield shared
    for run in shared.get("/v1/runs?unfinished=true"):
        shared.request(f"/v1/runs/{run['id']}/cancel", b"")
    shared.request("/v1/prune", {"days": 0})
    shared.world.model.requests.clear()
    (shared.world.folder / "db.log").write_text("")


@pytest.fixture
def world(service):
    return service.world


@pytest.fixture
def model(world):
    return world.model


async def goals(*texts):
    for text in texts:
        yield Task(goal=text)


async def test_a_run_and_its_history_look_as_they_do_locally(service, model):
    model.on("lead", delegate("job"), "all\u2028done\n\ndata: x")
    model.on("job", call("mcp__db__echo", text="x" * 40_000), "fine")
    async with service.client() as client:
        handle = client.submit("lead", label="mine: 1")
        events = [event async for event in handle.events(text=True)]
        result = await handle
        assert (result.text, result.children[0].text, handle.done) == ("all\u2028done\n\ndata: x", "fine", True)
        kept = [event for event in events if event.seq]
        assert [event.seq for event in kept] == list(range(1, len(kept) + 1))
        assert [event async for event in client.events(handle.id, after=3)] == kept[3:]
        assert await client.results(handle.id) == [result]
        assert (await client.find_run(handle.id[-6:])).label == "mine: 1"
        assert [run.id for run in await client.runs(label="mine: 1")] == [handle.id]
        assert await client.runs(label="mine") == await client.runs(unfinished=True) == []
        assert [run.id for run in await client.prune(0)] == [handle.id]
        with pytest.raises(UsageError, match="has no run"):
            await client.find_run(handle.id)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
async def test_a_batch_rides_out_a_restart_and_repeats_no_effect(service, world, model, how):
    def finish(request):
        return pause(60) if is_held and request.goal[-1] in "345" else say(request.goal)

    is_held, delivered = True, []
    model.on("job", lambda request: call("mcp__db__effect", name=request.goal), finish)

    async def deliver(index, result):
        delivered.append((index, result.text))

    async with service.client() as client:
        handle = client.submit_each(goals(*[f"job {n}" for n in range(6)]), deliver)
        seen = []
        async with anyio.create_task_group() as group:

            async def follow():
                seen.extend([event.seq async for event in handle.events()])

            group.start_soon(follow)
            await until(lambda: len(delivered) == 3 and len(model.requests) == 12)
            await client.runs()  # commits the journal
            is_held = False
            await anyio.to_thread.run_sync(service.restart, how)
            await handle
    assert sorted(delivered) == [(n, f"job {n}") for n in range(6)]
    assert len(world.logged("db", "effect")) == 6
    assert seen == list(range(1, len(seen) + 1))


async def test_a_long_stream_goes_in_batches_and_keeps_its_indices(service, model, monkeypatch):
    monkeypatch.setattr(remote_batch, "MAX_BATCH", 2)
    model.on("job", lambda request: say(request.goal))
    delivered = {}

    async def deliver(index, result):
        delivered[index] = result.text

    async with service.client() as client:
        await client.submit_each(goals(*[f"job {n}" for n in range(5)]), deliver)
        await client.submit_each(goals(), deliver)
        assert len(await client.runs()) == 3
    assert delivered == {n: f"job {n}" for n in range(5)}


async def test_questions_reach_the_client_again_after_a_restart_and_nobody_means_no(service, world, model):
    model.on("tidy", call("mcp__db__drop"), echo)
    asked = []

    async def ask(question):
        asked.append(question.tool)
        return len(asked) > 1 or await anyio.sleep_forever()

    async with service.client() as client:
        assert "nobody is there" in (await client.submit("tidy")).text
        handle = client.submit("tidy", ask=ask)
        await until(lambda: asked)
        assert not world.logged("db", "effect")
        await anyio.to_thread.run_sync(service.restart)
        assert (await handle).text == "dropped"
    assert asked == ["mcp__db__drop"] * 2


async def test_orders_given_before_the_run_is_accepted_or_while_leaving_arrive(service, model):
    model.on("wait", pause(60))
    async with service.client() as client:
        handle = client.submit("wait")
        handle.cancel()
        assert (await handle).status == "cancelled"
        left, cancelled = client.submit("wait"), client.submit("wait")
        batch = client.submit_each(goals("wait"), lambda *_: anyio.sleep(0))
        await until(lambda: left.id and cancelled.id and batch.id)
        cancelled.cancel()
    assert [service.results(run.id)[0]["status"] for run in (cancelled, batch)] == ["cancelled"] * 2
    assert service.get(f"/v1/runs/{left.id}")["status"] == "running"


async def test_refusals_name_their_cause(service, model):
    async with service.client() as client:
        with pytest.raises(UsageError, match="can't set model, yolo"):
            client.submit("hi", model="other", yolo=True)
        with pytest.raises(UsageError, match=r"^the goal is empty"):
            client.submit(" ")
        with pytest.raises(UsageError, match="unknown toolset 'bd'"):
            await client.submit("hi", toolsets="bd")
        with pytest.raises(UsageError, match="strict"):
            await client.submit("hi", toolsets="db,terminal", strict=True)
        with pytest.raises(UsageError, match=r"serve\.max_request_bytes"):
            await client.submit(Task(goal="é" * 6_000_000, context="é" * 6_000_000))
    with pytest.raises(UsageError, match="refuses the token"):
        async with RemoteOrchestrator(service.url, "not-the-token"):
            pass
    with pytest.raises(RetinueError, match="check the URL"):
        async with RemoteOrchestrator(model.url, TOKEN):
            pass
    assert not model.requests


async def test_an_address_where_nothing_listens_is_told_at_once():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(RetinueError, match="check that `retinue serve` runs there"):
            async with RemoteOrchestrator(f"http://127.0.0.1:{unused.getsockname()[1]}", TOKEN):
                pass


@pytest.mark.parametrize("url", ["localhost:7410", "http://", "http://a:b", "http://me:secret@127.0.0.1", "ftp://a"])
def test_a_malformed_address_is_refused_without_being_shown(url):
    with pytest.raises(UsageError, match="looks like") as refusal:
        RemoteOrchestrator(url, TOKEN)
    assert "secret" not in str(refusal.value)
