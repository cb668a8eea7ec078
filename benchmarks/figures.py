"""Single figures: delays, rates, capacity and memory."""

import argparse
import multiprocessing
import os
import shutil
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import anyio

from benchmarks.stage import stage
from benchmarks.weighing import megabytes
from benchmarks.workloads import PROMPT, WORKLOADS, Workload
from support.model import call as calling
from support.model import pause, say
from support.world import until, workers_of


def _milliseconds(times):
    return f"{statistics.median(times) * 1000:.1f} ms"


async def _seconds_for(orchestrator, work):
    started = time.perf_counter()
    result = await orchestrator.run(PROMPT, toolsets=work.toolsets)
    assert result.text == work.answer, result.error or result.text
    return time.perf_counter() - started


async def help_():
    with stage(Workload()) as world:
        times = []
        for _ in range(21):
            started = time.perf_counter()
            world.cli("--help")
            times.append(time.perf_counter() - started)
    return f"`retinue --help` takes {_milliseconds(times)}"


def _tell_the_time(model):
    model.on("", lambda _: repr(time.time()))


async def submit():
    work = WORKLOADS["team"]
    with stage(work, _tell_the_time) as world:
        async with world.orchestrator() as orchestrator:
            times = []
            for _ in range(200):
                started = time.time()
                times.append(float((await orchestrator.run("Now?", toolsets=work.toolsets)).text) - started)
    return f"from submit until the model has its first request: {_milliseconds(times)}"


async def call():
    work = Workload(servers=1, calls=20)
    with stage(work) as world:
        async with world.orchestrator() as orchestrator:
            events = []
            orchestrator.listen(events.append)
            for _ in range(20):
                await _seconds_for(orchestrator, work)
    asked = [event.at for event in events if event.type == "turn_finished" and event.reply.calls]
    answered = [event.at for event in events if event.type == "call_finished"]
    times = [end - start for start, end in zip(asked, answered, strict=True)]
    return f"from a reply until its MCP call's result, the server's own time included: {_milliseconds(times)}"


async def warm_swarm():
    work = WORKLOADS["swarm"]
    with stage(work) as world:
        async with world.orchestrator() as orchestrator:
            seconds = statistics.median([await _seconds_for(orchestrator, work) for _ in range(6)][1:])
    return f"a warm swarm takes {seconds:.2f} s, {seconds / work.floor:.2f} times its floor"


async def first_swarm():
    work, times = WORKLOADS["swarm"], []
    with stage(work) as world:
        for _ in range(5):
            shutil.rmtree(world.home, ignore_errors=True)
            started = time.perf_counter()
            assert work.answer in world.cli("-z", PROMPT, "-t", ",".join(work.toolsets)).stdout
            times.append(time.perf_counter() - started)
    return f"swarm through the command, in a new home, takes {statistics.median(times):.2f} s"


async def call_rate():
    work = Workload(servers=3, children=200, calls=20)
    with stage(work) as world:
        async with world.orchestrator() as orchestrator:
            await _seconds_for(orchestrator, work)
            used, seconds = time.process_time(), await _seconds_for(orchestrator, work)
            used = time.process_time() - used
    calls = work.children * work.calls
    return f"{calls / seconds:.0f} calls a second, each with a turn; {calls / used:.0f} if the orchestrator had a core"


async def capacity():
    lines = []
    for children in (2000, 8000):
        work = Workload(servers=3, children=children, calls=2, turn_seconds=children / 400)
        with stage(work) as world:
            world.config["budget"] = {"max_tasks": children}
            world.config["workers"] = {"count": children // 1000} if children > 2000 else {}
            async with world.orchestrator() as orchestrator:
                handle, most, peak = orchestrator.submit_all(work.goals, toolsets=work.toolsets), 0, 0
                started = time.perf_counter()
                while not handle.done:
                    most = max(most, orchestrator.status().tasks_running)
                    peak = max(peak, await anyio.to_thread.run_sync(megabytes, os.getpid()))
                    with anyio.move_on_after(2):
                        await handle.wait()
                seconds = time.perf_counter() - started
                assert all(result.text.startswith("[done") for result in await handle)
        lines.append(
            f"{most} tasks at once: {seconds:.1f} s on a floor of {3 * work.turn_seconds:.0f} s, in {peak:.0f} MB"
        )
    return "\n".join(lines)


async def long_life():
    work, marks = Workload(servers=1, children=100, calls=1), []
    with stage(work) as world:
        async with world.orchestrator() as orchestrator:
            for number in range(1, 101):
                await _seconds_for(orchestrator, work)
                if number in (10, 50, 100):
                    marks.append(f"{megabytes(os.getpid()):.0f} MB after {number * work.children} tasks")
    return ", ".join(marks)


async def map_():
    lines = []
    for rows in (1000, 10_000):
        with stage(Workload(children=16)) as world:
            (world.workspace / "rows.csv").write_text("".join(f"{cell}\n" for cell in ("n", *range(rows))))
            started, peak = time.perf_counter(), 0
            process = world.start("map", "rows.csv", "--prompt", "Job for child {n}.", "--out", "out.csv", "--quiet")
            while process.poll() is None:
                peak = max(peak, megabytes(process.pid))
                await anyio.sleep(0.1)
            rate = rows / (time.perf_counter() - started)
            assert (world.workspace / "out.csv").read_text().count("[done: child ") == rows
        lines.append(f"`retinue map` on {rows} rows: {rate:.0f} a second, in {peak:.0f} MB")
    return "\n".join(lines)


def _get_stuck(model):
    model.on("", pause(600) + say("late"))
    model.on("in an MCP call", calling("mcp__slow__echo", wait=600))
    model.on("in a command", calling("terminal", command="sleep 600"))


async def cancel():
    lines = []
    for doing, count in (("streaming", 1000), ("in an MCP call", 1000), ("in a command", 50)):
        with stage(Workload(children=count), _get_stuck) as world:
            world.server("slow")
            async with world.orchestrator() as orchestrator:
                handle = orchestrator.submit_all([doing] * count, toolsets=["slow", "terminal"])
                await anyio.sleep(8)
                assert orchestrator.status().tasks_running == count
                started = time.perf_counter()
                handle.cancel()
                results = await handle
                lines.append(f"cancelling {count} tasks {doing} takes {time.perf_counter() - started:.2f} s")
                assert {(r.status, r.own_usage.requests) for r in results} == {("cancelled", doing != "streaming")}
    return "\n".join(lines)


async def recovery():
    work, times = Workload(children=16), []
    with stage(work, _get_stuck) as world:
        async with world.orchestrator(workers=1) as orchestrator:
            starts = []
            orchestrator.listen(lambda event: event.type == "attempt_started" and starts.append(event.at))
            for _ in range(5):
                handle = orchestrator.submit_all(work.goals)
                await until(lambda: len(starts) == work.children)
                killed = time.time()
                workers_of()[0].kill()
                await until(lambda: len(starts) == 2 * work.children)
                times.append(starts[-1] - killed)
                handle.cancel()
                await handle
                starts.clear()
    return f"from the death of the only worker until its {work.children} tasks go on: {_milliseconds(times)}"


FIGURES = {
    figure.__name__.strip("_"): figure
    for figure in (help_, submit, call, warm_swarm, first_swarm, call_rate, capacity, long_life, map_, cancel, recovery)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(FIGURES), default=list(FIGURES))
    for name in parser.parse_args().only:
        # Each in a new process, whose memory holds nothing of the others'.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(anyio.run, FIGURES[name]).result(), flush=True)
