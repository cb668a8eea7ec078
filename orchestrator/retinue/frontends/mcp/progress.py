"""Follows a run for a calling agent: progress while it works, and then its results in a bounded size."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_core import to_json

from retinue import Event, Result

PAGE_CHARS = 40_000
_ALWAYS_INLINE = 400
_FILES_SHOWN = 30

Step = tuple[float, float, str]
Report = Callable[[float, float, str], Awaitable[None]]


class Progress:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._states: dict[str, str] = {}
        self._warnings: dict[str, None] = {}
        self._ended = 0
        self._steps = 0

    def note(self, event: Event) -> Step | None:
        match event.type:
            case "noticed" if event.notice.level != "note":
                self._warnings[event.notice.text] = None  # a resumed run says them again
            case "task_created" if event.parent_id is None:
                self._states[event.task_id] = "queued"
            case "attempt_started" if event.task_id in self._states:
                self._states[event.task_id] = "running"
                return self._step(f"task {event.task_id} started")
            case "call_started":
                return self._step(f"task {event.task_id} calls {event.call.name}")
            case "call_progressed":
                return self._step(f"task {event.task_id}: {event.message or 'a call is under way'}")
            case "task_finished" if event.task_id in self._states:
                self._ended, self._steps = self._ended + 1, 0
                return self._ended, len(self._states), f"task {event.task_id}: {event.result.status}"
        return None

    def _step(self, message: str) -> Step:
        # Progress has to rise with each notification, so steps creep towards the next whole task.
        self._steps += 1
        return self._ended + self._steps / (self._steps + 10), len(self._states), message

    def digest(self, status: str, results: list[Result]) -> dict[str, Any]:
        """Every status is inline. Long summaries share one page between them."""
        states = dict.fromkeys(self._states, status) if status == "interrupted" else self._states
        entries: dict[str, dict[str, Any]] = {task_id: {"status": state} for task_id, state in states.items()}
        room = PAGE_CHARS
        for index, result in enumerate(sorted(results, key=lambda result: len(summary_of(result)))):
            entries[result.task_id] = entry = _entry(result, max(room // (len(results) - index), _ALWAYS_INLINE))
            room -= len(entry["summary"])
        listed = [{"task_index": int(key) - 1, "task_id": key, **entries[key]} for key in sorted(entries, key=int)]
        warnings = {"warnings": list(self._warnings)} if self._warnings else {}
        return {"run_id": self._run_id, "status": status, "results": listed, **warnings}


def summary_of(result: Result) -> str:
    return result.text if result.output is None else to_json(result.output).decode()


def _entry(result: Result, room: int) -> dict[str, Any]:
    summary = summary_of(result)
    facts = {
        "next_offset": room if len(summary) > room else None,
        "error": result.error and result.error[:_ALWAYS_INLINE],
        "toolsets": list(result.toolsets),
        "branch": result.branch,
        "files_changed": list(result.files_changed[:_FILES_SHOWN]),
        "more_files_changed": max(len(result.files_changed) - _FILES_SHOWN, 0),
        "tool_errors": result.tool_errors,
        "tokens": result.usage.tokens,
        "cost": result.usage.cost,
    }
    always = {"status": result.status, "summary": summary[:room], "tool_calls": result.tool_calls}
    return always | {key: value for key, value in facts.items() if value}
