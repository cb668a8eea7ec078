"""Turns a path from the model into one that the task may use."""

import os
from collections.abc import Iterable
from pathlib import Path

from retinue_protocol.arguments import ToolError
from retinue_protocol.workspace import Workspace
from retinue_workers.tools.bench import Bench, NeedsApprovalError
from retinue_workers.tools.protection import hidden_paths, is_git_control, read_only_paths


class Fence:
    """Files and folders that are off limits. Case is ignored, as some file systems ignore it."""

    def __init__(self, workspace: Workspace, paths: Iterable[str | Path]) -> None:
        named = {_real(Path(path)) for path in paths}
        # A worktree has its own copy of whatever is fenced off in its parent.
        named |= {own(workspace, path) for path in named}
        self._closed = tuple(map(_folded, named))
        self._folders = tuple(map(_folded, (workspace.root, *workspace.extra_folders)))

    def holds(self, path: str | Path) -> bool:
        """The nearest boundary decides, so a workspace folder inside a closed one stays open."""
        folded = _folded(path)
        if not folded.startswith(self._closed):
            return False
        closed, opened = (
            max((len(folder) for folder in folders if folded.startswith(folder)), default=0)
            for folders in (self._closed, self._folders)
        )
        return closed >= opened


def hidden(workspace: Workspace) -> Fence:
    return Fence(workspace, hidden_paths(workspace))


def folder_of(workspace: Workspace, path: Path) -> Path | None:
    """The outermost folder of the workspace that holds the path."""
    folders = sorted(map(Path, (workspace.root, *workspace.extra_folders)))
    return next((folder for folder in folders if path.is_relative_to(folder)), None)


def shown(workspace: Workspace, path: Path) -> str:
    name = path.relative_to(workspace.root) if path.is_relative_to(workspace.root) else path
    return os.fsencode(name).decode(errors="replace")


def to_read(workspace: Workspace, given: str, approved: bool) -> Path:
    if "\0" in given:
        raise ToolError("a path can't hold a NUL character")
    # Twice, because a symlink in a worktree may lead back to the parent's folder.
    path = _real(own(workspace, _real(spelled(workspace, given))))
    if not folder_of(workspace, path):
        folders = ", ".join((workspace.root, *workspace.extra_folders))
        raise ToolError(f"{given} leads outside the workspace ({folders}). The user can add a folder with --add-dir.")
    if not approved and hidden(workspace).holds(path):
        raise NeedsApprovalError(f"{shown(workspace, path)} may hold credentials or Retinue's own settings")
    return path


class ReadOnly(Fence):
    """For file tools and commands alike. Finding the paths runs git, so an attempt does it once, in a thread."""

    def __init__(self, bench: Bench) -> None:
        self.paths = read_only_paths(bench.workspace)
        super().__init__(bench.workspace, self.paths)


def to_write(bench: Bench, given: str, approved: bool) -> Path:
    workspace = bench.workspace
    path = to_read(workspace, given, approved)
    if approved:
        return path
    if is_git_control(path) or is_git_control(spelled(workspace, given)):
        raise NeedsApprovalError(f"{shown(workspace, path)} can make git run commands")
    if bench.own(ReadOnly).holds(path):
        raise NeedsApprovalError(f"{shown(workspace, path)} is read-only for agents, as it may run outside the sandbox")
    return path


def spelled(workspace: Workspace, given: str) -> Path:
    at_home = given == "~" or given.startswith("~/")
    return own(workspace, Path(given).expanduser() if at_home else Path(workspace.root, given))


def own(workspace: Workspace, path: Path) -> Path:
    """In a worktree, a path in the parent's folder means the task's copy."""
    if not path.is_relative_to(workspace.root):
        for parent in sorted(workspace.aliases, key=len, reverse=True):
            if path.is_relative_to(parent):
                return workspace.aliases[parent] / path.relative_to(parent)
    return path


def _real(path: Path) -> Path:
    # Before Python 3.13, Path.resolve raises RuntimeError on a loop. Opening the file reports it better.
    return Path(os.path.realpath(path))


def _folded(path: str | Path) -> str:
    return str(path).casefold().rstrip("/") + "/"
