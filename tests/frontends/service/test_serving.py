"""A service's start, its secrets and its end."""

import re
import signal
import socket

import pytest

from support.model import call, echo, pause, say
from support.service import Service
from support.world import is_alive, until, wait_for, workers_of


def test_the_first_start_makes_a_token_that_no_task_can_read(world, model):
    file = world.workspace / "token.txt"
    service = Service(world, "--token-file", file, "-t", "file,terminal", token=None)
    service.token = file.read_text().strip()
    assert service.url.startswith("http://127.0.0.1:") and file.stat().st_mode & 0o777 == 0o600
    model.on("peek", call("read_file", path="token.txt") + call("terminal", command="rev token.txt; env"), echo)
    (result,) = service.results(service.submit("peek", attended=False))
    assert "PATH=" in result["text"], result["text"]
    seen = result["text"] + service.banner + service.log
    assert service.token not in seen and service.token[::-1] not in seen


async def test_a_restart_resumes_the_services_own_runs_and_keeps_their_keys(world, model):
    world.server("db")
    is_held = True
    model.on("work", call("mcp__db__effect", name="x"), lambda _: pause(60) if is_held else say("done"))
    async with world.orchestrator() as orchestrator:
        somebodys = orchestrator.submit("work at a terminal")
        await until(lambda: len(model.requests) == 2)
    service = Service(world)
    _, run = service.request("/v1/runs", {"task": "work"}, Idempotency_Key="k")
    async with service.mcp_client("legacy") as client:
        begun = (await client.call_tool("delegate_task", {"goal": "work", "background": True})).structured_content
    await until(lambda: len(model.requests) == 6)
    processes = [world.logged("db", "start")[-1]["pid"], *(worker.pid for worker in workers_of(service.process.pid))]
    assert service.stop(signal.SIGTERM) == 0
    await until(lambda: not any(map(is_alive, processes)))

    is_held = False
    service.start()
    status, again = service.request("/v1/runs", {"task": "work"}, Idempotency_Key="k")
    assert (status, again["id"]) == (200, run["id"])
    assert service.results(run["id"])[0]["text"] == "done"
    async with service.mcp_client() as client:
        outcome = await client.call_tool("wait_for_tasks", {"run_id": begun["run_id"]})
    assert outcome.structured_content["results"][0]["summary"] == "done"
    assert len(world.logged("db", "effect")) == 3
    assert service.get(f"/v1/runs/{somebodys.id}")["status"] == "interrupted"


def test_it_is_healthy_at_once_and_ready_when_its_servers_have_been_tried(world):
    gate = world.folder / "go"
    script = 'while [ ! -e "$0" ]; do sleep 0.05; done'
    world.config["mcp_servers"] = {"late": {"command": "sh", "args": ["-c", script, str(gate)]}}
    service = Service(world, ready=False)
    assert service.request("/readyz")[0] == 503
    gate.touch()
    wait_for(lambda: service.request("/readyz")[0] == 200)
    assert "server 'late' did not connect" in service.log


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--port", "TAKEN"], "choose another --host or --port"),
        (["--port", "0", "--provider", "opnai", "-m", "any"], "did you mean 'openai'"),
        (["--port", "0", "--add-dir", "nowhere"], "nowhere"),
        (["--port", "0", "--token-file", "short.txt"], r"short\.txt has to hold one line of 20"),
        (["--port", "0", "--workers", "0"], "needs --listen"),
        (["--port", "0", "-t", "fiel"], "did you mean 'file'"),
    ],
)
def test_a_service_that_cannot_work_says_why(world, flags, cause):
    (world.workspace / "short.txt").write_text("password\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = world.cli("serve", *(taken.getsockname()[1] if flag == "TAKEN" else flag for flag in flags))
    assert done.returncode == 2 and re.search(cause, done.stderr)


async def test_an_mcp_client_may_come_while_the_sdk_loads_for_a_server(world):
    world.server("db")
    halfway = world.folder / "halfway"
    hook = f"lambda event, of: event == 'import' and of[0] == 'mcp._method' and (open('{halfway}', 'w'), sleep(1))"
    (world.folder / "sitecustomize.py").write_text(f"import sys\nfrom time import sleep\nsys.addaudithook({hook})")
    world.environment["PYTHONPATH"] = str(world.folder)
    service = Service(world, ready=False)
    await until(halfway.exists)
    async with service.mcp_client() as client:
        assert (await client.list_tools()).tools
    assert service.stop() == 0
