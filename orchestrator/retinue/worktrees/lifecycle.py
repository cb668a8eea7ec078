"""The start and the end of a task's worktree."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import anyio
import anyio.to_thread

from retinue.worktrees.checkout import checkout_of, pointer_of, snapshot
from retinue.worktrees.git import Git, explained, locked, printable
from retinue.worktrees.records import Changes, Worktree
from retinue_protocol.arguments import ToolError

_MOST_DISCARDED = 20
_SUBMODULE = "160000"


async def create(parent_workspace: Path, folder: Path, name: str, *, hidden: Iterable[Path] = ()) -> Worktree:
    """Make the worktree `folder/name` on the branch `retinue/name`. A name that is taken gets a suffix.

    Uncommitted content of `hidden` paths is not copied, to the worktree or into git's objects.
    """
    with explained("can't make a worktree"):
        parent_workspace = Path(await anyio.Path(parent_workspace).resolve(strict=True))
        parent = await checkout_of(parent_workspace)
        await parent.check_version()
        inside = parent_workspace.relative_to(parent.top)
        if inside.parts and await parent.line("check-ignore", f"./{inside}", allow=1):
            raise ToolError(f"the repository at {parent.top} ignores {inside}. Do without isolation.")
        await anyio.Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = Path(await anyio.Path(folder).resolve())
        async with locked(parent.git_dir), snapshot(parent, without=[folder, *hidden]) as seen:
            base = await parent.commit(seen.tree, await parent.find("HEAD"), "Record the parent's uncommitted changes")
        worktree = await _register(parent, folder, re.sub(r"[^A-Za-z0-9_]+", "-", name)[:80], base, inside)
        try:
            git = await Git.at(Path(worktree.path), Path(worktree.git_dir))
            await git.run("read-tree", "--reset", "-u", base)
            await anyio.Path(worktree.workspace).mkdir(parents=True, exist_ok=True)
        except BaseException:
            with anyio.CancelScope(shield=True):
                await _remove(worktree)
                await parent.run("update-ref", "-d", f"refs/heads/{worktree.branch}", base)
            raise
        return worktree


async def finish(worktree: Worktree, *, written: Iterable[Path] = ()) -> Changes:
    """Commit what the task left and remove the folder. `written` files are committed even if git ignores them."""
    path, shared, branch = Path(worktree.path), Path(worktree.shared_git_dir), f"refs/heads/{worktree.branch}"
    with explained(f"can't put away the task's work, which stays in {path} or on the branch {worktree.branch}"):
        rest = await _commit(worktree, written) if await anyio.Path(path).exists() else Changes()
        if not rest.kept_folder:
            await _remove(worktree)
        git = await Git.at(shared, shared)
        tip = await git.find(branch)
        if tip == worktree.base and not rest.kept_folder:
            await git.run("update-ref", "-d", branch, tip)
        if tip in ("", worktree.base):
            return rest
        files = tuple(map(printable, await git.differing(worktree.base, tip)))
        stat = await git.stat(worktree.base, tip)
        return rest.model_copy(update={"branch": worktree.branch, "files": files, "stat": stat})


async def _register(parent: Git, folder: Path, name: str, base: str, inside: Path) -> Worktree:
    shared = await parent.line("rev-parse", "--path-format=absolute", "--git-common-dir")
    # git trips over another worktree's entry while that is half made or half removed.
    async with locked(Path(shared)):
        # git can't have both a branch and a folder of branches by one name.
        prefix = "retinue-" if await parent.find("refs/heads/retinue") else "retinue/"
        if not name or await anyio.Path(folder, name).exists() or await parent.find(f"refs/heads/{prefix}{name}"):
            name += f"-{os.urandom(3).hex()}"
        path, branch = folder / name, prefix + name
        with anyio.CancelScope(shield=True):
            await parent.run("worktree", "add", "--no-checkout", "--no-track", "-b", branch, str(path), base)
            git_dir = (await Git.at(path, None)).git_dir
            pointer = anyio.Path(pointer_of(path))
            await pointer.unlink(missing_ok=True)
            await pointer.symlink_to(git_dir)
    return Worktree(
        path=str(path),
        workspace=str(path / inside),
        branch=branch,
        base=base,
        shared_git_dir=shared,
        git_dir=str(git_dir),
    )


async def _commit(worktree: Worktree, written: Iterable[Path]) -> Changes:
    """Returns what the commit could not hold."""
    git, branch = await Git.at(Path(worktree.path), Path(worktree.git_dir)), f"refs/heads/{worktree.branch}"
    # A file in a submodule would take the submodule's place in the commit.
    inner = await _submodules(git)
    async with snapshot(git, also=written, without=inner) as left:
        tip = await git.find(branch)
        commit = await git.commit(left.tree, tip or worktree.base, f"Keep the work of {worktree.branch}")
        with anyio.CancelScope(shield=True):
            await git.run("update-ref", branch, commit, tip)
        if await anyio.to_thread.run_sync(_any_filled, inner) or left.repositories:
            await git.run("read-tree", commit)
            return Changes(kept_folder=worktree.path)
        ignored = await left.git.names("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        return Changes(discarded=tuple(map(printable, islice(_outermost(ignored), _MOST_DISCARDED))))


def _outermost(names: list[str]) -> Iterator[str]:
    """git also lists the contents of a folder that ignores itself, such as .pytest_cache."""
    last = ""
    for name in sorted(names):
        if not (last.endswith("/") and name.startswith(last)):
            yield (last := name)


async def _submodules(git: Git) -> list[Path]:
    entries = await git.names("ls-files", "-z", "--stage")
    return [git.top / entry.partition("\t")[2] for entry in entries if entry.startswith(_SUBMODULE)]


def _any_filled(places: list[Path]) -> bool:
    return any(any(place.iterdir()) if place.is_dir() else os.path.lexists(place) for place in places)


async def _remove(worktree: Worktree) -> None:
    path = Path(worktree.path)
    doomed, pointer = path.with_name(f"{path.name}.removing"), anyio.Path(pointer_of(path))
    # Renamed first: after a crash, a half-deleted folder must not be committed as the task's work.
    if await anyio.Path(path).exists():
        await anyio.Path(path).rename(doomed)
    await anyio.to_thread.run_sync(_delete, doomed)
    # Without the pointer this was done before, and git may have given the entry's name to another worktree since.
    if await pointer.is_symlink():
        async with locked(Path(worktree.shared_git_dir)):
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(_delete, Path(worktree.git_dir))
                await pointer.unlink()


def _delete(folder: Path) -> None:
    # Some build tools leave folders that are read-only.
    for above, names, _ in os.walk(folder):
        for inner in (Path(above, name) for name in names):
            if not inner.is_symlink() and not os.access(inner, os.R_OK | os.W_OK | os.X_OK):
                inner.chmod(0o700)
    if folder.exists():
        shutil.rmtree(folder)
