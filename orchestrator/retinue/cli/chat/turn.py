"""Shows one turn of a chat: the agent's words as they come, with the tree below them while it is silent."""

import sys
from argparse import Namespace

from retinue import Answer, Event, Question, Result
from retinue.cli.asking import put
from retinue.cli.display import lines
from retinue.cli.display.watcher import Watcher
from retinue.cli.text import faint, write

_AGENT = "1"


class Turn(Watcher):
    def __init__(self, arguments: Namespace, approved: set[str]) -> None:
        """`approved` outlasts the turn. It holds the questions that were answered with "always"."""
        super().__init__(arguments)
        self._approved = approved
        self._streamed = ""
        self._is_mid_line = False

    @property
    def _wants_text(self) -> bool:
        return True

    @property
    def _has_room(self) -> bool:
        return not self._streamed

    def _hear(self, event: Event) -> None:
        if event.task_id == _AGENT:
            match event.type:
                case "text_streamed":
                    self._streamed += event.text
                    self._speak(event.text)
                case "turn_finished":
                    self._finish_reply(event.reply.text)
                case "turn_failed" | "attempt_lost" | "task_finished":
                    self._finish_reply("")
        super()._hear(event)

    def _finish_reply(self, text: str) -> None:
        """The stream may have missed some of it."""
        if text.startswith(self._streamed):
            self._speak(text.removeprefix(self._streamed))
        elif text.strip() != self._streamed.strip():
            self._end_line()
            self._speak(text)
        self._end_line()
        self._streamed = ""

    def _speak(self, text: str) -> None:
        if text := text.replace("\r", ""):  # a piece can end between the two halves of a line break
            self._screen.out(text)
            self._is_mid_line = not text.endswith("\n")

    def _end_line(self) -> None:
        self._speak("\n" if self._is_mid_line else "")

    def _say(self, line: str) -> None:
        self._end_line()
        super()._say(line)

    def _show_step(self, event: Event) -> None:
        if event.task_id != _AGENT:
            super()._show_step(event)
        elif step := lines.step(event, self.board):
            self._say(faint(f"· {step}"))

    def _show_answer(self, result: Result) -> None:
        """It was shown as it came."""

    def _show_failure(self, result: Result, subject: str) -> None:
        if result.status != "cancelled":
            super()._show_failure(result, subject)

    def _show_summary(self, text: str) -> None:
        write(sys.stderr, faint(text) + "\n")

    async def _put(self, question: Question) -> Answer:
        if question.kind == "approval" and question.text in self._approved:
            return Answer(accepted=True, remember=True)
        write(sys.stderr, "\n" if self._is_mid_line else "")
        answer = await put(question, "chat")
        if answer.accepted and answer.remember:
            self._approved.add(question.text)
        return answer
