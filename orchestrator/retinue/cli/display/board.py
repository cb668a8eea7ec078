"""The state of a run's tasks, kept up from its events. A live run and a journalled one look the same here."""

from collections import Counter
from dataclasses import dataclass, field

from retinue import Event, Notice, Usage, events
from retinue.cli.display.wording import call_in_brief
from retinue.cli.text import one_line

GOING = ("running", "asking", "waiting")
_KEPT_CHARS = 200


@dataclass(slots=True, eq=False)
class Row:
    id: str
    goal: str
    parent: "Row | None"
    children: "list[Row]" = field(default_factory=list)
    status: str | None = None
    """Its final status."""
    remark: str = ""
    """Why it ended, or what holds it up."""
    began: float | None = None
    ended: float | None = None
    usage: Usage = field(default_factory=Usage)
    """Of this task and everything under it."""
    calls: int = 0
    errors: int = 0
    last_error: str = ""
    open_calls: dict[str, tuple[events.CallStarted, str]] = field(default_factory=dict)
    """Each with the progress that it last reported."""
    questions: set[str] = field(default_factory=set)
    open_children: int = 0

    @property
    def state(self) -> str:
        if self.status or self.began is None:
            return self.status or "queued"
        return "asking" if self.questions else "waiting" if self.open_children and not self._works else "running"

    @property
    def _works(self) -> bool:
        return any(started.call.name != "delegate_task" for started, _ in self.open_calls.values())

    @property
    def has_failed(self) -> bool:
        return self.status not in (None, "completed")

    @property
    def current_call(self) -> str:
        if not self.open_calls:
            return ""
        started, progress = next(reversed(self.open_calls.values()))
        more = f"(+{len(self.open_calls) - 1}) " if len(self.open_calls) > 1 else ""
        return more + (f"{started.call.name} {progress}" if progress else call_in_brief(started))


class Board:
    def __init__(self) -> None:
        self.started: events.RunStarted | None = None
        self.finished: events.RunFinished | None = None
        self.rows: dict[str, Row] = {}
        self.roots: list[Row] = []
        self.notices: dict[Notice, None] = {}
        self.usage = Usage()
        self.calls = 0
        self.refusals = Counter[str]()
        """The calls that were not approved, by tool."""
        self.server_calls = Counter[str]()
        self.server_errors = Counter[str]()
        self.last_at = 0.0
        self._origin = 0.0

    def seconds(self, now: float | None = None) -> float:
        """How long the run has worked. The time between an interruption and the resume does not count."""
        return max(now or 0, self.last_at) - self._origin

    def add(self, event: Event) -> None:
        match event.type:
            case "run_started":
                self.started, self._origin = event, event.at
            case "run_resumed":
                self._resume(event.at - self.last_at)
            case "run_finished":
                self.finished = event
            case "noticed":
                self.notices[event.notice] = None
            case "task_created":
                self._create(event)
            case _ if row := self.rows.get(event.task_id):
                self._update(row, event)
        self.last_at = event.at

    def _resume(self, gap: float) -> None:
        self._origin += gap
        for row in self.rows.values():
            if not row.status:
                row.began = None
                row.open_calls.clear()
                row.questions.clear()

    def _create(self, event: events.TaskCreated) -> None:
        parent = self.rows.get(event.parent_id or "")
        goal = f"{event.task.agent}: {event.task.goal}" if event.task.agent else event.task.goal
        row = self.rows[event.task_id] = Row(event.task_id, one_line(goal, _KEPT_CHARS), parent)
        (parent.children if parent else self.roots).append(row)
        if parent:
            parent.open_children += 1

    def _update(self, row: Row, event: Event) -> None:
        match event.type:
            case "attempt_started":
                row.began, row.remark = row.began or event.at, ""
            case "task_stalled":
                row.remark = one_line(f"needs {event.waits_for}", _KEPT_CHARS)
            case "attempt_lost":
                row.remark = "its worker was lost"
            case "turn_failed":
                row.remark = one_line(f"retrying: {event.message}", _KEPT_CHARS)
            case "turn_finished" | "compacted":
                row.remark = ""
                self._spend(row, event.usage)
            case "call_started":
                row.open_calls[event.call.id] = event, ""
                if event.server:
                    self.server_calls[event.server] += 1
            case "call_progressed" if event.call_id in row.open_calls:
                share = f"{event.progress / event.total:.0%} " if event.total else ""
                progress = one_line(share + (event.message or ""), _KEPT_CHARS)
                row.open_calls[event.call_id] = row.open_calls[event.call_id][0], progress
            case "call_finished":
                self._close_call(row, event)
            case "question_asked":
                row.questions.add(event.question.id)
            case "question_answered":
                row.questions.discard(event.question_id)
            case "task_finished":
                row.status, row.ended = event.result.status, event.at
                row.remark = one_line(event.result.error or "", _KEPT_CHARS)
                row.open_calls.clear()
                if row.parent:
                    row.parent.open_children -= 1

    def _spend(self, row: Row | None, usage: Usage) -> None:
        self.usage += usage
        while row:
            row.usage += usage
            row = row.parent

    def _close_call(self, row: Row, event: events.CallFinished) -> None:
        started, _ = row.open_calls.pop(event.result.call_id, (None, ""))
        row.calls += 1
        self.calls += 1
        if event.unapproved:
            self.refusals[event.tool] += 1
        if event.result.is_error:
            row.errors += 1
            row.last_error = one_line(f"{event.tool}: {event.result.text[: 4 * _KEPT_CHARS]}", _KEPT_CHARS)
            if started and started.server:
                self.server_errors[started.server] += 1
