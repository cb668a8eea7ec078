import json
import re
import signal
import sqlite3
from contextlib import closing

import psutil
import pytest
from aiohttp import web

from retinue import UsageError
from support.model import call, delegate, echo, pause, say
from support.streams import chunk
from support.world import is_alive, until, wait_for, workers_of


def once_then(first, afterwards):
    steps = iter([first])
    return lambda request: next(steps, afterwards)


@pytest.fixture(autouse=True)
def server(world):
    world.server("db")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_task_goes_on_from_its_last_step_when_its_worker_dies_or_freezes(world, model, number):
    world.config["workers"] = {"timeout_seconds": 4}
    model.on("go", call("mcp__db__effect", name="first"), once_then(pause(300), echo))
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit("go", toolsets=["db"])
        await until(lambda: len(model.requests) == 2)
        (worker,) = workers_of()
        worker.send_signal(number)
        attempts = [event.attempt async for event in handle.events() if event.type == "turn_finished"]
        assert not is_alive(worker.pid)
    assert (await handle).text == "did first"
    assert attempts == [1, 2]
    assert [request.step for request in model.requests] == [0, 1, 1]
    assert len(world.logged("db", "effect")) == 1


async def test_a_call_in_the_orchestrator_goes_on_and_answers_the_next_attempt(world, model):
    gate = world.folder / "gate"
    model.on("lead", delegate("job"), echo)
    model.on("job", call("mcp__db__effect", name="slow", gate=str(gate)), echo)
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit("lead", toolsets=["db", "delegation"])
        await until(lambda: world.logged("db", "effect"))
        workers_of()[0].kill()
        async for event in handle.events():
            if event.type == "attempt_started" and (event.task_id, event.attempt) == ("1.1", 2):
                gate.touch()
    assert json.loads((await handle).text)["results"][0]["summary"] == "did slow"
    assert (len(model.requests), len(world.logged("db", "effect"))) == (4, 1)


async def test_a_command_in_a_dead_worker_is_of_unknown_outcome_and_dies_with_it(world, model):
    model.on("go", call("terminal", command="echo $$ >> pids; exec sleep 300", outside_sandbox=True), echo)
    pids = world.workspace / "pids"
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit("go", toolsets=["terminal"], yolo=True)
        await until(lambda: pids.exists() and pids.read_text())
        workers_of()[0].kill()
        assert "outcome is unknown" in (await handle).text
        await until(lambda: not is_alive(int(pids.read_text())))


async def test_a_task_that_keeps_killing_workers_fails_alone(world, model):
    def kill(_):
        for worker in workers_of():
            worker.kill()
        return pause(300)

    model.on("poison", kill)
    model.on("job", pause(0.3) + say("fine"))
    async with world.orchestrator(workers=1) as orchestrator:
        results = await orchestrator.map(["job", "poison", "job", "job"], toolsets=[])
    assert [result.status for result in results] == ["completed", "failed", "completed", "completed"]
    assert "keeps killing its worker" in results[1].error


async def test_workers_that_cant_start_fail_the_run_with_their_last_words(world, monkeypatch):
    (world.folder / "aiohttp.py").write_text("raise ImportError('a broken install')")
    monkeypatch.setenv("PYTHONPATH", str(world.folder))
    result = await world.run("go", toolsets=[])
    assert result.status == "failed"
    assert "no worker could be started" in result.error
    assert "a broken install" in result.error


def interrupt_a_tree(world, model, number):
    world.server("git")
    model.on("lead", delegate("quick", "slow"), echo)
    model.on("quick", call("mcp__db__effect", name="quick"), echo)
    cut_off = call("mcp__db__effect", name="slow", wait=300)
    model.on("slow", call("mcp__git__echo", text="read"), cut_off, lambda r: say(f"{sorted(r.tools)} {r.last_results}"))
    process = world.start("-z", "lead", "-t", "delegation,mcp-*")
    wait_for(lambda: len(world.logged("db", "effect")) == 2 and len(model.sent("quick")) == 2)
    journal = world.home / "journal.db"
    wait_for(lambda: sqlite3.connect(journal).execute("SELECT 1 FROM events WHERE type = 'task_finished'").fetchall())
    family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    process.send_signal(number)
    _, err = process.communicate()
    wait_for(lambda: not any(map(is_alive, family)))
    return err


def test_resume_carries_on_the_whole_tree_after_kill_9_and_repeats_nothing(world, model):
    interrupt_a_tree(world, model, signal.SIGKILL)
    done = world.cli("resume", cwd=world.folder)
    quick, slow = json.loads(done.stdout)["results"]
    assert done.returncode == 0
    assert quick["summary"] == "did quick"
    assert "outcome is unknown" in slow["summary"]
    assert sorted(entry["name"] for entry in world.logged("db", "effect")) == ["quick", "slow"]
    assert len({(request.goal, request.step) for request in model.requests}) == len(model.requests) == 7
    assert str(world.workspace) in model.requests[-1].messages[0]["content"]
    assert "no interrupted run" in world.cli("resume").stderr


