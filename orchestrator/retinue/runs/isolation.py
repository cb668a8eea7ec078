"""A task in a git worktree of its own: making it, putting the work away, and bringing that work in."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from pydantic_core import to_json

from retinue import events, worktrees
from retinue.events import Event
from retinue.runs.calls import OpenCall
from retinue.runs.endings import Ending
from retinue.tasks import Result
from retinue.toolsets.report import Notice
from retinue.worktrees import Worktree
from retinue_protocol.arguments import ToolError
from retinue_protocol.conversation import Call
from retinue_protocol.workspace import Workspace

if TYPE_CHECKING:
    from retinue.runs.attempt import Attempt
    from retinue.runs.task import LiveTask

_SETUP_SECONDS = 600


class Isolation:
    def __init__(self, task: "LiveTask", past: list[Event]) -> None:
        self._task = task
        self._worktree = next((event.worktree for event in past if isinstance(event, events.WorktreeMade)), None)
        self._is_set_up = any(isinstance(event, events.TurnFinished) for event in past)

    async def enter(self, outer: Workspace, builds_on: Result | None) -> Workspace:
        task, run = self._task, self._task.run
        if self._worktree is None and task.terms.isolated:
            folder, name = run.surroundings.worktrees, f"{run.id[-8:]}-{task.id}"
            # Shielded, so that no worktree exists which the journal does not know of.
            with anyio.CancelScope(shield=True):
                made = self._worktree = await worktrees.create(
                    Path(outer.root), folder, name, hidden=map(Path, outer.hidden)
                )
                task.emit(events.WorktreeMade(worktree=made))
            if builds_on and builds_on.worktree:
                await _merge(builds_on.worktree, Path(made.workspace), outer)
        return _inside(outer, self._worktree) if self._worktree else outer

    async def set_up(self, attempt: "Attempt", workspace: Workspace) -> None:
        """It runs in the sandbox, since an agent may have written the files that the command reads."""
        command = self._task.run.config.delegation.worktree_setup
        if self._worktree is None or not command or self._is_set_up:
            return
        arguments = {"command": command, "timeout": _SETUP_SECONDS}
        call = Call(id="setup", name="terminal", arguments=to_json(arguments).decode())
        outcome = await attempt.run_tool(call, workspace, {}, approved=False)
        if outcome and outcome.needs_approval:
            tool, caller = self._task.run.services.toolbox.catalogue.tools["terminal"], OpenCall(self._task, call.id)
            await self._task.run.approvals.obtain(tool, arguments, caller, outcome.needs_approval)
            outcome = await attempt.run_tool(call, workspace, {}, approved=True)
        if outcome and outcome.is_error:
            raise Ending("failed", f"delegation.worktree_setup failed: {outcome.text[-300:]}")
        self._is_set_up = outcome is not None

    async def leave(self, written: tuple[str, ...]) -> dict[str, Any]:
        """The fields of the task's result that its worktree decides."""
        if (worktree := self._worktree) is None:
            return {}
        run = self._task.run
        try:
            with anyio.CancelScope(shield=True):
                changes = await worktrees.finish(worktree, written=[Path(worktree.workspace, path) for path in written])
        except ToolError as error:
            run.notify(Notice(level="degraded", text=f"task {self._task.id}: {error}"))
            return {"remark": str(error)}
        remarks = [
            changes.kept_folder and f"it holds a repository, so its folder is kept: {changes.kept_folder}",
            changes.discarded and f"ignored files went with its worktree: {', '.join(changes.discarded)}",
        ]
        return {
            "branch": changes.branch,
            "worktree": worktree if changes.branch else None,
            "files_changed": changes.files,
            "remark": "; ".join(remark for remark in remarks if remark) or None,
        }


async def bring_in(result: Result, parent: "LiveTask") -> str:
    if result.worktree is None:
        raise ToolError(f"task {result.task_id} left no branch: it had no worktree, or changed nothing")
    workspace, worktree = parent.workbench.workspace, result.worktree
    with anyio.CancelScope(shield=True):
        report = await _merge(worktree, Path(workspace.root), workspace)
        # The branch's names start at the repository's top, which may lie above the workspace.
        top = Path(workspace.root, "any").parents[len(Path(worktree.workspace).relative_to(worktree.path).parts)]
        parent.workbench.note({}, tuple(str(top / name) for name in result.files_changed))
    return report


async def _merge(worktree: Worktree, into: Path, terms: Workspace) -> str:
    protected = [Path(path) for path in (*terms.hidden, *terms.read_only) if not Path(terms.root).is_relative_to(path)]
    return await worktrees.merge(into, worktree, protected=protected, extra_folders=map(Path, terms.extra_folders))


def _inside(outer: Workspace, worktree: Worktree) -> Workspace:
    """What is protected in the parent's folder is protected in its copy."""

    def with_copies(paths: tuple[str, ...]) -> tuple[str, ...]:
        within = [Path(path).relative_to(outer.root) for path in paths if Path(path).is_relative_to(outer.root)]
        return (*paths, *(str(worktree.workspace / path) for path in within if path.parts))

    return outer.model_copy(
        update={
            "root": worktree.workspace,
            "extra_folders": (*outer.extra_folders, *({worktree.path} - {worktree.workspace})),
            "hidden": with_copies(outer.hidden),
            "read_only": (*with_copies(outer.read_only), worktree.shared_git_dir),
            "aliases": dict.fromkeys((*outer.aliases, outer.root), worktree.workspace),
        }
    )
