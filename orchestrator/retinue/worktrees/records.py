"""What the journal keeps of a worktree. Every path is absolute and free of symlinks, unless it says otherwise."""

from retinue_protocol.record import Record


class Worktree(Record):
    path: str
    workspace: str
    """The task's root: `path`, or the same subfolder of it as the parent works in."""
    branch: str
    base: str
    """The commit that holds what the parent saw."""
    shared_git_dir: str
    git_dir: str
    """The worktree's own HEAD and index, inside the shared directory."""


class Changes(Record):
    """File names are relative to the top of the repository."""

    branch: str | None = None
    files: tuple[str, ...] = ()
    stat: str = ""
    kept_folder: str | None = None
    """The worktree, if it was left in place because it holds a repository or submodule, which a commit can't."""
    discarded: tuple[str, ...] = ()
    """The first few of the files and folders that went with the worktree because git ignores them."""
