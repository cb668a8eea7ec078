"""One job through each front end: at a usual size, and with each of its sides ten times as large."""

import argparse
import statistics
import time
from dataclasses import replace

import anyio

from benchmarks.stage import stage
from benchmarks.workloads import PROMPT, Workload
from support.front_ends import FRONT_ENDS

_USUAL = Workload(servers=2, tools_each=16, children=20, calls=5, result_chars=2000)
# Each with the number of such jobs that the journal holds beforehand.
SHAPES = {
    "usual": (_USUAL, 0),
    "children": (replace(_USUAL, children=200), 0),
    "turns": (replace(_USUAL, calls=50), 0),
    "tools": (replace(_USUAL, tools_each=160), 0),
    "servers": (replace(_USUAL, servers=20), 0),
    "results": (replace(_USUAL, result_chars=20_000), 0),
    "journal": (_USUAL, 200),
}


async def seconds_through(name, world, work, runs):
    times = []
    async with FRONT_ENDS[name](world, ",".join(work.toolsets)) as do:
        for _ in range(runs + 1):
            started = time.perf_counter()
            answer = await do(PROMPT, work.goals)
            times.append(time.perf_counter() - started)
            assert work.answer in answer or answer.count("[done: child ") == work.children, answer[-300:]
    return statistics.median(times[1:])


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(FRONT_ENDS), default=list(FRONT_ENDS))
    parser.add_argument("--shapes", nargs="+", choices=list(SHAPES), default=list(SHAPES))
    parser.add_argument("--runs", type=int, default=3, help="timed runs after one to warm up; the median counts")
    options = parser.parse_args()
    print(f"{'seconds':10}" + "".join(f"{name:>9}" for name in options.only))
    for shape in options.shapes:
        work, earlier = SHAPES[shape]
        print(f"{shape:10}", end="")
        with stage(work) as world:
            if earlier:
                await seconds_through("python", world, work, earlier)
            for name in options.only:
                print(f"{await seconds_through(name, world, work, options.runs):9.2f}", end="", flush=True)
        print()


if __name__ == "__main__":
    anyio.run(main)
