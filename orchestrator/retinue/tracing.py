"""OpenTelemetry spans by the GenAI conventions, drawn from the event stream. They hold no prompts and no results."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from retinue import events
from retinue.events import Event
from retinue_protocol.conversation import Usage

if TYPE_CHECKING:
    from opentelemetry.trace import Span


def tracer_listener() -> Callable[[Event], None] | None:
    """A host that has a tracer has loaded the library. Nobody else pays for it."""
    return _Spans().note if "opentelemetry.sdk.trace" in sys.modules else None


class _Spans:
    def __init__(self) -> None:
        from opentelemetry import context, trace

        self._trace = trace
        self._current = context.get_current
        self._tracer = trace.get_tracer("retinue")
        self._callers: dict[str, Any] = {}
        self._open: dict[str, dict[tuple[str, str | None], Span]] = {}

    def note(self, event: Event) -> None:
        spans = self._open.setdefault(event.run_id, {})
        task = spans.get((event.task_id, None))
        match event:
            case events.RunStarted() | events.RunResumed():
                self._callers[event.run_id] = self._current()  # these are emitted in the caller's own context
            case events.TaskCreated(parent_id=parent_id):
                parent = spans.get((parent_id or "", event.call_id)) or spans.get((parent_id or "", None))
                name = event.task.agent or ("sub-agent" if parent_id else "agent")
                spans[event.task_id, None] = self._start_agent(name, event, parent)
            case events.AttemptStarted() if task is None:  # it was created before a resume
                parent_id = event.task_id.rpartition(".")[0]
                name = "sub-agent" if parent_id else "agent"
                spans[event.task_id, None] = self._start_agent(name, event, spans.get((parent_id, None)))
            case events.TurnFinished():
                facts = {"provider.name": event.provider, "request.model": event.model, **_counts(event.usage)}
                self._start("chat", event.model, event, task, facts, event.seconds).end(int(event.at * 1e9))
            case events.CallStarted(call=call):
                facts = {"tool.name": call.name, "tool.call.id": call.id}
                spans[event.task_id, call.id] = self._start("execute_tool", call.name, event, task, facts)
            case events.CallFinished(result=result):
                self._end(spans.pop((event.task_id, result.call_id), None), "tool_error" if result.is_error else None)
            case events.TaskFinished(result=result):
                self._end(
                    spans.pop((event.task_id, None), None), None if result.status == "completed" else result.status
                )
            case events.RunFinished():
                self._callers.pop(event.run_id, None)
                for span in self._open.pop(event.run_id).values():
                    self._end(span, "cancelled")

    def _start_agent(self, name: str, event: Event, parent: "Span | None") -> "Span":
        facts = {"agent.name": name, "agent.id": f"{event.run_id}/{event.task_id}", "conversation.id": event.run_id}
        return self._start("invoke_agent", name, event, parent, facts)

    def _start(
        self, operation: str, subject: str, event: Event, parent: "Span | None", facts: dict[str, Any], ago: float = 0
    ) -> "Span":
        return self._tracer.start_span(
            f"{operation} {subject}",
            self._trace.set_span_in_context(parent) if parent else self._callers.get(event.run_id),
            self._trace.SpanKind.CLIENT if operation == "chat" else self._trace.SpanKind.INTERNAL,
            {f"gen_ai.{key}": value for key, value in {"operation.name": operation, **facts}.items()},
            start_time=int((event.at - ago) * 1e9),
        )

    def _end(self, span: "Span | None", error: str | None) -> None:
        if span and error:
            span.set_attribute("error.type", error)
            span.set_status(self._trace.StatusCode.ERROR)
        if span:
            span.end()


def _counts(usage: Usage) -> dict[str, Any]:
    return {
        "usage.input_tokens": usage.input_tokens,
        "usage.output_tokens": usage.output_tokens,
        "usage.cache_read.input_tokens": usage.cache_read_tokens,
        "usage.cache_creation.input_tokens": usage.cache_write_tokens,
    }
