import stat

import anyio
import pytest

from retinue import Launcher
from support.hand_worker import HandWorker
from support.model import call, delegate, echo
from support.world import until

SECRET = "a join secret for this test only"


@pytest.fixture
async def lone(world):
    """An orchestrator with no worker of its own, and the address to join it at."""
    world.server("db")
    world.config["workers"] = {"timeout_seconds": 60}
    async with world.orchestrator(workers=0) as orchestrator:
        yield orchestrator, orchestrator.admit_workers("tcp://127.0.0.1:0", SECRET)


async def test_a_worker_has_to_prove_that_it_belongs_on_ipc_too(world):
    with Launcher() as launcher:
        assert stat.S_IMODE(launcher.folder.stat().st_mode) == 0o700
        async with world.orchestrator(launcher=launcher) as orchestrator:
            with HandWorker(launcher.address, "not the secret") as stranger:
                stranger.greet()
                assert "secret is wrong" in (await stranger.hear("refusal", "welcome"))["reason"]
                stranger.send("turn_wanted", task="any", attempt=1)
                assert "has not joined" in (await stranger.hear("refusal"))["reason"]
            assert not orchestrator.status().workers


async def test_another_protocol_version_is_told_so(lone):
    with HandWorker(lone[1], SECRET) as worker:
        worker.greet(version=99, something_new=True)
        refusal = await worker.hear("refusal", "welcome")
    assert "speaks protocol 99" in refusal["reason"]
    assert refusal["is_final"]


async def test_a_call_outside_the_grant_is_refused_although_the_worker_sends_it(world, lone):
    orchestrator, address = lone
    handle = orchestrator.submit("go", toolsets=["db"], block=["drop"])
    with HandWorker(address, SECRET) as worker:
        worker.greet()
        start = await worker.hear("start")
        attempt = {"task": start["task"], "attempt": start["attempt"]}
        for name in ("mcp__db__drop", "terminal", "mcp__db__echo"):
            worker.send("call_wanted", call={"id": name, "name": name, "arguments": "{}"}, **attempt)
            answer = await worker.hear("call_answered", "run_tool")
            assert answer["result"]["is_error"] == (name != "mcp__db__echo")
        await worker.take_turn(start, text="by hand")
        assert (await handle).text == "by hand"
    assert [entry["params"]["name"] for entry in world.logged("db", "tools/call")] == ["echo"]


async def test_schemas_cross_the_bus_once_for_each_worker(lone):
    orchestrator, address = lone
    orchestrator.submit_all(["job"] * 3, toolsets=["db"])
    with HandWorker(address, SECRET) as worker:
        worker.greet()
        for start in [await worker.hear("start") for _ in range(3)]:
            worker.send("turn_wanted", task=start["task"], attempt=start["attempt"])
        listed, *granted = [await worker.hear("tool_list", "turn_granted") for _ in range(4)]
    assert "mcp__db__echo" in [tool["name"] for tool in listed["tools"]]
    assert [message["tools"] for message in granted] == [listed["digest"]] * 3


@pytest.mark.parametrize(
    "frame", [b"\xc1 not msgpack", b"\x81\xa4type\xa5pulse", b"x" * (64 * 2**20 + 1)], ids=range(3)
)
async def test_a_bad_frame_costs_only_its_sender_whose_attempt_no_longer_counts(world, lone, frame):
    orchestrator, address = lone
    handle = orchestrator.submit("go", toolsets=["db"])
    with HandWorker(address, SECRET) as faulty, HandWorker(address, SECRET) as sound:
        faulty.socket.reconnect_ivl = -1
        faulty.greet(name="faulty")
        first = await faulty.hear("start")
        sound.greet(name="sound")
        faulty.socket.send(frame)
        if len(frame) > 2**20:  # ZeroMQ itself hangs up on it
            await until(lambda: len(orchestrator.status().workers) == 2)
            await anyio.sleep(0.5)
            faulty.socket.close()
        second = await sound.hear("start")
        assert (second["task"], second["attempt"]) == (first["task"], 2)
        late = {"call": {"id": "c", "name": "mcp__db__effect", "arguments": '{"name": "late"}'}, "task": first["task"]}
        sound.send("call_wanted", attempt=1, **late)
        await sound.take_turn(second, text="second")
        assert (await handle).text == "second"
    assert not world.logged("db", "effect")


async def test_a_fixed_number_of_workers_share_the_tasks(world, model):
    world.server("git")
    model.on("lead", delegate(*["job"] * 6), "done")
    model.on("job", call("mcp__git__meet", count=6), echo)
    async with world.orchestrator(workers=3) as orchestrator:
        await orchestrator.probe_workers()
        await until(lambda: len(orchestrator.status().workers) == 3)
        handle = orchestrator.submit("lead", toolsets=["delegation", "git"])
        used = {event.worker async for event in handle.events() if event.type == "attempt_started"}
    assert len(used) == 3
    assert len(world.logged("git", "start")) == 1
