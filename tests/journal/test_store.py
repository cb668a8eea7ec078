import json
import resource
import sqlite3
import stat

import anyio
import pytest

from retinue import JournalError
from support.model import call, delegate, echo, pause
from support.world import until


async def test_a_call_is_journalled_before_it_happens(world, model):
    model.on("go", call("look"), echo)
    async with world.orchestrator() as orchestrator:

        @orchestrator.tool()
        def look() -> list[str]:
            with sqlite3.connect(world.home / "journal.db") as other:
                return [row[0] for row in other.execute("SELECT type FROM events ORDER BY seq")]

        result = await orchestrator.run("go")
    assert json.loads(result.text)[-2:] == ["turn_finished", "call_started"]


async def test_the_stream_and_the_journal_are_the_same_and_give_the_result_back(world, model):
    model.on("lead", delegate("job \x00 é 🙂"), "done")
    model.on("job", lambda r: r.goal)
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit("lead")
        live = [event async for event in handle.events()]
    async with world.orchestrator() as orchestrator:
        assert [event async for event in orchestrator.events(handle.id)] == live
        assert await orchestrator.results(handle.id) == [await handle]
    assert [event.seq for event in live] == list(range(1, len(live) + 1))


async def test_it_is_private_has_a_format_and_holds_no_secret(world, model, monkeypatch):
    monkeypatch.setenv("GIT_TOKEN", "token-of-the-server")
    world.config["model"]["api_key"] = "key-of-the-model"
    world.server("git", env={"ANY_NAME": "${GIT_TOKEN}"})
    model.on("go", call("mcp__git__environment"), echo)
    async with world.orchestrator() as orchestrator:
        result = await orchestrator.run("go")
        files = [path for path in world.home.rglob("*") if path.is_file()]
        assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert json.loads(result.text)["ANY_NAME"] == "[redacted]"
    assert stat.S_IMODE(world.home.stat().st_mode) == 0o700
    assert not [path for path in world.home.rglob("*") if path.is_file() and b"-of-the-" in path.read_bytes()]
    assert sqlite3.connect(world.home / "journal.db").execute("PRAGMA user_version").fetchone() == (1,)


def test_several_processes_share_one_journal_from_its_first_moment(world, model):
    model.on("lead", delegate(*["job"] * 10), "done")
    model.on("job", "fine")
    processes = [world.start("-z", "lead")]
    world.config = None
    processes += [world.start("-z", "lead") for _ in range(3)]
    assert [process.communicate()[0] for process in processes] == ["done\n"] * 4
    counts = sqlite3.connect(world.home / "journal.db").execute("SELECT count(*) FROM events GROUP BY run").fetchall()
    assert len(counts) == 4
    assert len(set(counts)) == 1


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(b"not a database " * 100), "it is damaged; move it aside"),
        (lambda path: sqlite3.connect(path).execute("PRAGMA user_version = 99"), "has format 99"),
        (lambda path: path.mkdir(), "make its folder writable"),
    ],
)
async def test_a_journal_that_cant_be_used_stops_everything_clearly(world, model, spoil, message):
    world.home.mkdir()
    spoil(world.home / "journal.db")
    with pytest.raises(JournalError, match=message):
        await world.run("go")
    assert not model.requests


def test_a_full_disk_is_an_error_and_no_call_goes_unjournalled(world, model):
    world.server("db")
    model.on("go", lambda r: call("mcp__db__effect", name=f"{r.step} " + "x" * 50_000) if r.step < 30 else "done")
    limit = 600_000
    done = world.cli(
        "-z", "go", "-t", "db", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert "can't use the journal" in done.stderr
    started = sqlite3.connect(world.home / "journal.db").execute(
        "SELECT count(*) FROM events WHERE type = 'call_started'"
    )
    assert 0 < len(world.logged("db", "effect")) <= started.fetchone()[0]


async def test_a_follower_that_does_not_read_stalls_nobody_and_misses_nothing(world, model):
    model.on("job", "fine")
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit_all(["job"] * 600)
        follower = handle.events()
        first = await anext(follower)
        await handle
        rest = [event.seq async for event in follower]
    assert len(rest) > 2500
    assert [first.seq, *rest] == list(range(1, len(rest) + 2))


async def test_pruning_spares_what_runs_and_what_a_newer_turn_builds_on(world, model):
    model.on("quick", "done")
    model.on("slow", pause(300))
    async with world.orchestrator() as orchestrator, orchestrator.conversation() as chat:
        old, opening = await orchestrator.run("quick"), await chat.run("quick")
        going = chat.submit("slow")
        await until(lambda: model.sent("slow"))
        assert await orchestrator.prune(1) == []
        await anyio.sleep(0.01)
        assert [run.id for run in await orchestrator.prune(0)] == [old.run_id]
        assert [run.id for run in await orchestrator.runs()] == [going.id, opening.run_id]
        assert await orchestrator.results(old.run_id) == []
