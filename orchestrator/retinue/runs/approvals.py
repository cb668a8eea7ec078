"""The one policy on which calls need a person's leave, and the asking of that person."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

import anyio

from retinue import events
from retinue.questions import Answer, Ask, Question
from retinue.tools.callbacks import Callbacks
from retinue.toolsets.catalogue import Tool
from retinue.toolsets.report import Notice
from retinue_protocol.arguments import ToolError

if TYPE_CHECKING:
    from retinue.runs.calls import OpenCall
    from retinue.runs.run import Run
    from retinue.runs.task import LiveTask

_SHELL_SYNTAX = re.compile(r"[;&|`$()<>\n]")
_DESTRUCTIVE = "it may destroy data"


class NotApprovedError(ToolError):
    """A rule or a person said no, or nobody was there to say yes."""


class Clocks:
    """A person takes questions one by one, so an answer gives those that were asked after it their time anew."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._running: list[anyio.CancelScope] = []

    @contextmanager
    def timing(self) -> Iterator[None]:
        with anyio.move_on_after(self._seconds) as clock:
            self._running.append(clock)
            try:
                yield
                for later in self._running[self._running.index(clock) + 1 :]:
                    later.deadline = anyio.current_time() + self._seconds
            finally:
                self._running.remove(clock)


class Approvals:
    def __init__(self, run: "Run", ask: Ask | None, first_number: int) -> None:
        self._run = run
        self._ask = ask
        self._callbacks = Callbacks()
        self._numbers = count(first_number)
        self._remembered: dict[tuple[str, str], bool] = {}
        self._turns: dict[tuple[str, str], anyio.Lock] = {}
        self._clocks = Clocks(run.config.approvals.timeout or math.inf)

    @property
    def attended(self) -> bool:
        return self._ask is not None

    async def check(self, tool: Tool, arguments: dict[str, Any], call: "OpenCall") -> None:
        """Raises unless the call may go ahead."""
        rules = self._run.config.approvals
        if rule := _restricts(rules.deny, tool, arguments):
            raise NotApprovedError(f"the rule '{rule}' in approvals.deny forbids this call. Do not try another way.")
        server = self._run.services.toolbox.servers.get(tool.server or "")
        if rule := _restricts(rules.ask, tool, arguments):
            await self.obtain(tool, arguments, call, f"it matches '{rule}' in approvals.ask")
        elif server and server.config.trust == "untrusted" and not tool.read_only:
            await self.obtain(tool, arguments, call, "its server is untrusted")
        elif tool.destructive and (self.attended or not self._was_named(tool)):
            await self.obtain(tool, arguments, call, _DESTRUCTIVE)
        elif self._run.options.careful and not tool.read_only and tool.toolset not in ("delegation", "todo"):
            await self.obtain(tool, arguments, call, "it may change something")

    def _was_named(self, tool: Tool) -> bool:
        """By whoever chose the run's selection. A glob or a composite is no decision about this tool."""
        rule = self._run.grant.layers[0].allowing(tool)
        if rule is None or rule.kind == "glob":
            return False
        return rule.pattern in (tool.toolset, *tool.spellings) or rule.pattern.startswith(f"mcp__{tool.server}__")

    async def obtain(self, tool: Tool, arguments: dict[str, Any], call: "OpenCall", reason: str) -> None:
        """Raises unless a rule or a person gives leave."""
        rules = self._run.config.approvals
        if self._run.options.yolo or (
            _allows(rules.allow, tool, arguments) and not _restricts(rules.ask, tool, arguments)
        ):
            return
        if not self.attended:
            remedy = "add it to approvals.allow"
            if reason == _DESTRUCTIVE:
                remedy += f", or select {tool.toolset} by name"
            text = f"{tool.name} was refused: {reason}, and nobody was there to approve it; {remedy}"
            self._run.notify(Notice(level="warning", text=text))
            raise NotApprovedError(f"this call needs approval because {reason}, and nobody is there to give it")
        key = (tool.name, reason)
        # One question at a time for each tool, so that "always" also answers those who are waiting to ask.
        with call.task.placement.waiting():
            async with self._turns.setdefault(key, anyio.Lock()):
                answer = Answer(accepted=self._remembered[key]) if key in self._remembered else None
                if answer is None:
                    text = f"Allow {tool.name}? It needs approval because {reason}."
                    question = Question(kind="approval", text=text, tool=tool.name, arguments=arguments)
                    answer = await call.ask(question)
                if answer.remember:
                    self._remembered[key] = answer.accepted
        if not answer.accepted:
            raise NotApprovedError(f"the user did not approve this call. {answer.text}".strip())

    async def ask(self, question: Question, task: "LiveTask") -> Answer:
        """With nobody there, the answer is an immediate no."""
        if self._ask is None:
            self._run.notify(Notice(level="warning", text=f"nobody was there to answer: {question.text[:200]}"))
            return Answer(accepted=False)
        asker = {
            "id": f"q{next(self._numbers)}",
            "run_id": self._run.id,
            "task_id": task.id,
            "goal": task.task.goal[:500],
        }
        question = question.model_copy(update=asker)
        task.emit(events.QuestionAsked(question=question))
        answer = Answer(accepted=False, text="No answer came in time.")
        try:
            with task.placement.waiting(), self._clocks.timing():
                answer = question.answered(await self._callbacks.call(partial(self._ask, question), self._run.id))
        except Exception as error:
            cause = self._run.services.setup.variables.hide_all(repr(error))
            self._run.notify(Notice(level="warning", text=f"`ask` failed, which counts as a no: {cause}"))
            answer = Answer(accepted=False, text="The question could not be put to them.")
        finally:
            task.emit(events.QuestionAnswered(question_id=question.id, accepted=answer.accepted))
        return answer


def _restricts(globs: tuple[str, ...], tool: Tool, arguments: dict[str, Any]) -> str | None:
    """As in Hermes, a glob also matches a shell command, in any letter case. Each part of a chain counts."""
    if not globs:
        return None
    command = " ".join(_command(tool, arguments).lower().replace("\n", ";").split())
    parts = [command, *(part.strip() for part in _SHELL_SYNTAX.split(command))] if command else []
    return next((g for g in globs if _names(g, tool) or any(fnmatchcase(part, g.lower()) for part in parts)), None)


def _allows(globs: tuple[str, ...], tool: Tool, arguments: dict[str, Any]) -> bool:
    """`npm install*` must not let `npm install; anything` through."""
    command = _command(tool, arguments) if tool.name == "terminal" else ""
    is_simple = command and not _SHELL_SYNTAX.search(command)
    return any(_names(glob, tool) or (is_simple and fnmatchcase(command.strip(), glob)) for glob in globs)


def _names(glob: str, tool: Tool) -> bool:
    return any(fnmatchcase(name, glob) for name in (*tool.spellings, tool.toolset))


def _command(tool: Tool, arguments: dict[str, Any]) -> str:
    return str(arguments.get("command") or arguments.get("data") or "") if tool.toolset == "terminal" else ""
