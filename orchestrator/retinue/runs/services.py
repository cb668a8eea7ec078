"""What all the runs of one orchestrator share."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup

from retinue.bus.dispatcher import Dispatcher
from retinue.bus.pool import Pool
from retinue.config.loading import Setup
from retinue.events import Event
from retinue.journal.store import Journal, open_journal
from retinue.models.registry import Models
from retinue.processes.launcher import Launcher
from retinue.tools.functions import Functions
from retinue.tools.source import Source
from retinue.tools.toolbox import Toolbox
from retinue_protocol.link import listen


@dataclass
class Services:
    setup: Setup
    journal: Journal
    dispatcher: Dispatcher
    pool: Pool
    toolbox: Toolbox
    models: Models
    runs: TaskGroup
    listeners: list[Callable[[Event], None]] = field(default_factory=list)


@asynccontextmanager
async def open_services(
    setup: Setup, launcher: Launcher, workers: int | None, built_in: Source, functions: Functions
) -> AsyncIterator[Services]:
    """Leaving this interrupts the runs that are still going. The journal keeps them for `resume`."""
    config = setup.config.workers
    with listen(launcher.address) as link:
        async with open_journal(setup.home) as journal, anyio.create_task_group() as group:
            dispatcher = Dispatcher(link, launcher.secret, config.timeout_seconds, group)
            pool = Pool(launcher, dispatcher, workers or config.count, group)
            toolbox = Toolbox(setup, launcher, group, built_in, functions)
            async with anyio.create_task_group() as runs:
                yield Services(setup, journal, dispatcher, pool, toolbox, Models(setup), runs)
                runs.cancel()
            group.cancel()