def test_ctrl_c_says_how_to_resume_and_a_grant_comes_back_no_wider(world, model):
    world.config["delegation"] = {"blocked_tools": ["drop"]}
    run_id = re.search(r"retinue resume (\S+)", interrupt_a_tree(world, model, signal.SIGINT))[1]
    world.config["delegation"] = {"blocked_tools": ["spawn"]}
    world.server("added")
    summary = json.loads(world.cli("resume", run_id).stdout)["results"][1]["summary"]
    assert "mcp__db__echo" in summary
    assert not [word for word in ("drop", "spawn", "added") if word in summary]
    assert not world.logged("added", "start")


async def test_two_processes_cant_own_one_run(world, model):
    model.on("go", pause(300))
    world.start("-z", "go", "-t", "db")
    await until(lambda: model.requests)
    async with world.orchestrator() as orchestrator:
        while not (runs := await orchestrator.runs()):
            pass
        assert runs[0].status == "running"
        with pytest.raises(UsageError, match="still going on in another process"):
            await orchestrator.resume(runs[0].id)


async def test_a_resumed_parent_hears_of_each_background_child_once(world, model):
    model.on("lead", delegate("quick", "slow", background=True), call("delegate_task", action="wait_any"), "waiting")
    model.on("quick", "the quick result")
    model.on("slow", once_then(pause(300), "the slow result"))
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit("lead", toolsets=["delegation"])
        async for event in handle.events():
            if event.type == "turn_finished" and event.reply.text == "waiting":
                break
    async with world.orchestrator() as orchestrator:
        (result,) = await (await orchestrator.resume())
    heard = json.dumps(model.sent("lead")[-1].messages)
    assert (result.status, heard.count("the quick result"), heard.count("the slow result")) == ("completed", 1, 1)
    assert len(model.sent("quick")) == 1


async def test_steering_and_cancelling_hold_after_a_resume(world, model):
    model.on("job", once_then(pause(300), "unsteered"))
    model.on("hurry", lambda r: f"steered {len(r.messages) - 2} times")
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit_all(["job"] * 6, concurrency=1, toolsets=[])
        await until(lambda: model.requests)
        handle.steer("hurry", "1")
        handle.steer("hurry", "5")
        handle.cancel("6")
    async with world.orchestrator() as orchestrator:
        *results, withdrawn = await (await orchestrator.resume())
    assert [result.text for result in results] == ["steered 1 times", *["unsteered"] * 3, "steered 1 times"]
    assert withdrawn.status == "cancelled"


async def test_a_run_that_died_while_it_was_being_cancelled_does_no_more_work(world, model):
    model.on("job", pause(300))
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit_all(["job"] * 6, concurrency=1, toolsets=[])
        await until(lambda: model.requests)
        handle.cancel()
    with closing(sqlite3.connect(world.home / "journal.db")) as journal, journal:
        journal.execute("DELETE FROM events WHERE seq > (SELECT seq FROM events WHERE type = 'cancel_asked')")
    async with world.orchestrator() as orchestrator:
        assert [result.status for result in await (await orchestrator.resume())] == ["cancelled"] * 6
    assert len(model.requests) == 1


async def test_an_answer_in_pieces_is_whole_after_a_resume(world, model):
    def cut_off(text):
        body = f"data: {json.dumps(chunk('length', content=text))}\n\ndata: [DONE]\n\n"
        return lambda _: web.Response(text=body, content_type="text/event-stream")

    model.on("go", cut_off("one "), cut_off("two "), once_then(pause(300), "three"))
    async with world.orchestrator() as orchestrator:
        orchestrator.submit("go", toolsets=[])
        await until(lambda: len(model.requests) == 3)
    async with world.orchestrator() as orchestrator:
        assert (await (await orchestrator.resume()))[0].text == "one two three"


async def test_a_resume_that_cant_start_loses_nothing_and_a_degraded_run_stays_so(world, model):
    world.server("git", required=True)
    servers = world.config["mcp_servers"]
    git, db = servers["git"], servers["db"]
    servers["db"] = {"command": "no-such-program"}
    model.on("go", once_then(pause(300), "done"))
    async with world.orchestrator() as orchestrator:
        orchestrator.submit("go")
        await until(lambda: model.requests)
    servers.update(db=db, git={"command": "no-such-program", "required": True})
    async with world.orchestrator() as orchestrator:
        with pytest.raises(UsageError, match="can still be resumed"):
            await (await orchestrator.resume())
    servers["git"] = git
    async with world.orchestrator() as orchestrator:
        (result,) = await (await orchestrator.resume())
    assert (result.text, result.degraded) == ("done", True)
    assert ["'db' did not connect" in notice.text for notice in result.notices] == [True]


async def test_a_run_that_is_resumed_without_its_functions_is_degraded(world, model):
    model.on("go", "done")
    async with world.orchestrator() as orchestrator:
        orchestrator.tool("shop", name="total")(lambda: 1)
        orchestrator.submit("go", toolsets=["connected", "no_mcp"])
    async with world.orchestrator() as orchestrator:
        (result,) = await (await orchestrator.resume())
    assert result.degraded
    assert "the functions of 'shop'" in result.notices[0].text
