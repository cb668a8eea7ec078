import json
import signal
from contextlib import asynccontextmanager

import anyio
import psutil
import pytest
from aiohttp import web
from mcp import Client
from mcp_types import Implementation

from retinue.frontends.mcp import build_server
from support.mcp_client import mcp_client, use
from support.model import call, echo, pause, say
from support.world import SCRIPTS, is_alive, until, wait_for

ERAS = pytest.mark.parametrize("mode", ["legacy", "auto"])


@pytest.fixture(autouse=True)
def servers(world):
    world.server("git")
    world.server("db")


@asynccontextmanager
async def in_process(world, **arguments):
    async with world.orchestrator() as orchestrator, Client(build_server(orchestrator, arguments)) as client:
        yield client


async def refusal(client, tool, /, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


def statuses(outcome):
    return [entry["status"] for entry in outcome["results"]]


@ERAS
async def test_a_batch_runs_with_rising_progress_and_a_cancelled_call_stops_its_tasks(world, model, mode):
    model.on("job", lambda r: call("mcp__git__echo", text=r.goal), echo)
    model.on("slow", pause(100))
    seen = []

    async def note(progress, total, message):
        seen.append((progress, total, message))

    async with mcp_client(world, "-t", "git", mode=mode) as client:
        assert (client.protocol_version >= "2026") == (mode == "auto")
        assert "delegate_task" in client.instructions
        assert "$ref" not in (await client.list_tools()).model_dump_json()
        assert not world.logged("git", "start")
        tasks = [{"goal": f"job {n}"} for n in range(3)]
        result = await client.call_tool("delegate_task", {"tasks": tasks}, progress_callback=note)
        assert [entry["summary"] for entry in result.structured_content["results"]] == ["job 0", "job 1", "job 2"]
        await until(lambda: seen and seen[-1][:2] == (3, 3))
        assert [step[0] for step in seen] == sorted({step[0] for step in seen})
        assert any("mcp__git__echo" in step[2] for step in seen)

        async with anyio.create_task_group() as group:
            group.start_soon(client.call_tool, "delegate_task", {"goal": "slow"})
            await until(lambda: model.in_flight)
            group.cancel()
        await until(lambda: not model.in_flight)
        assert statuses(await use(client, "delegate_task", goal="job again")) == ["completed"]
    (start,) = world.logged("git", "start")
    assert not world.logged("db", "start")
    await until(lambda: not is_alive(start["pid"]))


async def test_a_caller_can_narrow_the_selection_but_not_widen_it(world, model):
    model.on("job", "fine")
    async with in_process(world) as client:
        assert set((await use(client, "list_toolsets"))["toolsets"]) == {"mcp-git", "mcp-db"}
        tasks = [{"goal": "job a"}, {"goal": "job b", "toolsets": ["db"]}, {"goal": "job c", "toolsets": ["file"]}]
        a, b, c = (await use(client, "delegate_task", tasks=tasks, toolsets=["git"], agent=""))["results"]
        assert (a["toolsets"], b["toolsets"], c["status"]) == (["mcp-git"], ["mcp-db"], "failed")
        assert "It may ask for: mcp-db, mcp-git" in c["error"]
        assert "yolo" in await refusal(client, "delegate_task", goal="job d", yolo=True)
    assert len(model.requests) == 2


async def test_background_tasks_are_steered_cancelled_and_collected_even_after_a_restart(world, model):
    gate = world.folder / "gate"
    model.on("quick", "done")
    model.on("slow", pause(100))
    model.on("held", call("mcp__git__effect", name="x", gate=str(gate)))
    model.on("turn left", "turned")
    async with in_process(world) as client:
        tasks = [{"goal": goal} for goal in ("quick", "slow", "held")]
        run_id = (await use(client, "delegate_task", tasks=tasks, background=True))["run_id"]
        await until(lambda: world.logged("git", "effect"))
        assert statuses(await use(client, "wait_for_tasks", run_id=run_id, timeout=0))[1:] == ["running"] * 2
        assert "no task 9" in await refusal(client, "cancel_tasks", run_id=run_id, task_id="9")
        await use(client, "steer_task", run_id=run_id, task_id="3", message="turn left")
        await use(client, "cancel_tasks", run_id=run_id, task_id="2")
        gate.touch()
        outcome = await use(client, "wait_for_tasks", run_id=run_id)
        assert statuses(outcome) == ["completed", "cancelled", "completed"]
        assert outcome["results"][2]["summary"] == "turned"
        left = (await use(client, "delegate_task", goal="slow", background=True))["run_id"]
        stopped = (await use(client, "delegate_task", goal="slow", background=True))["run_id"]
        assert statuses(await use(client, "cancel_tasks", run_id=stopped)) == ["cancelled"]
    async with in_process(world) as client:
        assert await use(client, "wait_for_tasks", run_id=run_id) == outcome
        assert statuses(await use(client, "wait_for_tasks", run_id=left)) == ["interrupted"]


async def test_long_summaries_are_cut_and_can_be_read_whole(world, model):
    text = "".join(f"{n} " for n in range(20_000)).strip()
    model.on("long", say(text))
    model.on("short", "brief")
    async with in_process(world, toolsets=[]) as client:
        outcome = await use(client, "delegate_task", tasks=[{"goal": "long"}, {"goal": "short"}, {"goal": "long"}])
        assert len(json.dumps(outcome)) < 42_000
        assert outcome["results"][1]["summary"] == "brief"
        page = outcome["results"][0]
        whole = page["summary"]
        while "next_offset" in page:
            page = await use(client, "read_summary", run_id=outcome["run_id"], task_id=1, offset=page["next_offset"])
            whole += page["text"]
    assert whole == text


async def test_failures_bad_arguments_and_refused_approvals_say_why(world, model):
    model.on("denied", lambda _: web.Response(status=401, text="bad key"))
    model.on("risky", call("mcp__db__drop"), echo)
    async with in_process(world, toolsets=["mcp-*", "fiel"]) as client:
        assert "401" in await refusal(client, "delegate_task", goal="denied")
        assert "give `tasks`" in await refusal(client, "delegate_task")
        assert "the goal is empty" in await refusal(client, "delegate_task", tasks=[{"goal": " "}])
        assert "at most 1000" in await refusal(client, "delegate_task", tasks=[{"goal": "x"}] * 1001)
        assert "delegate_task" in await refusal(client, "delegate")
        outcome = await use(client, "delegate_task", goal="risky")
    assert outcome["degraded"]
    assert "did you mean 'file'" in outcome["warnings"][0]
    assert "approvals.allow" in outcome["warnings"][1]
    assert not world.logged("db", "effect")


async def test_a_caller_reads_no_run_but_those_it_has_the_whole_id_of(world, model):
    model.on("job", "private")
    async with world.orchestrator() as orchestrator, Client(build_server(orchestrator, {"toolsets": []})) as client:
        other = (await orchestrator.run("job", toolsets=[])).run_id
        own = (await use(client, "delegate_task", goal="job"))["run_id"]
        for run_id in (other, own[-8:], ""):
            assert "no such run" in await refusal(client, "wait_for_tasks", run_id=run_id)
            assert "no such run" in await refusal(client, "read_summary", run_id=run_id, task_id="1")


async def test_a_retinue_that_lists_itself_goes_one_level_down_and_no_further(world, model):
    own = {"command": str(SCRIPTS / "retinue"), "args": ["mcp", "serve"], "env": world.environment}
    world.config["mcp_servers"]["self"] = own
    model.on("job", "fine")
    async with mcp_client(world) as client:
        outcome = await use(client, "delegate_task", goal="job")
        family = [process.cmdline() for process in psutil.Process().children(recursive=True) if is_alive(process.pid)]
        assert sum(words[-2:] == ["mcp", "serve"] for words in family) == 2
    assert outcome["results"][0]["toolsets"] == ["mcp-db", "mcp-git"]
    assert "degraded" not in outcome


async def test_anything_that_a_retinue_started_is_offered_nothing(world):
    world.environment["RETINUE_OWNER"] = "outer.1"
    async with mcp_client(world) as client:
        assert not (await client.list_tools()).tools
        assert "recurse" in await refusal(client, "delegate_task", goal="job")


@ERAS
async def test_a_retinue_that_connects_by_another_way_is_offered_nothing(world, mode):
    name = Implementation(name="retinue", version="1")
    async with (
        world.orchestrator() as retinue,
        Client(build_server(retinue, {}), client_info=name, mode=mode) as client,
    ):
        assert not (await client.list_tools()).tools


def test_a_signal_ends_it_while_its_input_is_still_open(world):
    process = world.start("mcp", "serve")
    print(
        "not json", json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}), sep="\n", file=process.stdin, flush=True
    )
    wait_for(lambda: json.loads(process.stdout.readline()).get("id") == 1)
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 128 + signal.SIGTERM


async def test_a_poll_reports_what_is_new_and_not_the_runs_whole_past(world, model):
    model.on("job", call("mcp__git__echo", text="x"), pause(100))
    seen = []

    async def note(progress, total, message):
        seen.append(message)

    async with in_process(world) as client:
        run_id = (await use(client, "delegate_task", tasks=[{"goal": "job"}] * 3, background=True))["run_id"]
        await until(lambda: len(model.requests) == 6)
        polled = await client.call_tool("wait_for_tasks", {"run_id": run_id, "timeout": 0.2}, progress_callback=note)
    assert (statuses(polled.structured_content), seen) == (["running"] * 3, [])
