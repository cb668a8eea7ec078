"""One task's conversation, as text to read."""

from collections.abc import Iterable, Iterator

from retinue import Event
from retinue.cli.display import wording
from retinue.cli.text import count, one_line

_SHOWN_CHARS = 2000


def transcript(events: Iterable[Event], *, whole: bool) -> Iterator[str]:
    """Only headings start in the first column, so nothing in a message can pass for one."""
    for event in events:
        for heading, body, may_be_cut in _entries(event):
            if may_be_cut and not whole and len(body) > _SHOWN_CHARS:
                body = (
                    f"{body[:_SHOWN_CHARS]}\n[{count(len(body) - _SHOWN_CHARS, 'more character')}; --full shows them]"
                )
            yield one_line(heading, 300)
            yield from (f"    {line}".rstrip() for line in body.splitlines())


def _entries(event: Event) -> Iterator[tuple[str, str, bool]]:
    match event.type:
        case "task_created":
            earlier = (
                f", which continues task {event.continues[1]} of run {event.continues[0]}" if event.continues else ""
            )
            yield f"task {event.task_id}{earlier}:", event.task.opening.text, False
        case "attempt_started":
            yield f"attempt {event.attempt}, with {', '.join(event.toolsets) or 'no tools'}", "", False
        case "attempt_lost":
            yield "its worker was lost:", event.reason, True
        case "prompt_added":
            yield "message:", event.prompt.text, True
        case "turn_finished" if event.reply.text.strip():
            yield f"{event.model} says:", event.reply.text, False
        case "turn_failed":
            yield f"a request to {event.model} failed:", event.message, True
        case "compacted":
            yield "its conversation was shortened to fit the model's window", "", False
        case "call_started":
            verb = "refused call" if event.refused else "call from a script" if event.inner else "call"
            yield f"{verb} {event.call.name} [{event.call.id}]:", event.call.arguments, True
        case "call_finished":
            images = "".join(f"\n[{image.media_type}]" for image in event.result.images)
            kind = "error" if event.result.is_error else "result"
            yield f"{kind} of {event.tool} [{event.result.call_id}]:", event.result.text + images, True
        case "question_asked":
            yield "question:", event.question.text, True
        case "question_answered":
            yield "accepted" if event.accepted else "declined", "", False
        case "task_finished":
            result = event.result
            facts = [wording.calls(result.tool_calls, result.tool_errors), *wording.spending(result.usage)]
            heading = f"{wording.spoken(result.status)} in {wording.duration(result.seconds)}, {', '.join(facts)}"
            yield heading, result.error or "", False
