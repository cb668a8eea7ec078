"""One run of many tasks with counted side effects, while its processes are killed and frozen at random."""

import argparse
import json
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import anyio
import psutil

from support.model import Model, call, delegate, pause, say
from support.world import PLAIN_SERVER, World, is_alive, workers_of

_TIMEOUT_SECONDS = 2
_FAULTS = [(way, target) for way in ("kill", "freeze") for target in ("worker", "server", "orchestrator")]
_CALLS = 3
_PATIENCE_SECONDS = 60


class Chaos:
    def __init__(self, world, tasks, seed):
        self.faults = []
        self.asked = []
        self._world = world
        self._tasks = tasks
        self._random = random.Random(seed)
        world.server("counter")
        world.config["workers"] = {"count": 2, "timeout_seconds": _TIMEOUT_SECONDS}
        world.config["delegation"] = {"max_concurrent_children": 8}
        world.model.on("Lead", delegate(*(f"Task {number}" for number in range(tasks))), "done")
        world.model.on("Task", self._step)
        self._output = (world.folder / "output").open("w")
        self._start("-z", "Lead", "-t", "delegation,counter,terminal")

    def _start(self, *words):
        self._orchestrator = self._world.start(*words, "--quiet", stdout=self._output, stderr=self._output)

    def _step(self, request):
        """Two effects on the server, which the orchestrator calls, and one by a command, which the worker runs."""
        self.asked.append((request.goal, request.step, time.time()))
        name = f"{request.goal} step {request.step}"
        steps = [
            call("mcp__counter__effect", name=name, wait=0.02),
            call("terminal", command=f"echo {name} >> effects"),
            call("mcp__counter__effect", name=name, wait=0.02),
            say("done"),
        ]
        return pause(0.02) + steps[request.step]

    def play(self, count):
        """Faults are paced by the work done, so that all of them fall inside the run on a machine of any speed."""
        plan = (_FAULTS * count)[:count]
        self._random.shuffle(plan)
        for number, (way, target) in enumerate(plan, 1):
            due = max(len(self.asked) + 1, self._tasks * _CALLS * number // (count + 1))
            victims = self._wait(lambda due=due, target=target: len(self.asked) >= due and self._find(target))
            time.sleep(self._random.uniform(0, 0.02))
            with suppress(psutil.NoSuchProcess):
                self._hit(way, target, self._random.choice(victims))
        self._orchestrator.wait(_PATIENCE_SECONDS + self._tasks)
        self._output.close()

    def _wait(self, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (found := condition()):
            if self._orchestrator.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"the run ended or hung after {self.faults}:\n{Path(self._output.name).read_text()}")
            time.sleep(0.005)
        return found

    def _find(self, target):
        top = psutil.Process(self._orchestrator.pid)
        with suppress(psutil.Error):
            servers = [child for child in top.children() if str(PLAIN_SERVER) in child.cmdline()]
            return {"orchestrator": [top], "worker": workers_of(top.pid), "server": servers}[target]

    def _hit(self, way, target, victim):
        victim.send_signal(signal.SIGKILL if way == "kill" else signal.SIGSTOP)
        self.faults.append((way, target, time.time()))
        if way == "freeze":
            # Some thaw in time, and some after they have been given up.
            time.sleep(self._random.uniform(0.2, 1.5) * _TIMEOUT_SECONDS)
            victim.resume()
        elif target == "orchestrator":
            self._orchestrator.wait()
            self._start("resume")


def processes_of(world):
    """Whatever Retinue starts inherits this run's own HOME."""
    found = psutil.process_iter(["environ"])
    return [p for p in found if (p.info["environ"] or {}).get("HOME") == world.environment["HOME"] and is_alive(p.pid)]


async def journal_of(world):
    async with world.orchestrator() as orchestrator:
        (run,) = await orchestrator.runs()
        return [event async for event in orchestrator.events(run.id)]


def recoveries(faults, events):
    """Seconds from a worker's death until the last of its tasks was going again, where no other fault came between."""
    for (way, target, at), (*_, until) in zip(faults, [*faults[1:], (time.time(),)], strict=True):
        within = [event for event in events if at < event.at < until] if (way, target) == ("kill", "worker") else []
        lost = {event.task_id for event in within if event.type == "attempt_lost"}
        again = {event.task_id: event.at for event in within if event.type == "attempt_started" and event.attempt > 1}
        if lost and lost <= again.keys():
            yield max(again[task] for task in lost) - at


def audit(world, chaos, tasks):
    events = anyio.run(journal_of, world)
    goals = {event.task_id: event.task.goal for event in events if event.type == "task_created" and event.parent_id}
    ends = Counter(goals.get(event.task_id) for event in events if event.type == "task_finished")
    results = [event.result for event in events if event.type == "task_finished" and event.task_id in goals]
    effects = Counter(entry["name"] for entry in world.logged("counter", "effect"))
    effects.update((world.workspace / "effects").read_text().splitlines())
    turns, journalled_at = Counter(), {}
    for event in events:
        if event.type == "turn_finished":
            journalled_at[goals.get(event.task_id), turns[event.task_id]] = event.at
            turns[event.task_id] += 1
    seconds = list(recoveries(chaos.faults, events))
    return {
        "faults": Counter(f"{way} {target}" for way, target, _ in chaos.faults),
        "effects": len(effects),
        "calls cut off": sum(result.tool_errors for result in results),
        "recovery (median and worst s)": seconds and [round(f(seconds), 3) for f in (statistics.median, max)],
        "tasks completed": sum(result.status == "completed" for result in results),
    }, {
        "tasks lost": sum(ends[f"Task {number}"] != 1 for number in range(tasks)),
        "effects repeated": sum(effects.values()) - len(effects),
        "turns paid for twice": sum(at > journalled_at.get((goal, step), at) for goal, step, at in chaos.asked),
        "processes left": len(processes_of(world)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Model(records=False)) as model,
        closing(World(Path(scratch), model)) as world,
    ):
        chaos = Chaos(world, options.tasks, options.seed)
        chaos.play(options.faults)
        psutil.wait_procs(processes_of(world), timeout=5)
        facts, broken = audit(world, chaos, options.tasks)
    print(json.dumps(facts | broken, indent=2))
    sys.exit(any(broken.values()))


if __name__ == "__main__":
    main()
