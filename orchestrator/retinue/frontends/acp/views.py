"""Where a task appears: as the session itself, as a sub-agent, or as a tool call in the session."""

import json
from collections.abc import Iterator
from typing import Any

from acp import schema

from retinue import Question, Result, events
from retinue.frontends.acp.cards import Card
from retinue.frontends.acp.editor import Update
from retinue.frontends.acp.markdown import block, code, one_line

_RESTARTED = "\n\n*(That reply broke off.)*\n\n"


class View:
    """The top-level task, whose transcript is the session's."""

    def __init__(self, session_id: str, created: events.TaskCreated, folder: str) -> None:
        self.session_id = session_id
        self.folder = folder
        self.name = f"Sub-agent {created.task_id}" if created.parent_id else ""
        self.cards: dict[str, Card] = {}
        self._key = f"{created.run_id}/{created.task_id}"
        self._streamed: list[str] = []

    def say(self, text: str) -> Iterator[Update]:
        if text:
            yield self.session_id, schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))

    def stream(self, text: str) -> Iterator[Update]:
        self._streamed.append(text)
        return self.say(text)

    def end_turn(self, reply: str) -> Iterator[Update]:
        """Say what was not streamed. What was can't be taken back, so a reply that starts again is marked."""
        streamed, self._streamed = "".join(self._streamed), []
        return self.say(reply.removeprefix(streamed) if reply.startswith(streamed) else _RESTARTED + reply)

    def plan(self, items: tuple[events.PlanItem, ...]) -> Iterator[Update]:
        entries = [
            schema.PlanEntry(content=item.content, priority="medium", status=item.status)
            for item in items
            if item.status != "cancelled"
        ]
        yield self.session_id, schema.AgentPlanUpdate(entries=entries)

    def start_call(self, event: events.CallStarted) -> Iterator[Update]:
        card = self._card(event.call.id, event.call.name, json.loads(event.call.arguments or "{}"))
        return self._show_start(card)

    def ask(self, question: Question) -> Iterator[Update]:
        if question.kind == "approval":
            card = self._card(question.call_id or question.id, question.tool or "", question.arguments or {})
            yield self.session_id, card.show("pending")

    def answered(self, call_id: str | None, accepted: bool) -> Iterator[Update]:
        if accepted and (card := self.cards.get(call_id or "")) and card.is_shown:
            yield self.session_id, card.show("in_progress")

    def end_call(self, call_id: str, text: str, *, failed: bool) -> Iterator[Update]:
        if (card := self.cards.pop(call_id, None)) and card.is_shown:
            yield self.session_id, card.finish(text, failed=failed)

    def start(self) -> Iterator[Update]:
        return iter(())

    def end(self, result: Result | None) -> Iterator[Update]:
        """With no result, its run was interrupted."""
        # A worktree's set-up command is asked about like a call, but no event ends it.
        failed = result is None or result.status != "completed"
        for call_id in list(self.cards):
            yield from self.end_call(call_id, f"The task ended: {_cause(result)}", failed=failed)

    def _show_start(self, card: Card) -> Iterator[Update]:
        yield self.session_id, card.show("in_progress")

    def _card(self, call_id: str, tool: str, arguments: dict[str, Any]) -> Card:
        if call_id not in self.cards:
            self.cards[call_id] = Card(f"{self._key}/{call_id}", tool, arguments, self.folder, self.name)
        return self.cards[call_id]


class SubagentView(View):
    """A child with a transcript of its own."""

    def __init__(self, session_id: str, created: events.TaskCreated, parent: View) -> None:
        super().__init__(f"{session_id}/{created.run_id}/{created.task_id}", created, parent.folder)
        self._parent_id = parent.session_id
        self._open_questions = 0

    def announce(self, created: events.TaskCreated) -> Iterator[Update]:
        yield self._report(title=one_line(created.task.goal), capabilities={"cancel": {}})
        brief = schema.TextContentBlock(text=created.task.opening.text)
        yield (
            self.session_id,
            schema.SessionUpdateSessionMessage(
                message_id=self._key,
                sender_session_id=self._parent_id,
                recipient_session_id=self.session_id,
                content=[brief],
            ),
        )

    def start(self) -> Iterator[Update]:
        yield self._report(state={"state": "requires_action" if self._open_questions else "running"}, cwd=self.folder)

    def ask(self, question: Question) -> Iterator[Update]:
        self._open_questions += 1
        yield from (*super().ask(question), *self.start())

    def answered(self, call_id: str | None, accepted: bool) -> Iterator[Update]:
        self._open_questions -= 1
        yield from (*super().answered(call_id, accepted), *self.start())

    def end(self, result: Result | None) -> Iterator[Update]:
        yield from super().end(result)
        state: dict[str, Any] = {"state": "idle", "stopReason": "cancelled"}
        if result and result.status == "completed":
            state["stopReason"] = "end_turn"
        elif result and result.status != "cancelled":
            state |= {"stopReason": "error", "error": {"code": -32603, "message": _cause(result)}}
        yield self._report(state=state, capabilities={})

    def _report(self, **fields: Any) -> Update:
        # From plain data, since the SDK's classes for states have only numbers for names.
        return self._parent_id, schema.SessionUpdateSubagentUpdate(session_id=self.session_id, **fields)


class CallView(View):
    """A child as one tool call, which shows what it is doing. Its edits, commands and approvals get cards too."""

    def announce(self, created: events.TaskCreated) -> Iterator[Update]:
        title, job = f"{self.name}: {code(created.task.goal)}", {"goal": created.task.goal}
        yield (
            self.session_id,
            schema.ToolCallStart(tool_call_id=self._key, title=title, kind="think", status="pending", raw_input=job),
        )

    def say(self, text: str) -> Iterator[Update]:
        return iter(())

    def plan(self, items: tuple[events.PlanItem, ...]) -> Iterator[Update]:
        return iter(())

    def start(self) -> Iterator[Update]:
        yield self._report(status="in_progress")

    def _show_start(self, card: Card) -> Iterator[Update]:
        yield self._report(content=[schema.ContentToolCallContent(content=schema.TextContentBlock(text=card.action))])
        if card.is_shown or card.kind in ("edit", "execute"):
            yield self.session_id, card.show("in_progress")

    def end(self, result: Result | None) -> Iterator[Update]:
        yield from super().end(result)
        if result and result.status == "completed":
            yield self._report(status="completed", content=[block(result.text)])
        else:
            yield self._report(status="failed", content=[block(f"{_cause(result)}\n{result.text if result else ''}")])

    def _report(self, **fields: Any) -> Update:
        return self.session_id, schema.ToolCallProgress(tool_call_id=self._key, **fields)


def _cause(result: Result | None) -> str:
    return result.error or result.status if result else "Retinue was closed while it ran"
