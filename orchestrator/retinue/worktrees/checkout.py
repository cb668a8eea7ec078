"""Finds the checkout that a folder is in, and records its files as a tree without touching its index."""

import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio.to_thread

from retinue.worktrees.git import Git
from retinue_protocol.arguments import ToolError


def pointer_of(worktree: Path) -> Path:
    """A symlink to a worktree's git directory. Unlike its `.git` file, it lies outside the task's reach."""
    return worktree.with_name(f"{worktree.name}.retinue-git")


async def checkout_of(folder: Path) -> Git:
    return await Git.at(*await anyio.to_thread.run_sync(_top_of, folder))


def _top_of(folder: Path) -> tuple[Path, Path | None]:
    upwards = [folder, *folder.parents]
    # From the outside in, since anything further in may be an agent's work.
    for top in reversed(upwards[:-1]):
        if (pointer := pointer_of(top)).is_symlink() and pointer.lstat().st_uid == os.getuid():
            return top, pointer.readlink()
    for top in upwards:
        if (top / ".git").exists():
            return top, None
    raise ToolError(f"{folder} is not in a git repository. Do without isolation, or have the user run git init.")


@dataclass(frozen=True)
class Snapshot:
    git: Git
    """With an index of its own, which matches `tree`."""
    tree: str
    repositories: list[str]
    """Untracked repositories inside the checkout, which are left out."""


@asynccontextmanager
async def snapshot(git: Git, *, also: Iterable[Path] = (), without: Iterable[Path] = ()) -> AsyncIterator[Snapshot]:
    """`also` is taken even if git ignores it. For `without`, what is on disk is passed over.

    This is `git add -A` in steps, because that runs `git status` in each submodule, under the submodule's own config.
    """
    with tempfile.TemporaryDirectory(prefix="retinue-index-") as folder:
        index = Path(folder, "index")
        with suppress(FileNotFoundError):
            # With its time, by which git knows which entries are too new to trust.
            await anyio.to_thread.run_sync(shutil.copy2, git.git_dir / "index", index)
        git = git.given(GIT_INDEX_FILE=str(index))
        left_out = tuple(f"{name}/" for name in names_in(git.top, without))

        async def update(names: Iterable[str], *options: str) -> None:
            if wanted := [name for name in names if not f"{name}/".startswith(left_out)]:
                await git.run("update-index", *options, "-z", "--stdin", feed=wanted)

        listing = await git.names("diff-files", "-z", "--name-status", "--ignore-submodules=all")
        changed = list(zip(listing[::2], listing[1::2], strict=True))
        await update((name for status, name in changed if status == "D"), "--force-remove")
        new = await git.names("ls-files", "-z", "--others", "--exclude-standard")
        names = [name for status, name in changed if status != "D"] + [name for name in new if not name.endswith("/")]
        names += await anyio.to_thread.run_sync(_files_at, git.top, names_in(git.top, also))
        await update(names, "--add", "--remove", "--replace")
        yield Snapshot(git, await git.line("write-tree"), [name for name in new if name.endswith("/")])


def names_in(top: Path, paths: Iterable[Path]) -> list[str]:
    return [str(path.relative_to(top)) for path in paths if top in path.parents]


def _files_at(top: Path, names: list[str]) -> list[str]:
    """Whatever is in each name's place: the file, the files of a folder, or a file where a folder above should be."""
    files: list[Path] = []
    for name in map(Path, names):
        steps = (top / step for step in (*reversed(name.parents[:-1]), name))
        if end := next((step for step in steps if step.is_symlink() or not step.is_dir()), None):
            files.append(end)
        else:
            files += (top / name).rglob("*")
    found = names_in(top, (file for file in files if file.is_symlink() or file.is_file()))
    return [name for name in found if ".git" not in name.split("/")]
