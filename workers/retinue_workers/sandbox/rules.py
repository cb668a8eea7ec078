"""Turns a workspace into one table of who may do what, which every backend enforces."""

import os
import sys
from pathlib import Path

from retinue_protocol.workspace import Workspace
from retinue_workers.sandbox.keeper.plan import HIDDEN, READ, WORKSPACE, WRITE, Access
from retinue_workers.tools.protection import GIT_NAMES, hidden_paths, read_only_paths


def access_for(workspace: Workspace, temporary: Path) -> Access:
    """Blocks. The folder above `temporary` holds those of other tasks."""
    folders = (workspace.root, *workspace.extra_folders)
    writable = (os.path.realpath(Path(path).expanduser()) for path in workspace.sandbox.writable)
    rules = {path: WRITE for path in writable if not any(map(Path(path).is_relative_to, folders))}
    if sys.platform == "linux":
        rules["/dev/shm"] = WRITE  # POSIX semaphores live there, and process pools need them
    rules |= dict.fromkeys(folders, WORKSPACE)
    rules |= {str(temporary): WRITE, str(temporary.parent): HIDDEN}
    hidden = dict.fromkeys(map(str, hidden_paths(workspace)), HIDDEN)
    before = Access(rules | hidden, GIT_NAMES)
    # What git's config points to is protected, but is never thereby brought out of hiding.
    rules |= {str(path): READ for path in read_only_paths(workspace) if before.level(str(path)) >= WORKSPACE}
    needed = (
        *workspace.read_only,
        *(str(Path(p).resolve()) for p in (sys.prefix, sys.base_prefix, Path(__file__).parent)),
    )
    rules |= {path: READ for path in needed if before.level(path) == HIDDEN}
    return Access(rules | hidden, GIT_NAMES)
