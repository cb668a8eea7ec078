"""The programs pinned in tests/npm, installed once however many test processes want them."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from support.programs import need

FOLDER = Path(__file__).parents[1] / "npm"
BIN = FOLDER / "node_modules" / ".bin"


def install():
    """Returns a PATH with those programs, and the Node that they need, in front."""
    npm, wanted, installed = need("npm"), FOLDER / "package-lock.json", FOLDER / "node_modules" / ".installed"
    with (FOLDER / "package.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.read_bytes() != wanted.read_bytes():
            done = subprocess.run([npm, "ci", "--no-audit", "--no-fund"], cwd=FOLDER, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            shutil.copy(wanted, installed)
    return f"{BIN}{os.pathsep}{os.environ['PATH']}"
