"""Children's results as their parent reads them: every status inline, and long summaries behind handles."""

from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from retinue.tasks import Result
from retinue.tools.source import Output

if TYPE_CHECKING:
    from retinue.runs.children import Child
    from retinue.runs.task import LiveTask

_ALWAYS_INLINE = 400
_PREVIEW = 200
_FILES_SHOWN = 30


async def digest(children: "list[Child]", parent: "LiveTask") -> Output:
    # Marked before any wait, so that two calls of one turn can't both deliver a result.
    fresh = {child.id: child.result for child in children if child.result and not child.delivered}
    for child in children:
        child.delivered |= child.id in fresh
    summaries = {task_id: _summary(result) for task_id, result in fresh.items()}
    longest = _longest_inline(sorted(map(len, summaries.values())), parent)
    entries: list[dict[str, Any]] = []
    for index, child in enumerate(children):
        entry: dict[str, Any] = {"task_index": index, "task_id": child.id, "status": child.status}
        if result := fresh.get(child.id):
            entry["summary"] = summary = summaries[child.id]
            if len(summary) > longest:
                entry["summary"] = summary[: _PREVIEW if longest == _ALWAYS_INLINE else longest] + "…"
                entry["handle"] = await parent.run.services.journal.keep_text(parent.run.id, summary)
                entry["chars"] = len(summary)
            entry |= _facts(result)
        elif child.result:
            entry["note"] = "you were given its result earlier"
        entries.append(entry)
    # Waiting for work that is still going on is not a loop.
    gist = repr([(result.status, result.text) for result in fresh.values()]) if len(fresh) == len(children) else ""
    return Output(to_json({"results": entries}).decode(), whole=True, delivers=tuple(fresh), gist=gist)


def _summary(result: Result) -> str:
    return result.text if result.output is None else to_json(result.output).decode()


def _longest_inline(sizes: list[int], parent: "LiveTask") -> int:
    """Short summaries take what they need, and the long ones share what is left."""
    room = 2 * parent.room
    most = parent.run.config.delegation.max_summary_chars or room
    for index, size in enumerate(sizes):
        share = room // (len(sizes) - index)
        if min(size, most) > share:
            return max(share, min(most, _ALWAYS_INLINE))
        room -= min(size, most)
    return most


def _facts(result: Result) -> dict[str, Any]:
    facts = {
        "error": result.error and result.error[:_ALWAYS_INLINE],
        "toolsets": result.toolsets,
        "branch": result.branch,
        "remark": result.remark,
        "files_changed": result.files_changed[:_FILES_SHOWN],
        "more_files_changed": max(len(result.files_changed) - _FILES_SHOWN, 0),
        "tool_errors": result.tool_errors,
        "tokens": result.usage.tokens,
        "cost": result.usage.cost and round(result.usage.cost, 6),
    }
    # That a child made no calls is worth saying: it may claim work that it never did.
    return {"tool_calls": result.tool_calls} | {key: value for key, value in facts.items() if value}
