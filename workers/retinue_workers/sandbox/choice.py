"""Finds a backend that works here, by trying it: being installed says little, least of all in a container."""

import subprocess
import sys
import tempfile
import threading
from dataclasses import replace
from pathlib import Path

from retinue_workers.sandbox.keeper.plan import WORKSPACE, Access
from retinue_workers.sandbox.launch import Enclosure

_BACKENDS = ("seatbelt",) if sys.platform == "darwin" else ("bubblewrap", "landlock")
_TRIAL = "echo > allowed && ! (echo > ../refused) 2>/dev/null"
_TRIAL_SECONDS = 30
# What works is a fact about the machine, so a worker's tasks share it. A failure may be passing, and is not kept.
_working: dict[tuple[str, bool, str | None], str] = {}
_one_at_a_time = threading.Lock()


class NoSandboxError(Exception):
    pass


def choose(wanted: Enclosure) -> Enclosure:
    """Blocks. `wanted.backend` may be `auto`."""
    key = (wanted.backend, wanted.network, wanted.bwrap)
    faults = []
    with _one_at_a_time:
        for backend in _BACKENDS if wanted.backend == "auto" else (wanted.backend,):
            if key in _working:
                break
            if fault := _fault_of(replace(wanted, backend=backend)):
                faults.append(f"{backend}: {fault}")
            else:
                _working[key] = backend
    if key not in _working:
        raise NoSandboxError("; ".join(faults))
    return replace(wanted, backend=_working[key])


def _fault_of(enclosure: Enclosure) -> str | None:
    if enclosure.backend not in _BACKENDS:
        return "it is for another operating system"
    with tempfile.TemporaryDirectory(dir=enclosure.temporary) as outer:
        folder = Path(outer, "workspace")
        folder.mkdir()
        trial = replace(enclosure, access=Access({str(folder): WORKSPACE}, enclosure.access.git_names))
        try:
            started = trial.start(["/bin/sh", "-c", _TRIAL], str(folder), {})
            with started.process as process, started.lifeline:
                said = process.communicate(timeout=_TRIAL_SECONDS)[0].decode(errors="replace").strip()
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
    return (said.rpartition("\n")[2] or "it did not confine a trial command") if process.returncode else None
