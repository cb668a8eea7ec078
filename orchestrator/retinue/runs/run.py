"""One run: a selection, a budget, and the tree of tasks under them."""

import os
import time
from contextlib import ExitStack
from typing import Any

import anyio
import anyio.to_thread

from retinue import events
from retinue.config.schema import NamedAgent
from retinue.errors import RetinueError, UsageError
from retinue.journal.ownership import claim_run
from retinue.journal.replay import Past, PastRun
from retinue.questions import Ask
from retinue.runs.approvals import Approvals
from retinue.runs.budget import Budget
from retinue.runs.endings import Ending
from retinue.runs.feed import Feed
from retinue.runs.granting import grant_for, no_wider_than_before
from retinue.runs.options import RunOptions
from retinue.runs.parsers import Parsers
from retinue.runs.routes import Routes
from retinue.runs.services import Services
from retinue.runs.surroundings import Surroundings
from retinue.runs.task import LiveTask
from retinue.runs.views import Views
from retinue.tasks import Task
from retinue.toolsets.report import Notice
from retinue_protocol.conversation import Usage

_MAX_NOTICES = 100
_STARTS_AT_ONCE = 16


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
        self.setting_out = anyio.Semaphore(_STARTS_AT_ONCE)
        """Each task passes through. The first of a wide fan-out are then at work while the rest are being set up."""
        self.cleanup = ExitStack()
        self.notices: dict[Notice, None] = {}
        self.parsers = Parsers()
        self.is_new = past is None
        self.is_open = False
        self.drawing = anyio.CancelScope()
        """Around the taking of top-level tasks from the caller."""
        self._upcoming = {root.created.task_id: root for root in (past.roots if past else ()) if not root.result}
        """The top-level tasks whose turn is yet to come."""
        # What was done without a server stays so. A strict run did no such work.
        self._earlier_notices = past.notices if past and not options.strict else {}

        self.selection, self.grant = grant_for(options, config, services.toolbox, self.notify)
        if past:
            self.grant = no_wider_than_before(self.grant, past.started, services.toolbox.catalogue, self.notify)
        self.routes = Routes(services.models, config, options, self.notify)
        self.routes.chain(int(options.batch))
        self.check_strict()
        if services.pool.is_off and not services.dispatcher.admits_remote:
            raise UsageError("workers.count is 0, and no remote worker can join here; pass --workers 1")

    def open(self, title: str) -> None:
        """From here on the run is in the journal."""
        if self.is_new:
            self.cleanup.enter_context(claim_run(self.services.setup.home, self.id))
            variables, url = self.services.setup.variables, self.options.base_url
            variables.note_pairs([("", url or "")])
            options = self.options.model_copy(update={"base_url": url and variables.hide(url)})
            servers = tuple(self.grant.servers(self.services.toolbox.catalogue))
            self.feed.emit(events.RunStarted(title=title[:200], options=options, grant=self.grant, servers=servers))
        else:
            self.feed.emit(events.RunResumed())
        self.is_open = True
        self.services.runs[self.id] = self
        self.cleanup.callback(self.services.runs.pop, self.id)
        for notice in self.notices:
            self.feed.emit(events.Noticed(notice=notice))
        self.notices |= self._earlier_notices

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
        if self.ending or not self.is_open:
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
        if notice not in self.notices and (len(self.notices) < _MAX_NOTICES or notice.level == "degraded"):
            self.notices[notice] = None
            if self.is_open:
                self.feed.emit(events.Noticed(notice=notice))

    @property
    def degraded(self) -> bool:
        return any(notice.level == "degraded" for notice in self.notices)

    def stop(self, ending: Ending) -> None:
        self.ending = self.ending or ending
        for task in list(self.tasks.values()):
            task.end(self.ending)
        if self.options.streamed:  # its source may be waiting for ever
            self.drawing.cancel()

    def check_strict(self) -> None:
        if self.options.strict and self.degraded:
            faults = [notice.text for notice in self.notices if notice.level == "degraded"]
            raise UsageError("\n".join(["stopped, because the run is strict and would be degraded", *faults]))


def _cancelled(what: str) -> Ending:
    return Ending("cancelled", f"{what} was cancelled")
