import signal
import sys

import psutil
import pytest

from support.model import call, pause
from support.world import is_alive, wait_for


def start_busy_run(world, model, last_step):
    world.server("tidy")
    world.server("stubborn", "--stubborn")
    entry = world.config["mcp_servers"]["stubborn"]
    entry["command"], entry["args"] = "sh", ["-c", '"$@"; true', "-", entry["command"], *entry["args"]]
    spawns = call("mcp__tidy__spawn") + call("mcp__stubborn__spawn", detached=sys.platform == "linux")
    model.on("go", spawns, last_step)
    return world.start("-z", "go", "-t", "tidy,stubborn")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_a_run_that_a_signal_ends(world, model, number):
    process = start_busy_run(world, model, pause(300))
    wait_for(lambda: len(model.requests) == 2)
    family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    assert len(family) == 7  # the guard, a worker, two servers, a wrapper and two grandchildren
    process.send_signal(number)
    assert process.wait() == (-9 if number == signal.SIGKILL else 128 + number)
    wait_for(lambda: not any(map(is_alive, family)))


def test_nothing_outlives_a_run_that_ends_by_itself(world, model):
    process = start_busy_run(world, model, "done")
    assert process.communicate()[0] == "done\n"
    family = [
        entry.get("child", entry["pid"])
        for s in ("tidy", "stubborn")
        for e in ("start", "child")
        for entry in world.logged(s, e)
    ]
    assert len(family) == 4
    wait_for(lambda: not any(map(is_alive, family)))


def test_nothing_is_imported_from_the_working_directory(world, model):
    for name in ("retinue_workers", "zmq", "json", "anyio"):
        (world.workspace / f"{name}.py").write_text("raise SystemExit('planted')")
    model.on("go", "done")
    assert world.cli("-z", "go").stdout == "done\n"
