"""A git worktree for a task: made from what its parent sees, kept as a branch, and merged back when asked."""

from retinue.worktrees.lifecycle import create, finish
from retinue.worktrees.merging import merge
from retinue.worktrees.records import Changes, Worktree

__all__ = ["Changes", "Worktree", "create", "finish", "merge"]
