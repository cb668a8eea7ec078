"""Turns a workspace into one table of who may do what, which every backend enforces."""

import sys
from contextlib import suppress
from pathlib import Path

from retinue_protocol.workspace import Workspace
from retinue_workers.sandbox.keeper.plan import HIDDEN, READ, WORKSPACE, WRITE, Access
from retinue_workers.tools.protection import GIT_NAMES, hidden_paths


def access_for(workspace: Workspace, temporary: Path, read_only: tuple[Path, ...]) -> Access:
    """Blocks. The folder above `temporary` holds those of other tasks."""
    folders = (workspace.root, *workspace.extra_folders)
    rules = {}
    for path in (Path(name).expanduser() for name in workspace.sandbox.writable):
        # Inside the workspace it would add nothing, and a command could point it elsewhere with a symlink.
        if not any(path.is_relative_to(folder) or path.resolve().is_relative_to(folder) for folder in folders):
            with suppress(OSError):
                path.mkdir(parents=True, exist_ok=True)
            rules[str(path.resolve())] = WRITE
    if sys.platform == "linux":
        rules["/dev/shm"] = WRITE  # POSIX semaphores live there, and process pools need them
    rules |= dict.fromkeys(folders, WORKSPACE)
    rules |= {str(temporary): WRITE, str(temporary.parent): HIDDEN}
    hidden = dict.fromkeys(map(str, hidden_paths(workspace)), HIDDEN)
    before = Access(rules | hidden, GIT_NAMES)
    # What git's config points to is protected, but is never thereby brought out of hiding.
    rules |= {str(path): READ for path in read_only if before.level(str(path)) >= WORKSPACE}
    needed = (
        *workspace.read_only,
        *(str(Path(p).resolve()) for p in (sys.prefix, sys.base_prefix, Path(__file__).parent)),
    )
    rules |= {path: READ for path in needed if before.level(path) == HIDDEN}
    return Access(rules | hidden, GIT_NAMES)
