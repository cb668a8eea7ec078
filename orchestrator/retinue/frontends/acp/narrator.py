"""Turns a session's events into the editor's updates. Live runs and replays both go through here."""

from collections.abc import Iterator

from acp import schema

from retinue import Event, Usage, events
from retinue.frontends.acp.editor import Editor, Update
from retinue.frontends.acp.markdown import fenced, one_line
from retinue.frontends.acp.views import CallView, SubagentView, View


class Narrator:
    def __init__(self, session_id: str, editor: Editor) -> None:
        self.views: dict[str, View] = {}
        """The tasks that are going on, by id."""
        self._session_id = session_id
        self._editor = editor
        self._folder = ""
        self._has_title = False
        self._journalled_at = 0.0
        self._asking_calls: dict[str, str | None] = {}
        self._warned: set[str] = set()
        self._usage = Usage()
        self._window = (0, 0)

    def live(self, event: Event) -> Iterator[Update]:
        if event.type == "noticed":
            yield from self.warn(event.notice.text, minor=event.notice.level == "note")
        # A follower that has caught up from the journal may yet be handed text from before.
        elif event.seq or event.at >= self._journalled_at:
            self._journalled_at = event.at if event.seq else self._journalled_at
            yield from self._narrate(event)

    def replay(self, event: Event) -> Iterator[Update]:
        if event.type == "task_created" and event.parent_id is None:
            yield self._session_id, schema.UserMessageChunk(content=schema.TextContentBlock(text=event.task.goal))
            for image in event.task.images:
                content = schema.ImageContentBlock(data=image.data, mime_type=image.media_type)
                yield self._session_id, schema.UserMessageChunk(content=content)
        yield from self._narrate(event)

    def close_run(self) -> Iterator[Update]:
        """Nothing of a run that was cut off may go on looking busy."""
        while self.views:
            yield from self.views.popitem()[1].end(None)

    def warn(self, text: str, *, minor: bool = False) -> Iterator[Update]:
        """Once for each session, though every run would repeat it."""
        if text in self._warned:
            return
        self._warned.add(text)
        if self._editor.shows_notices:
            yield self._session_id, schema.SessionUpdateNotice(severity="info" if minor else "warning", title=text)
        else:
            content = schema.TextContentBlock(text=f"\n\n**{'Note' if minor else 'Warning'}**\n{fenced(text)}\n\n")
            yield self._session_id, schema.AgentMessageChunk(content=content)

    def _narrate(self, event: Event) -> Iterator[Update]:
        if event.type == "run_started":
            yield from self.close_run()
            self._folder = event.options.workspace
            if not self._has_title:
                self._has_title = True
                yield self._session_id, schema.SessionInfoUpdate(title=one_line(event.title))
        elif event.type == "task_created":
            yield from self._create(event)
        elif view := self.views.get(event.task_id):
            yield from self._of_task(view, event)

    def _create(self, event: events.TaskCreated) -> Iterator[Update]:
        if event.parent_id is None:
            self.views[event.task_id] = View(self._session_id, event, self._folder)
            return
        parent = self.views[event.parent_id]
        child = (
            SubagentView(self._session_id, event, parent)
            if self._editor.shows_subagents
            else CallView(self._session_id, event, parent.folder)
        )
        self.views[event.task_id] = child
        yield from child.announce(event)

    def _of_task(self, view: View, event: Event) -> Iterator[Update]:
        match event.type:
            case "worktree_made":
                view.folder = event.worktree.workspace
            case "attempt_started":
                yield from view.start()
            case "text_streamed":
                yield from view.stream(event.text)
            case "turn_failed" | "attempt_lost":
                yield from view.end_turn("")
            case "turn_finished":
                yield from view.end_turn(event.reply.text)
                self._usage += event.usage
                if not view.name:
                    self._window = event.usage.tokens, event.context_length or 0
                    yield self._usage_so_far()
            case "prompt_added" if event.delivers:  # or the next reply would run on from the last
                yield from view.say("\n\n")
            case "compacted":
                self._usage += event.usage
            case "plan_changed":
                yield from view.plan(event.items)
            case "call_started":
                yield from view.start_call(event)
            case "call_progressed" if (card := view.cards.get(event.call_id)) and card.is_shown:
                yield view.session_id, card.progress(event)
            case "files_touched" if card := view.cards.get(event.call_id or ""):
                card.before = event.before
            case "call_finished":
                yield from view.end_call(event.result.call_id, event.result.text, failed=event.result.is_error)
            case "question_asked":
                self._asking_calls[event.question.id] = event.question.call_id
                yield from view.ask(event.question)
            case "question_answered":
                yield from view.answered(self._asking_calls.pop(event.question_id, None), event.accepted)
            case "task_finished":
                yield from self.views.pop(event.task_id).end(event.result)
                if not view.name and event.result.status != "completed":
                    yield self._usage_so_far()

    def _usage_so_far(self) -> Update:
        """The window is the top-level agent's. The cost and the totals take in every sub-agent."""
        usage = self._usage
        totals = schema.CumulativeUsage(
            total_tokens=usage.tokens,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_read_tokens=usage.cache_read_tokens,
            cached_write_tokens=usage.cache_write_tokens,
        )
        cost = None if usage.cost is None else schema.Cost(amount=usage.cost, currency="USD")
        used, size = self._window
        return self._session_id, schema.UsageUpdate(used=used, size=size, cost=cost, cumulative_usage=totals)
