"""What happens in a run. The journal stores these, and every live view is drawn from them."""

from typing import Any, Literal, get_args

from retinue.questions import Question
from retinue.runs.options import RunOptions
from retinue.tasks import Result, Status, Task
from retinue.toolsets.grant import Grant, Layer
from retinue.toolsets.report import Notice
from retinue.worktrees.records import Worktree
from retinue_protocol.conversation import Call, Entry, Prompt, Reply, ToolResult, Usage
from retinue_protocol.record import Record


class _Event(Record):
    # Stamped as the event is emitted.
    run_id: str = ""
    seq: int = 0
    """Counts a run's journalled events from 1. It is 0 for those that are only shown live."""
    at: float = 0
    task_id: str = ""
    attempt: int = 0


class RunStarted(_Event):
    type: Literal["run_started"] = "run_started"
    title: str
    options: RunOptions
    grant: Grant
    servers: tuple[str, ...]


class RunResumed(_Event):
    type: Literal["run_resumed"] = "run_resumed"


class Noticed(_Event):
    type: Literal["noticed"] = "noticed"
    notice: Notice


class TaskCreated(_Event):
    type: Literal["task_created"] = "task_created"
    task: Task
    parent_id: str | None = None
    call_id: str | None = None
    """The parent's call that asked for it."""
    background: bool = False
    continues: tuple[str, str] | None = None
    """The run and the task whose conversation it carries on."""


class TaskGranted(_Event):
    type: Literal["task_granted"] = "task_granted"
    layers: tuple[Layer, ...]
    """What its grant has on top of its parent's."""


class TaskSteered(_Event):
    """The task will read this before its next turn."""

    type: Literal["task_steered"] = "task_steered"
    text: str


class CancelAsked(_Event):
    """For the task, or with no `task_id` for the run. The final statuses follow, if need be after a resume."""

    type: Literal["cancel_asked"] = "cancel_asked"


class WorktreeMade(_Event):
    type: Literal["worktree_made"] = "worktree_made"
    worktree: Worktree


class TaskStalled(_Event):
    type: Literal["task_stalled"] = "task_stalled"
    waits_for: str


class AttemptStarted(_Event):
    type: Literal["attempt_started"] = "attempt_started"
    worker: str
    toolsets: tuple[str, ...]


class AttemptLost(_Event):
    type: Literal["attempt_lost"] = "attempt_lost"
    reason: str


class PromptAdded(_Event):
    type: Literal["prompt_added"] = "prompt_added"
    prompt: Prompt
    delivers: tuple[str, ...] = ()
    """The background tasks whose results it holds."""


class TextStreamed(_Event):
    type: Literal["text_streamed"] = "text_streamed"
    text: str


class TurnFinished(_Event):
    type: Literal["turn_finished"] = "turn_finished"
    model: str
    provider: str
    reply: Reply
    usage: Usage
    seconds: float
    context_length: int | None = None


class TurnFailed(_Event):
    type: Literal["turn_failed"] = "turn_failed"
    model: str
    kind: str
    message: str


class Compacted(_Event):
    type: Literal["compacted"] = "compacted"
    history: tuple[Entry, ...]
    usage: Usage


class CallStarted(_Event):
    type: Literal["call_started"] = "call_started"
    call: Call
    server: str | None = None
    refused: bool = False
    inner: bool = False
    """A script made it, so it is no part of the conversation."""


class CallProgressed(_Event):
    type: Literal["call_progressed"] = "call_progressed"
    call_id: str
    progress: float
    total: float | None = None
    message: str | None = None


class CallFinished(_Event):
    type: Literal["call_finished"] = "call_finished"
    tool: str
    result: ToolResult
    inner: bool = False
    delivers: tuple[str, ...] = ()
    unapproved: bool = False
    """It needed approval, and did not get it."""


class FilesTouched(_Event):
    type: Literal["files_touched"] = "files_touched"
    seen: dict[str, str]
    changed: tuple[str, ...]
    call_id: str | None = None
    before: str | None = None
    """What write_file found in the file, for a diff. None if that is long or needed approval."""


class PlanItem(Record):
    id: str
    content: str
    status: Literal["pending", "in_progress", "completed", "cancelled"]


class PlanChanged(_Event):
    type: Literal["plan_changed"] = "plan_changed"
    items: tuple[PlanItem, ...]


class QuestionAsked(_Event):
    type: Literal["question_asked"] = "question_asked"
    question: Question


class QuestionAnswered(_Event):
    type: Literal["question_answered"] = "question_answered"
    question_id: str
    accepted: bool


class TaskFinished(_Event):
    type: Literal["task_finished"] = "task_finished"
    result: Result
    """Without its children, which have events of their own."""


class RunFinished(_Event):
    type: Literal["run_finished"] = "run_finished"
    status: Status
    usage: Usage
    degraded: bool


Event = (
    RunStarted
    | RunResumed
    | Noticed
    | TaskCreated
    | TaskGranted
    | TaskSteered
    | CancelAsked
    | WorktreeMade
    | TaskStalled
    | FilesTouched
    | PlanChanged
    | AttemptStarted
    | AttemptLost
    | PromptAdded
    | TextStreamed
    | TurnFinished
    | TurnFailed
    | Compacted
    | CallStarted
    | CallProgressed
    | CallFinished
    | QuestionAsked
    | QuestionAnswered
    | TaskFinished
    | RunFinished
)
LIVE_ONLY = ("text_streamed", "call_progressed")
BY_TYPE: dict[Any, type[Event]] = {cls.model_fields["type"].default: cls for cls in get_args(Event)}
