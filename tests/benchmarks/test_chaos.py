import json
import subprocess
import sys
from pathlib import Path


def test_a_short_round_loses_nothing_repeats_nothing_and_leaves_nothing():
    command = [sys.executable, "-m", "benchmarks.chaos", "--tasks", "60", "--faults", "6", "--seed", "3"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["tasks completed"] == 60
    assert report["effects"] + report["calls cut off"] >= 180
    assert report["faults"]["kill orchestrator"] == 1
