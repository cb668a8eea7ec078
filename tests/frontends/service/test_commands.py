"""The commands with --url, and the orders that a service takes."""

import json
import signal

import anyio
import pytest

from retinue import UsageError
from support.model import call, echo, pause, say, text_of
from support.service import Service, lasting_world
from support.terminal import Terminal
from support.world import wait_for

MAP = ("map", "rows.csv", "--prompt", "Do {name}", "--out", "out.jsonl")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with lasting_world(tmp_path_factory.mktemp("service")) as world:
        world.server("db")
        world.config["mcp_servers"]["broken"] = {"command": "false"}
        world.config["agents"] = {"reader": {"description": "Reads", "prompt": "Read."}}
        (world.workspace / "rows.csv").write_text("name\na\nb\n")
        world.model.on("wait", pause(100))
        yield Service(world, "-t", "db,broken")


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--strict"], "would be degraded"), (["--agent", "raeder"], "did you mean 'reader'")]
)
def test_a_map_that_cannot_start_records_nothing(service, flags, cause):
    world, out = service.world, service.world.workspace / "out.jsonl"
    out.unlink(missing_ok=True)
    done = world.cli(*MAP, "--url", service.url, *flags)
    assert (done.returncode, cause in done.stderr, world.model.sent("Do")) == (2, True, []), done.stderr
    assert not out.exists() or not out.read_text()


async def test_a_name_that_no_run_could_have_is_not_blamed_on_the_address(service):
    async with service.client() as client:
        for name in ("", "..", "a/b"):
            with pytest.raises(UsageError, match="the journal has no run"):
                await client.find_run(name)


async def test_a_running_runs_events_can_be_had_without_waiting(service):
    run = service.submit("wait for a glance")
    wait_for(lambda: service.world.model.sent("wait for a glance"))
    with anyio.fail_after(10):
        async with service.client() as client:
            kinds = [event.type async for event in client.events(run, follow=False)]
    assert kinds[0] == "run_started" and "attempt_started" in kinds and "run_finished" not in kinds
    service.request(f"/v1/runs/{run}/cancel", b"")


def test_a_rejoined_run_asks_only_what_is_still_open(service):
    world = service.world
    world.model.on("tidy", call("mcp__db__drop"), call("mcp__db__drop"), echo)
    run = service.submit("tidy", toolsets="db")
    (first,) = wait_for(lambda: service.get("/v1/questions"))
    service.request(f"/v1/runs/{run}/questions/{first['id']}", {"accepted": False})
    wait_for(lambda: service.get("/v1/questions"))
    terminal = Terminal(world)
    try:
        terminal.start(f"retinue resume --url {service.url}")
        terminal.shows("in this run?")
        terminal.type("y")
        screen = terminal.shows("exit=")
    finally:
        terminal.close()
    assert "\ndropped\n" in screen and screen.count("in this run?") == 1


def test_rejoining_tells_why_a_run_could_not_start(service):
    run = service.submit("hi", strict=True)
    done = service.world.cli("resume", run, "--url", service.url)
    assert done.returncode == 2 and "would be degraded" in done.stderr


def test_cancelling_a_task_that_does_not_exist_is_no_success(service):
    run = service.submit(tasks=["wait one", "wait two"])
    assert [service.request(f"/v1/runs/{run}/cancel", {"task_id": task})[0] for task in "3112"] == [404, 204, 204, 204]
    assert [result["status"] for result in service.results(run)] == ["cancelled"] * 2


@pytest.mark.parametrize("verb", ["steer", "cancel", "delegate"])
async def test_what_was_acknowledged_outlasts_a_crash(service, verb):
    model, goal = service.world.model, f"hold {verb}"
    model.on(goal, pause(100))
    if verb == "delegate":
        async with service.mcp_client() as client:
            begun = await client.call_tool("delegate_task", {"goal": goal, "background": True})
            service.process.kill()
        run = json.loads(begun.content[0].text)["run_id"]
    else:
        run = service.submit(goal)
        wait_for(lambda: model.sent(goal))
        body = {"task_id": "1"} | ({"message": "be brief"} if verb == "steer" else {})
        assert service.request(f"/v1/runs/{run}/{verb}", body)[0] == 204
    service.stop(signal.SIGKILL)
    model.on(goal, lambda request: say(" ".join(map(text_of, request.messages[1:]))))
    service.start()
    (result,) = service.results(run)
    assert result["status"] == ("cancelled" if verb == "cancel" else "completed")
    assert ("be brief" in result["text"]) == (verb == "steer")
