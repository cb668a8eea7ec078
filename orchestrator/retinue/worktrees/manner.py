"""What git forgets about a file when it writes it anew: who may read it, and line endings that it had normalised."""

import os
import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio.to_thread

from retinue.worktrees.git import Git

_MOST_ARGUMENTS = 500


@asynccontextmanager
async def manner_kept(git: Git, names: list[str]) -> AsyncIterator[None]:
    """Around a checkout of `names`, which also updates the index."""
    modes = await anyio.to_thread.run_sync(_modes, git.top, names)
    with_crlf = await _normalised(git, list(modes), "crlf")
    yield
    try:
        if changed := await _normalised(git, with_crlf, "lf"):
            await anyio.to_thread.run_sync(_touch, git.top, changed)
            await git.run("-c", "core.autocrlf=true", "checkout-index", "--force", "-z", "--stdin", feed=changed)
    finally:
        await anyio.to_thread.run_sync(_narrow, git.top, modes)


async def _normalised(git: Git, names: list[str], ending: str) -> list[str]:
    """Those that git records with LF, and that have `ending` on disk."""
    rows: list[str] = []
    for start in range(0, len(names), _MOST_ARGUMENTS):
        some = names[start : start + _MOST_ARGUMENTS]
        rows += await git.given(GIT_LITERAL_PATHSPECS="1").names("ls-files", "-z", "--eol", "--", *some)
    return [row.partition("\t")[2] for row in rows if row.split()[:2] == ["i/lf", f"w/{ending}"]]


def _modes(top: Path, names: list[str]) -> dict[str, int]:
    modes = {}
    for name in names:
        with suppress(OSError):
            if stat.S_ISREG(mode := (top / name).lstat().st_mode):
                modes[name] = mode
    return modes


def _touch(top: Path, names: list[str]) -> None:
    """Even with --force, git passes over a file whose time is the one in the index."""
    for name in names:
        os.utime(top / name, (0, 0), follow_symlinks=False)


def _narrow(top: Path, modes: dict[str, int]) -> None:
    """It only takes rights from the group and others, since a command may have put a link on the path by now."""
    for name, now in _modes(top, list(modes)).items():
        # Whoever could read it may run it, if the task has made it executable.
        allowed = modes[name] | (modes[name] & 0o044) >> 2 | 0o700
        if now & 0o077 & ~allowed:
            with suppress(FileNotFoundError):
                (top / name).chmod(now & allowed & 0o777)
