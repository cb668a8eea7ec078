"""A run in plain lines: its steps as they happen, and how it went."""

from collections import Counter
from collections.abc import Iterator

from retinue import Event
from retinue.cli.display import wording
from retinue.cli.display.board import Board, Row
from retinue.cli.text import count, one_line

_NAMED = 3


def step(event: Event, board: Board) -> str | None:
    """The top-level agent's calls, each sub-agent's start and end, and any task's trouble."""
    if not (row := board.rows.get(event.task_id)):
        return None
    is_sub_agent = bool(row.parent or len(board.roots) > 1)
    match event.type:
        case "attempt_started" if is_sub_agent:
            return f"started{' again' if event.attempt > 1 else ''}: {one_line(row.goal, 100)}"
        case "call_started" if not is_sub_agent:
            return f"{'could not call' if event.refused else 'calls'} {wording.call_in_brief(event)}"
        case "task_finished" if is_sub_agent:
            facts = [wording.calls(row.calls, row.errors), *wording.spending(row.usage)]
            outcome = f"{wording.spoken(row.state)} in {wording.duration(event.result.seconds)}, {', '.join(facts)}"
            return f"{outcome}: {row.remark}" if row.remark else outcome
        case "turn_failed":
            return f"a model request failed: {one_line(event.message, 200)}"
        case "attempt_lost":
            return f"lost its worker: {one_line(event.reason, 200)}"
    return None


def doubts(board: Board) -> Iterator[str]:
    """Reasons not to trust an answer that reads well. The model need not mention them."""
    rows = board.rows.values()
    if failed := [row for row in rows if row.has_failed and row.parent and not row.parent.has_failed]:
        first = f"{failed[0].id} {wording.spoken(failed[0].state)}: {failed[0].remark}"
        yield (
            f"{len(failed):,} sub-agents did not complete ({_ids(failed)}); {first}" if failed[1:] else f"task {first}"
        )
    if empty := [row for row in rows if row.status == "completed" and row.calls == row.errors > 0]:
        tasks, their = ("task", "its") if len(empty) == 1 else ("tasks", "their")
        yield f"{tasks} {_ids(empty)} completed, but all {their} tool calls failed; {empty[0].last_error}"


def summary(board: Board, status: str | None = None) -> str:
    """`status` stands in for the run's own, which an unfinished run lacks."""
    assert board.started
    status = status or (board.finished.status if board.finished else "interrupted")
    degraded = " but degraded" if status == "completed" and board.finished and board.finished.degraded else ""
    time = f"{'in' if status == 'completed' else 'after'} {wording.duration(board.seconds())}"
    parts = [f"{wording.spoken(status)}{degraded} {time}"]
    if len(board.rows) > 1:
        others = Counter(wording.spoken(row.state) for row in board.rows.values() if row.has_failed)
        ends = ", ".join(f"{number:,} {state}" for state, number in sorted(others.items()))
        parts.append(count(len(board.rows), "task") + (f" ({ends})" if ends else ""))
    if board.calls:
        refused = f" ({board.refusals.total():,} refused: {_some(list(board.refusals))})" if board.refusals else ""
        parts.append(count(board.calls, "call") + refused)
    return " · ".join([*parts, *wording.spending(board.usage), f"run {short_id(board.started.run_id)}"])


def short_id(run_id: str) -> str:
    """Its random end, which is enough for any command that takes a run."""
    return run_id.rpartition("-")[2]


def _ids(rows: list[Row]) -> str:
    return _some([row.id for row in rows])


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")
