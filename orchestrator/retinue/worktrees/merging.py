"""Brings a finished task's branch into its parent's files."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import anyio

from retinue.worktrees.checkout import checkout_of, names_in, pointer_of, snapshot
from retinue.worktrees.git import explained, locked, printable
from retinue.worktrees.manner import manner_kept
from retinue.worktrees.records import Worktree
from retinue_protocol.arguments import ToolError

_MOST_NAMED = 50


async def merge(
    parent_workspace: Path, worktree: Worktree, *, protected: Iterable[Path] = (), extra_folders: Iterable[Path] = ()
) -> str:
    """All of it or, with a ToolError, none. The parent's index and HEAD stay as they are, and so does the branch.

    A branch that changes one of the parent's `protected` paths, or a file outside its folders, is refused.
    """
    base, branch = worktree.base, worktree.branch
    with explained(f"{branch} was not merged"):
        root = Path(await anyio.Path(parent_workspace).resolve(strict=True))
        git = await checkout_of(root)
        # A task has all of its own worktree, also if it works in a subfolder.
        folders = [git.top if await anyio.Path(pointer_of(git.top)).is_symlink() else root, *extra_folders]
        if not (tip := await git.find(f"refs/heads/{branch}")):
            raise ToolError("there is no such branch. The task changed nothing, or its branch has been deleted.")
        by_hand = f"See the task's changes with `git diff {base[:12]} {branch}`"
        touched = [git.top / name for name in await git.differing(base, tip)]
        protected = list(protected)
        closed = tuple(f"{name.casefold()}/" for name in names_in(git.top, protected))

        def check(names: list[str]) -> None:
            if refused := [name for name in names if _overlaps(f"{name.casefold()}/", closed)]:
                raise ToolError(f"it changes {_listed(refused)}, which agents may not. Nothing was changed. {by_hand}.")
            if beyond := [name for name in names if not any(map((git.top / name).is_relative_to, folders))]:
                raise ToolError(f"it changes {_listed(beyond)}, outside the workspace. Nothing was changed. {by_hand}.")

        check(names_in(git.top, touched))
        # With `also`, an ignored file that is in the way is a conflict. git would overwrite it.
        async with locked(git.git_dir), snapshot(git, also=touched, without=protected) as ours:
            # Both sides descend from the base, whatever the parent has committed since.
            sides = await git.commit(ours.tree, base, "The parent's files"), tip
            done = await git.run("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", *sides, allow=1)
            tree, *conflicts = os.fsdecode(done.stdout).split("\0")[:-1]
            if done.returncode:
                # git gives a file that is in a folder's way the name of its side as a suffix.
                conflicts = list(dict.fromkeys(re.sub(f"~({'|'.join(sides)})$", "", name) for name in conflicts))
                raise ToolError(
                    f"it conflicts with your files in {_listed(conflicts)}. Nothing was changed. "
                    f"{by_hand} and make them yourself, or delegate the task again."
                )
            if not (files := await git.differing(ours.tree, tree)):
                return f"Your files already have all the changes of {branch}."
            # Again, because a change follows a file that the parent has renamed.
            check(files)
            with anyio.CancelScope(shield=True):
                async with manner_kept(ours.git, files):
                    await ours.git.run("read-tree", "-m", "-u", "--no-sparse-checkout", ours.tree, tree)
        return f"Merged {branch} into your files, uncommitted ({await git.stat(ours.tree, tree)}): {_listed(files)}"


def _overlaps(name: str, closed: tuple[str, ...]) -> bool:
    return name.startswith(closed) or any(path.startswith(name) for path in closed)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return printable(", ".join(names[:_MOST_NAMED])) + more
