"""What runs and tasks have done so far, derived from their events."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from retinue import events
from retinue.errors import JournalError
from retinue.events import Event
from retinue.journal.store import Journal
from retinue.tasks import Result
from retinue.tools.source import UNKNOWN_OUTCOME
from retinue.toolsets.report import Notice
from retinue_protocol.conversation import Entry, ToolResult, Usage, open_calls

_STOPPED = f"The task was stopped during this call. {UNKNOWN_OUTCOME}"


@dataclass(slots=True, eq=False)
class Past:
    """A task as the journal has it. A new task has only the event that created it."""

    created: events.TaskCreated
    later: list[Event] = field(default_factory=list)
    children: "list[Past]" = field(default_factory=list)
    result: Result | None = None


@dataclass(slots=True)
class PastRun:
    started: events.RunStarted
    seq: int = 0
    roots: list[Past] = field(default_factory=list)
    tasks: int = 0
    usage: Usage = field(default_factory=Usage)
    finished: events.RunFinished | None = None
    is_cancelled: bool = False
    notices: dict[Notice, None] = field(default_factory=dict)

    def results(self) -> list[Result]:
        of_run = {"notices": tuple(self.notices), "degraded": any(n.level == "degraded" for n in self.notices)}
        return [root.result.model_copy(update=of_run) for root in self.roots if root.result]


async def read_run(journal: Journal, run_id: str) -> PastRun | None:
    """A run's tree. Only the tasks that have not finished keep their events."""
    run, tasks = None, dict[str, Past]()
    async for event in journal.events(run_id):
        if isinstance(event, events.RunStarted):
            run = PastRun(event)
        if run is None or event.seq != run.seq + 1:
            raise JournalError(f"the journal lacks some events of the run {run_id}, so that run can't be used")
        run.seq = event.seq
        if isinstance(event, events.TurnFinished | events.Compacted):
            run.usage += event.usage
        if isinstance(event, events.TaskCreated):
            tasks[event.task_id] = Past(event)
            (tasks[event.parent_id].children if event.parent_id else run.roots).append(tasks[event.task_id])
            run.tasks += event.parent_id is not None
        elif isinstance(event, events.TaskFinished):
            task = tasks[event.task_id]
            children = tuple(child.result for child in task.children if child.result)
            task.result, task.later = event.result.model_copy(update={"children": children}), []
        elif isinstance(event, events.RunFinished):
            run.finished = event
        elif isinstance(event, events.Noticed):
            run.notices[event.notice] = None
        elif event.task_id:
            tasks[event.task_id].later.append(event)
        elif isinstance(event, events.CancelAsked):
            run.is_cancelled = True
    return run


async def read_history(journal: Journal, run_id: str, task_id: str) -> list[Entry]:
    """A task's conversation, from the start of the first task that it continues."""
    chain: list[list[Event]] = []
    link: tuple[str, str] | None = (run_id, task_id)
    while link:
        past = [event async for event in journal.events(link[0], task_id=link[1])]
        if chain and _was_refused(past):
            del past[1:]
        else:
            chain.append(past)
        is_whole = any(isinstance(event, events.Compacted) for event in past)
        link = past[0].continues if past and isinstance(past[0], events.TaskCreated) and not is_whole else None
    return history_of(event for past in reversed(chain) for event in past)


def _was_refused(past: list[Event]) -> bool:
    """The provider would not take its prompt, which would fail every later turn of the conversation too."""
    turns = [event for event in past if isinstance(event, events.TurnFinished | events.TurnFailed)]
    kinds = [turn.kind for turn in turns if isinstance(turn, events.TurnFailed)]
    return len(kinds) == len(turns) > 0 and kinds[-1] in ("rejected", "overflow")


def unheard(past: Iterable[Event]) -> list[str]:
    """The messages that a task was sent, and has yet to read. It reads all that there are at once."""
    messages = []
    for event in past:
        if isinstance(event, events.TaskSteered):
            messages.append(event.text)
        elif isinstance(event, events.PromptAdded):
            messages = []
    return messages


def history_of(past: Iterable[Event]) -> list[Entry]:
    """The conversation as the task's model would next see it."""
    history: list[Entry] = []
    for event in past:
        match event:
            case events.TaskCreated(task=task):
                # The task that this one continues may have been stopped in the middle of a turn.
                history += [ToolResult(call_id=call.id, text=_STOPPED, is_error=True) for call in open_calls(history)]
                history.append(task.opening)
            case events.PromptAdded(prompt=prompt):
                history.append(prompt)
            case events.TurnFinished(reply=reply):
                history.append(reply)
            case events.CallFinished(result=result, inner=False):
                history.append(result)
            case events.Compacted():
                history = list(event.history)
    return history


@dataclass(slots=True)
class Tally:
    """A task's own counts. The same events keep it while the task runs and rebuild it afterwards."""

    attempts: int = 0
    turns: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    usage: Usage = field(default_factory=Usage)
    plan: tuple[events.PlanItem, ...] = ()
    last_words: str = ""
    last_results: list[str] = field(default_factory=list)

    def add(self, event: Event) -> None:
        match event:
            case events.TurnFinished(reply=reply):
                self.turns += 1
                self.usage += event.usage
                self.last_words = reply.text.strip() or self.last_words
                if reply.calls:
                    self.last_results = []
            case events.CallFinished(result=result):
                self.tool_calls += 1
                self.tool_errors += result.is_error
                if not event.inner:
                    self.last_results.append(f"{event.tool}: {result.text}")
            case events.PlanChanged(items=items):
                self.plan = items
            case events.Compacted():
                self.usage += event.usage
            case events.AttemptStarted():
                self.attempts = event.attempt
