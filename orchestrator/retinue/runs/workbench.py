"""A task's folder, and its calls to the tools that work there. Those run on its worker."""

from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from retinue import events
from retinue.events import Event
from retinue.runs.isolation import Isolation
from retinue.tasks import Result
from retinue.tools.source import UNKNOWN_OUTCOME, Output
from retinue.toolsets.catalogue import Tool
from retinue_protocol.arguments import ToolError
from retinue_protocol.conversation import Call
from retinue_protocol.workspace import Workspace

if TYPE_CHECKING:
    from retinue.runs.calls import OpenCall
    from retinue.runs.task import LiveTask

_READ_TRIES = 3


class Workbench:
    workspace: Workspace

    def __init__(self, task: "LiveTask", past: list[Event]) -> None:
        self._changed: dict[str, None] = {}
        self.isolation = Isolation(task, past)
        self._task = task
        self._seen: dict[str, str] = {}
        for event in past:
            if isinstance(event, events.FilesTouched):
                self._note(event)

    async def open(self, builds_on: Result | None) -> None:
        parent = self._task.parent
        outer = parent.workbench.workspace if parent else self._task.run.surroundings.workspace
        self.workspace = await self.isolation.enter(outer, builds_on)

    async def close(self, children: tuple[Result, ...]) -> dict[str, Any]:
        """The fields of the task's result that say what it changed."""
        theirs = (path for child in children if not child.worktree for path in child.files_changed)
        changed = tuple(dict.fromkeys((*self._changed, *theirs)))
        return {"files_changed": changed} | await self.isolation.leave(changed)

    def note(
        self, seen: dict[str, str], changed: tuple[str, ...], call_id: str | None = None, before: str | None = None
    ) -> None:
        changed = tuple(path.removeprefix(f"{self.workspace.root}/") for path in changed)
        before = before and self._task.run.services.setup.variables.hide(before)
        touched = events.FilesTouched(seen=seen, changed=changed, call_id=call_id, before=before)
        self._task.emit(touched)
        self._note(touched)

    async def run(self, tool: Tool, arguments: dict[str, Any], caller: "OpenCall") -> Output:
        call = Call(id=caller.id, name=tool.name, arguments=to_json(arguments).decode())
        approved, losses = False, 0
        while True:
            attempt = await self._task.placement.started_attempt()
            outcome = await attempt.run_tool(call, self.workspace, self._seen, approved)
            if outcome is None:
                if not tool.read_only or (losses := losses + 1) >= _READ_TRIES:
                    raise ToolError(
                        f"the worker was lost during this call, with its background commands. {UNKNOWN_OUTCOME}"
                    )
            elif outcome.needs_approval and not approved:
                await self._task.run.approvals.obtain(tool, arguments, caller, outcome.needs_approval)
                approved = True
            else:
                if outcome.seen or outcome.changed:
                    self.note(outcome.seen, outcome.changed, call.id, outcome.before)
                return Output(outcome.text, outcome.is_error, outcome.images)

    def _note(self, event: events.FilesTouched) -> None:
        self._seen |= event.seen
        self._changed |= dict.fromkeys(event.changed)
