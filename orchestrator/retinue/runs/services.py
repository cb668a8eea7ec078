"""What all the runs of one orchestrator share."""

from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from retinue.bus.dispatcher import Dispatcher
from retinue.bus.pool import Pool
from retinue.config.loading import Setup
from retinue.errors import JournalError, UsageError
from retinue.events import Event
from retinue.journal.history import prune
from retinue.journal.store import Journal, open_journal
from retinue.models.registry import Models
from retinue.processes.launcher import Launcher
from retinue.runs.built_in import BuiltIn
from retinue.tools.functions import Functions
from retinue.tools.toolbox import Toolbox
from retinue_protocol.link import SHORTEST_SECRET, AddressError, listen

if TYPE_CHECKING:
    from retinue.runs.run import Run

CANCEL_SECONDS = 5
_PRUNE_EVERY_SECONDS = 3600


@dataclass
class Services:
    setup: Setup
    journal: Journal
    dispatcher: Dispatcher
    pool: Pool
    toolbox: Toolbox
    models: Models
    group: TaskGroup
    """It owns the runs."""
    sockets: ExitStack
    private: list[Path]
    """Paths that no task's tools may touch, beside the home and the config."""
    listeners: list[Callable[[Event], None]]
    runs: "dict[str, Run]" = field(default_factory=dict)

    def admit_remote_workers(self, address: str, secret: str) -> str:
        if len(secret := secret.strip()) < SHORTEST_SECRET or not address.startswith("tcp://"):
            advice = f"a secret of at least {SHORTEST_SECRET} random characters"
            raise UsageError(f"remote workers need an address such as tcp://0.0.0.0:7411, and {advice}")
        self.setup.variables.note_secret(secret)
        try:
            link = self.sockets.enter_context(listen(address, secret))
        except AddressError as error:
            raise UsageError(str(error)) from None
        self.dispatcher.attach(link, secret, remote=True)
        return link.address


@asynccontextmanager
async def open_services(
    setup: Setup,
    launcher: Launcher,
    workers: int | None,
    functions: Functions,
    listeners: list[Callable[[Event], None]],
) -> AsyncIterator[Services]:
    """Leaving this interrupts the runs that are still going. The journal keeps them for `resume`."""
    config = setup.config
    with ExitStack() as sockets:
        async with open_journal(setup.home) as journal, anyio.create_task_group() as group:
            dispatcher = Dispatcher(config.workers.timeout_seconds, group)
            dispatcher.attach(sockets.enter_context(listen(launcher.address)), launcher.secret, remote=False)
            pool = Pool(launcher, dispatcher, config.workers.count if workers is None else workers, group)
            toolbox = Toolbox(setup, launcher, group, BuiltIn(setup), functions)
            if config.journal.keep_days:
                group.start_soon(_keep_pruned, journal, setup.home, config.journal.keep_days)
            async with anyio.create_task_group() as runs:
                models = Models(setup)
                services = Services(
                    setup, journal, dispatcher, pool, toolbox, models, runs, sockets, [launcher.folder], listeners
                )
                try:
                    yield services
                finally:
                    # A run that was cancelled must not come back as one that can be resumed.
                    with anyio.move_on_after(CANCEL_SECONDS, shield=True):
                        for run in [run for run in services.runs.values() if run.ending]:
                            await run.done.wait()
                    launcher.is_closing = True
                runs.cancel()
            group.cancel()


async def _keep_pruned(journal: Journal, home: Path, days: float) -> None:
    while True:
        with suppress(JournalError):  # the runs will say so
            await prune(journal, home, days)
        await anyio.sleep(_PRUNE_EVERY_SECONDS)
