"""One run: a selection, a budget, and the tree of tasks under them."""

import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from typing import Any

import anyio
import anyio.to_thread
from pydantic import BaseModel
from pydantic_core import to_json

from retinue import events
from retinue.config.schema import NamedAgent
from retinue.errors import RetinueError, UsageError, innermost
from retinue.journal.ownership import Claim
from retinue.journal.replay import Past, PastRun
from retinue.questions import Ask
from retinue.runs.answers import Parser, parser_for
from retinue.runs.approvals import Approvals
from retinue.runs.budget import Budget
from retinue.runs.endings import Ending
from retinue.runs.feed import Feed
from retinue.runs.granting import grant_for, no_wider_than_before
from retinue.runs.options import RunOptions
from retinue.runs.routes import Routes
from retinue.runs.services import Services
from retinue.runs.surroundings import Surroundings, survey
from retinue.runs.task import LiveTask
from retinue.runs.views import Views
from retinue.tasks import Result, Status, Task
from retinue.toolsets.report import Notice, check_tools
from retinue_protocol.conversation import Usage

_MAX_NOTICES = 100
_MAX_PARSERS = 100


class Run:
    surroundings: Surroundings

    def __init__(
        self, services: Services, options: RunOptions, ask: Ask | None, context: Any, past: PastRun | None = None
    ) -> None:
        """Raises if the run can't start, before anything is journalled."""
        self.id = past.started.run_id if past else time.strftime("%Y%m%d-%H%M%S-") + os.urandom(4).hex()
        self.services = services
        self.config = config = services.setup.config
        self.options = options
        self.context = context
        self.concurrency = options.concurrency or config.delegation.max_concurrent_children
        self.agents: dict[str, NamedAgent] = {}
        self.feed = Feed(self.id, services.journal, services.listeners, past.seq if past else 0)
        self.budget = Budget(config.budget, past.usage if past else Usage(), past.tasks if past else 0)
        self.approvals = Approvals(self, ask, past.seq if past else 1)
        self.views = Views(config, self.agents)
        self.tasks: dict[str, LiveTask] = {}
        self.ending = _cancelled("the run") if past and past.is_cancelled else None
        self.error: RetinueError | None = None
        self.ready = anyio.Event()
        self.done = anyio.Event()
        self.cleanup = ExitStack()
        self._notices: dict[Notice, None] = {}
        self._parsers: dict[object, Parser] = {}
        self._status: Status = "completed"
        self._is_new = past is None
        self._is_open = False
        self._drawing = anyio.CancelScope()
        self._upcoming = {root.created.task_id: root for root in (past.roots if past else ()) if not root.result}
        """The top-level tasks whose turn is yet to come."""
        # What was done without a server stays so. A strict run did no such work.
        self._earlier_notices = past.notices if past and not options.strict else {}

        self.selection, self.grant = grant_for(options, config, services.toolbox, self.notify)
        if past:
            self.grant = no_wider_than_before(self.grant, past.started, services.toolbox.catalogue, self.notify)
        self.routes = Routes(services.models, config, options, self.notify)
        self.routes.chain(int(options.batch))
        self._check_strict()
        if services.pool.is_off and not services.dispatcher.admits_remote:
            raise UsageError("workers.count is 0, and no remote worker can join here; pass --workers 1")

    def open(self, title: str) -> None:
        """From here on the run is in the journal."""
        if self._is_new:
            self.cleanup.callback(Claim(self.services.setup.home, self.id).release)
            variables, url = self.services.setup.variables, self.options.base_url
            variables.note_pairs([("", url or "")])
            options = self.options.model_copy(update={"base_url": url and variables.hide(url)})
            servers = tuple(self.grant.servers(self.services.toolbox.catalogue))
            self.feed.emit(events.RunStarted(title=title[:200], options=options, grant=self.grant, servers=servers))
        else:
            self.feed.emit(events.RunResumed())
        self._is_open = True
        self.services.runs[self.id] = self
        self.cleanup.callback(self.services.runs.pop, self.id)
        for notice in self._notices:
            self.feed.emit(events.Noticed(notice=notice))
        self._notices |= self._earlier_notices

    def create(self, task: Task, number: int, continues: tuple[str, str] | None = None) -> Past:
        created = events.TaskCreated(task_id=str(number), task=task, continues=continues)
        past = self._upcoming[created.task_id] = Past(created)
        self.feed.emit(created)
        return past

    def enliven(self, past: Past, parent: LiveTask | None) -> LiveTask:
        live = self.tasks[past.created.task_id] = LiveTask(self, past, parent)
        self._upcoming.pop(live.id, None)
        if self.ending:
            live.end(self.ending)
        elif any(isinstance(event, events.CancelAsked) for event in past.later):
            live.end(_cancelled("it"))
        return live

    def steer(self, task_id: str, message: str) -> bool:
        if task := self.tasks.get(task_id):
            return task.steer(message)
        return self._leave_word(events.TaskSteered(task_id=task_id, text=message))

    def cancel(self, task_id: str | None) -> None:
        if self.ending or not self._is_open:
            return
        if task_id is None:
            self.feed.emit(events.CancelAsked())
            self.stop(_cancelled("the run"))
        elif task := self.tasks.get(task_id):
            task.emit(events.CancelAsked())
            task.end(_cancelled("it"))
        else:
            self._leave_word(events.CancelAsked(task_id=task_id))

    def _leave_word(self, event: events.Event) -> bool:
        """For a task whose turn is yet to come. It is journalled, so that it holds after a resume too."""
        if self.ending or not (past := self._upcoming.get(event.task_id)):
            return False
        past.later.append(event)
        self.feed.emit(event)
        return True

    def notify(self, notice: Notice) -> None:
        if notice not in self._notices and (len(self._notices) < _MAX_NOTICES or notice.level == "degraded"):
            self._notices[notice] = None
            if self._is_open:
                self.feed.emit(events.Noticed(notice=notice))

    @property
    def degraded(self) -> bool:
        return any(notice.level == "degraded" for notice in self._notices)

    def stop(self, ending: Ending) -> None:
        self.ending = self.ending or ending
        for task in list(self.tasks.values()):
            task.end(self.ending)
        if self.options.streamed:  # its source may be waiting for ever
            self._drawing.cancel()

    async def parser_for(self, schema: dict[str, Any] | type[BaseModel]) -> Parser:
        key = to_json(schema) if isinstance(schema, dict) else schema
        if (parser := self._parsers.get(key)) is None:
            parser = await anyio.to_thread.run_sync(parser_for, schema)
            if len(self._parsers) < _MAX_PARSERS:  # each task of a long stream may have its own
                self._parsers[key] = parser
        return parser

    async def execute(self, roots: AsyncIterator[Past], deliver: Callable[[Result], Awaitable[None]]) -> None:
        """Work through the top-level tasks. Only so many are alive at once, so memory stays flat."""
        try:
            async with anyio.create_task_group() as watchers:
                watchers.start_soon(self._prepare)
                await self._work_through(roots, deliver)
                watchers.cancel()
            self._is_open = False
            status = self.ending.status if self.ending else self._status
            self.feed.emit(events.RunFinished(status=status, usage=self.budget.usage, degraded=self.degraded))
            await self.services.journal.flush(self.id)
        except Exception as error:
            self.error = _for_the_caller(error)
        except BaseException:
            self.error = RetinueError(f"the orchestrator was closed before the run {self.id} ended; it can be resumed")
            raise
        finally:
            self._is_open = False
            self.cleanup.close()
            self.feed.close()
            self.done.set()

    async def _work_through(self, roots: AsyncIterator[Past], deliver: Callable[[Result], Awaitable[None]]) -> None:
        window, broken = anyio.Semaphore(2 * self.concurrency), None
        async with anyio.create_task_group() as group:
            try:
                with self._drawing:
                    async for past in roots:
                        self.budget.listed_tasks += 1
                        live = None if past.result else self.enliven(past, None)
                        group.start_soon(self._complete, past, live, deliver, window)
                        await window.acquire()
            except Exception as error:
                # The tasks that the caller's source gave before it broke still finish, and are delivered.
                broken = _for_the_caller(error)
        if broken:
            self._status, self.error = "failed", self.error or broken

    async def _complete(
        self, past: Past, live: LiveTask | None, deliver: Callable[[Result], Awaitable[None]], window: anyio.Semaphore
    ) -> None:
        if live:
            await live.supervise()
        result = live.result if live else past.result
        assert result
        if result.status != "completed":
            self._status = "failed" if self.options.batch else result.status
        # Nobody is told of a success that the journal does not have.
        await self.services.journal.flush(self.id)
        try:
            if not self.error:  # a run that could not start only raises
                await deliver(result.model_copy(update={"notices": tuple(self._notices), "degraded": self.degraded}))
        except Exception as error:
            self.error = self.error or _for_the_caller(error)
            self.stop(Ending("failed", "the caller could take no more results"))
        window.release()

    async def _prepare(self) -> None:
        toolbox = self.services.toolbox
        self.services.pool.start()
        limits = (self.config.budget.max_seconds, self.config.agent.run_budget_seconds)
        seconds = min(filter(None, limits), default=None)
        with anyio.move_on_after(seconds):
            try:
                chain = self.routes.chain(int(self.options.batch))
                servers = self.grant.servers(toolbox.catalogue)
                await anyio.gather(toolbox.prepare(servers), self.routes.prepare(chain), self._look_around())
                self._check_required()
                for notice in check_tools(self.selection, self.grant, self.config, toolbox.catalogue):
                    self.notify(notice)
                self._check_strict()
                self.ready.set()
            except* UsageError as errors:
                if not self._is_new:  # a final status would throw away all that it has done
                    raise UsageError(f"{innermost(errors)}\nThe run {self.id} can still be resumed.") from None
                self.error = UsageError(str(innermost(errors)))
                self.stop(Ending("failed", str(self.error)))
            await anyio.sleep_forever()
        self.stop(Ending("over_budget", f"the run reached its budget of {seconds:g} s; raise budget.max_seconds"))

    async def _look_around(self) -> None:
        private = tuple(self.services.private)
        self.surroundings = await anyio.to_thread.run_sync(survey, self.services.setup, self.options, private)
        self.agents.update(self.surroundings.roster.agents)
        for fault in self.surroundings.roster.faults:
            self.notify(Notice(level="warning", text=fault))

    def _check_required(self) -> None:
        toolbox = self.services.toolbox
        for key in self.grant.servers(toolbox.catalogue):
            status = toolbox.catalogue.servers[key]
            if toolbox.servers[key].config.required and (not status.listed or status.state == "failed"):
                raise UsageError(f"the server '{key}' is required, and did not connect: {status.error or 'no answer'}")

    def _check_strict(self) -> None:
        if self.options.strict and self.degraded:
            faults = [notice.text for notice in self._notices if notice.level == "degraded"]
            raise UsageError("\n".join(["stopped, because the run is strict and would be degraded", *faults]))


def _cancelled(what: str) -> Ending:
    return Ending("cancelled", f"{what} was cancelled")


def _for_the_caller(error: Exception) -> RetinueError:
    cause = innermost(error)
    if isinstance(cause, RetinueError):
        return cause
    wrapped = RetinueError(f"the run failed: {cause!r}")
    wrapped.__cause__ = cause
    return wrapped
