"""Retinue beside its peers on the same scripted work. Each run is a whole process, from a cold start."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

from benchmarks import contestants
from benchmarks.weighing import megabytes
from benchmarks.workloads import WORKLOADS, scripted_model

_GIVE_UP_SECONDS = 300
_ISOLATE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


class NotDoneError(Exception):
    """A run counts only if every agent saw each of its results, and the parent saw every child."""


def run_once(name, work, home, *, weigh=False):
    """Returns its seconds, or with `weigh` its peak megabytes. Weighing takes time, so it has a run of its own."""
    homes = dict.fromkeys(["HOME", "HERMES_HOME", "RETINUE_HOME"], str(home))
    peak, started = 0, time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen(
            contestants.command(name, work, home / "config.yaml"),
            env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8", **homes},
            cwd=home / "workspace",
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        ) as process,
    ):
        limit = threading.Timer(_GIVE_UP_SECONDS, process.kill)
        limit.start()
        while weigh and process.poll() is None:
            peak = max(peak, megabytes(process.pid))
            time.sleep(0.02)
        process.wait()
        seconds = time.perf_counter() - started
        limit.cancel()
        output.seek(0)
        if work.answer not in (said := output.read()):
            raise NotDoneError(said[-300:])
    return peak if weigh else seconds


def race(work, names, runs):
    """The contestants take turns, so that a slow spell of the machine hits them all."""
    seconds, memory = {name: [] for name in names}, {}
    with closing(scripted_model()) as model, tempfile.TemporaryDirectory() as scratch:
        work.script(model)
        for name in names:
            Path(scratch, name, "workspace").mkdir(parents=True)
            Path(scratch, name, "config.yaml").write_text(json.dumps(work.config(model)))
        for name in names * (runs + 1):
            try:
                if name in memory:
                    seconds[name].append(run_once(name, work, Path(scratch, name)))
                elif name in seconds:
                    memory[name] = run_once(name, work, Path(scratch, name), weigh=True)
            except NotDoneError as error:
                print(f"  {name:14} did not do the work: {str(error)!r}")
                del seconds[name]
                memory.pop(name, None)
    return {name: (statistics.median(times), memory[name]) for name, times in seconds.items()}


def report(figures):
    for name, (seconds, memory) in figures.items():
        print(f"  {name:14}{seconds:7.2f} s{memory:6.0f} MB", flush=True)
    if (own := figures.pop("retinue", None)) and figures:
        fastest, leanest = (min(column) for column in zip(*figures.values(), strict=True))
        print(f"  {fastest / own[0]:.1f} times the fastest peer, in {own[1] / leanest:.0%} of the leanest's memory")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=list(contestants.PEERS), default=list(contestants.PEERS))
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each; the median counts")
    parser.add_argument("--installed", action="store_true", help="neither install anything nor leave the network")
    options = parser.parse_args()
    names = ["retinue", *options.peers]
    if not options.installed:
        for name in names:
            contestants.install(name)
        # Some peers call home as they start. With loopback alone, none of them waits for that.
        if subprocess.run([*_ISOLATE, "true"], capture_output=True).returncode == 0:
            os.execvp("unshare", [*_ISOLATE, sys.executable, "-m", "benchmarks.race", "--installed", *sys.argv[1:]])
    for label in options.only:
        print(f"{label} (floor {WORKLOADS[label].floor:.1f} s)", flush=True)
        report(race(WORKLOADS[label], names, options.runs))


if __name__ == "__main__":
    main()
