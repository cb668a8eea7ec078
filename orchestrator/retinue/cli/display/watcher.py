"""Shows one run from its start to its summary, and puts its questions to the person."""

import sys
import time
from argparse import Namespace
from collections.abc import AsyncIterator
from typing import Any

import anyio

from retinue import Answer, Ask, Event, Handle, Question, Result
from retinue.cli import exits
from retinue.cli.asking import is_attended, put
from retinue.cli.display import lines
from retinue.cli.display.board import Board
from retinue.cli.display.screen import Screen
from retinue.cli.display.wording import spoken
from retinue.cli.text import complain, complaint, faint, is_terminal, one_line, show

_SLOW_START_SECONDS = 2
# Long enough for the first model request to be on its way before rich is imported.
_HEAD_START_SECONDS = 0.25
_TALLEST = 24


class Watcher:
    def __init__(self, arguments: Namespace, *, since: float = 0) -> None:
        """Steps from before `since` count, but get no line."""
        self.board = Board()
        self.format: str = "json" if arguments.json else arguments.format
        self._is_quiet: bool = arguments.quiet
        self._is_live = is_terminal(sys.stderr) and not arguments.quiet
        self._since = since
        self._screen = Screen()
        self._working = anyio.Event()
        self._asked = anyio.Event()
        self._one_question = anyio.Lock()
        self._questions_heard: set[str] = set()

    @property
    def ask(self) -> Ask | None:
        return self._ask if is_attended() else None

    async def see_out(self, handle: Handle[Any]) -> int:
        """Follow a run to its end, print what came of it, and return the exit code."""
        await self.follow(handle.events(text=self._wants_text))
        outcome = await handle
        return self.report(outcome if isinstance(outcome, list) else [outcome])

    async def follow(self, events: AsyncIterator[Event]) -> None:
        async with self._screen.running(), anyio.create_task_group() as group:
            if self._is_live:
                group.start_soon(self._bring_up_tree)
            async for event in events:
                self._hear(event)
                await self._screen.keep_up()
            group.cancel()

    def report(self, results: list[Result]) -> int:
        for result in results:
            self._show_answer(result)
        for doubt in lines.doubts(self.board):
            complain(f"warning: {doubt}")
        failures = [result for result in results if result.status != "completed"]
        for result in failures:
            self._show_failure(result, f"task {result.task_id} " if len(results) > 1 else "")
        if not self._is_quiet:
            self._show_summary(lines.summary(self.board))
        is_degraded = any(result.degraded for result in results)
        return exits.FAILED if failures else exits.DEGRADED if is_degraded else exits.COMPLETED

    @property
    def _wants_text(self) -> bool:
        return self.format == "stream-json"

    def _hear(self, event: Event) -> None:
        is_new = event.type != "noticed" or event.notice not in self.board.notices
        self.board.add(event)
        if self.format == "stream-json":
            self._screen.out(event.model_dump_json() + "\n")
        match event.type:
            case "noticed" if is_new and not (self._is_quiet and event.notice.level == "note"):
                self._say(complaint(str(event.notice)))
            case "attempt_started" | "task_stalled" if event.at >= self._since:
                self._working.set()
            case "question_asked" if event.at >= self._since:
                self._questions_heard.add(event.question.id)
                self._asked.set()
                self._asked = anyio.Event()
        if not self._is_quiet and event.at >= self._since:
            self._show_step(event)

    def _show_step(self, event: Event) -> None:
        if not self._is_live and (step := lines.step(event, self.board)):
            self._say(f"[{event.task_id}] {step}")

    def _show_answer(self, result: Result) -> None:
        if self.format == "json":
            show(result.model_dump_json())
        elif self.format == "text" and result.text:
            show(result.text)

    def _show_failure(self, result: Result, subject: str) -> None:
        complain(f"{subject}{spoken(result.status)}: {result.error}")

    def _show_summary(self, text: str) -> None:
        complain(text)

    def _say(self, line: str) -> None:
        self._screen.say(line)

    async def _bring_up_tree(self) -> None:
        with anyio.move_on_after(_SLOW_START_SECONDS):
            await self._working.wait()
        if not self._working.is_set() and self.board.started and self.board.started.servers:
            line = f"Starting {', '.join(self.board.started.servers)}…"
            self._screen.frame = lambda width, _: [faint(one_line(line, width))] if self._has_room else []
        await self._working.wait()
        await anyio.sleep(_HEAD_START_SECONDS)
        from retinue.cli.display.tree import Tree

        tree = Tree(self.board, sys.stderr)
        self._screen.frame = lambda width, height: (
            tree.frame(time.time(), width, min(height, _TALLEST)) if self._has_room else []
        )

    @property
    def _has_room(self) -> bool:
        return True

    async def _ask(self, question: Question) -> Answer:
        # What led up to the question has to be on the screen before it.
        while question.id not in self._questions_heard:
            await self._asked.wait()
        async with self._one_question, self._screen.aside():
            return await self._put(question)

    async def _put(self, question: Question) -> Answer:
        return await put(question)
