"""What a task needs of a worker, and what a worker offers."""

from typing import NamedTuple


class Needs(NamedTuple):
    labels: frozenset[str] = frozenset()
    workspace: str | None = None
    """Set only if the task has tools that work on files."""

    def __str__(self) -> str:
        wanted = [f"the label '{label}'" for label in sorted(self.labels)]
        wanted += [f"the workspace {self.workspace}"] if self.workspace else []
        return f"a worker that has {' and '.join(wanted)}" if wanted else "a worker"


class Offer(NamedTuple):
    capacity: int
    labels: frozenset[str] = frozenset()
    workspaces: tuple[str, ...] | None = None
    """None stands for every folder: the worker is on the orchestrator's machine."""

    def meets(self, needs: Needs) -> bool:
        if needs.workspace is None or self.workspaces is None:
            return needs.labels <= self.labels
        has_it = any(f"{needs.workspace}/".startswith(f"{folder.rstrip('/')}/") for folder in self.workspaces)
        return has_it and needs.labels <= self.labels
