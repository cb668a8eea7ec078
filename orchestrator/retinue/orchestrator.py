"""The public API. Every front end is built on this class."""

import os
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack

import anyio
import anyio.to_thread

from retinue.config.loading import ConfigSource, Setup, load, validate
from retinue.config.schema import Config
from retinue.conversation import Conversation
from retinue.errors import UsageError, innermost
from retinue.events import Event
from retinue.journal.history import RunSummary, find_run, list_runs, prune
from retinue.journal.replay import read_run
from retinue.processes.launcher import Launcher
from retinue.questions import Ask, PlainAsk
from retinue.runs import starting
from retinue.runs.built_in import RESERVED_NAMES
from retinue.runs.explaining import explain
from retinue.runs.handle import Handle
from retinue.runs.options import RunArguments
from retinue.runs.run import Run
from retinue.runs.services import Services, open_services
from retinue.servers.address import OpenUrl, SignIn
from retinue.servers.server import Probe
from retinue.status import Status, status_of
from retinue.tasks import Result, Task, as_task
from retinue.tools.functions import Functions
from retinue.toolsets.report import Report
from retinue.toolsets.resolver import FrontEnd
from retinue.tracing import tracer_listener

F = TypeVar("F", bound=Callable[..., Any])
StrPath = str | os.PathLike[str]


class Orchestrator(anyio.AsyncContextManagerMixin):
    """Owns the MCP servers, the workers and the journal. Any number of runs can share one."""

    def __init__(
        self, setup: Setup, *, workers: int | None, ask: Ask | PlainAsk | None, launcher: Launcher | None
    ) -> None:
        self._setup = setup
        self._workers = workers
        self._ask: Any = ask
        self._launcher = launcher
        self._functions = Functions(RESERVED_NAMES)
        self._listeners: list[Callable[[Event], None]] = []
        self._open: Services | None = None

    @classmethod
    def from_config(
        cls,
        config: ConfigSource = None,
        *,
        home: StrPath | None = None,
        workspace: StrPath | None = None,
        workers: int | None = None,
        ask: Ask | PlainAsk | None = None,
        launcher: Launcher | None = None,
    ) -> Self:
        """Read a config file, or take a mapping of the same shape. Nothing starts before `async with`."""
        if workers is not None and workers < 0:
            raise UsageError("the number of workers can't be negative")
        setup = load(config, home=Path(home).absolute() if home else None, workspace=starting.folder(workspace or "."))
        return cls(setup, workers=workers, ask=ask, launcher=launcher)

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        raised: BaseException | None = None
        try:
            async with AsyncExitStack() as stack:
                launcher = self._launcher or await stack.enter_async_context(_own_launcher())
                if tracing := tracer_listener():
                    stack.callback(self.listen(tracing))
                services = open_services(self._setup, launcher, self._workers, self._functions, self._listeners)
                self._open = await stack.enter_async_context(services)
                try:
                    yield self
                except BaseException as error:
                    raised = error
                    raise
        except BaseExceptionGroup as group:
            # The caller's own exception should come out as it went in, not wrapped by our task groups.
            if raised is None or innermost(group) is not innermost(raised):
                raise
        finally:
            self._open = None
        if raised is not None:
            raise raised

    # Running

    async def run(self, task: str | Task, **arguments: Unpack[RunArguments]) -> Result:
        """Run one agent to its end. Cancelling this cancels the run."""
        return await starting.see_through(self.submit(task, **arguments))

    async def map(self, tasks: Iterable[str | Task], **arguments: Unpack[RunArguments]) -> list[Result]:
        """Run one sub-agent for each task, with no parent model. The results come in the tasks' order."""
        return await starting.see_through(self.submit_all(tasks, **arguments))

    def submit(self, task: str | Task, **arguments: Unpack[RunArguments]) -> Handle[Result]:
        """Like `run`, but it returns at once."""
        task = as_task(task)
        return starting.start_one(self._new_run(arguments), task)

    def submit_all(self, tasks: Iterable[str | Task], **arguments: Unpack[RunArguments]) -> Handle[list[Result]]:
        """Like `map`, but it returns at once."""
        listed = [as_task(task) for task in ([tasks] if isinstance(tasks, str | Task) else tasks)]
        return starting.start_all(self._new_run(arguments, batch=True), listed)

    def submit_each(
        self,
        tasks: AsyncIterable[str | Task],
        deliver: Callable[[int, Result], Awaitable[None]],
        *,
        title: str = "",
        **arguments: Unpack[RunArguments],
    ) -> Handle[None]:
        """Like `submit_all` in flat memory: tasks are drawn as there is room, and each result goes to `deliver`."""
        return starting.start_each(self._new_run(arguments, batch=True, streamed=True), tasks, deliver, title)

    @asynccontextmanager
    async def conversation(
        self, name: str | None = None, *, servers: Mapping[str, Any] | None = None, **arguments: Unpack[RunArguments]
    ) -> AsyncIterator[Conversation]:
        """Start a conversation, or carry on the one of this name. `servers` are its own, and end with it."""
        services = replace(self._services, toolbox=self._services.toolbox.overlay())
        conversation = Conversation(name or os.urandom(12).hex(), services, {"ask": self._ask, **arguments})
        try:
            for key, config in _servers(servers or {}).mcp_servers.items():
                services.toolbox.add(key, config, starting.folder(arguments.get("workspace") or self._setup.workspace))
            yield conversation
        except Exception:
            await conversation.close()
            raise
        else:
            await conversation.close()
        finally:
            for key in services.toolbox.private_servers:
                services.toolbox.remove(key)

    async def resume(
        self, run_id: str | None = None, *, ask: Ask | None = None, context: Any = None
    ) -> Handle[list[Result]]:
        """Carry on an interrupted run, by default the latest. The outcome has a result for each top-level task."""
        run_id = run_id or next((run.id for run in await self.runs(-1, unfinished=True) if run.resumable), None)
        if run_id is None:
            raise UsageError("the journal has no interrupted run; `retinue runs` lists what it has")
        return await starting.resume(self._services, run_id, ask or self._ask, context)

    # Tools

    def tool(
        self, toolset: str = "functions", *, name: str | None = None, read_only: bool = False, destructive: bool = False
    ) -> Callable[[F], F]:
        """Offer a plain or async function. Its signature is the schema, and its docstring the description."""
        if callable(toolset):
            raise UsageError("write `@orchestrator.tool()`, with the parentheses")

        def register(function: F) -> F:
            called = name or getattr(function, "__name__", "")
            self._functions.add(function, called, toolset, read_only=read_only, destructive=destructive)
            return function

        return register

    def add_server(self, name: str, entry: Mapping[str, Any]) -> None:
        """`entry` is what would stand under `mcp_servers`. It starts when a run first needs it."""
        services = self._services
        services.toolbox.add(name, _servers({name: entry}).mcp_servers[name], self._setup.workspace)
        if any(name in run.grant.servers(run.services.toolbox.catalogue) for run in services.runs.values()):
            services.group.start_soon(services.toolbox.server(name).prepare)

    def remove_server(self, name: str) -> None:
        self._services.toolbox.remove(name)

    async def tools(
        self,
        toolsets: str | Iterable[str] | None = None,
        *,
        block: str | Iterable[str] = (),
        child: bool = False,
        front_end: FrontEnd = "api",
    ) -> Report:
        """What a selection resolves to, and why. It starts the selected servers, as a run would."""
        return await explain(self._services, toolsets, front_end, block, child=child)

    # Watching

    def listen(self, listener: Callable[[Event], None]) -> Callable[[], None]:
        """Be called with every event of every run. It has to be quick. Returns the function that ends this."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def handle(self, run_id: str) -> Handle[None] | None:
        """A hold on a run, if it is going on in this orchestrator."""
        return Handle(run, [None]) if (run := self._services.runs.get(run_id)) else None

    def events(self, run_id: str, *, after: int = 0, text: bool = False, follow: bool = True) -> AsyncIterator[Event]:
        """A run's events from the journal. If it is going on here, they go on until it ends, unless `follow` is off."""
        handle = self.handle(run_id) if follow else None
        return handle.events(after=after, text=text) if handle else self._services.journal.events(run_id, after=after)

    async def commit(self) -> None:
        """Wait until the journal has every event so far, so that what you then tell others of outlasts a crash."""
        await self._services.journal.flush()

    async def results(self, run_id: str) -> list[Result]:
        """From the journal: the results of a run's top-level tasks that have finished."""
        past = await read_run(self._services.journal, run_id)
        return past.results() if past else []

    async def runs(
        self, limit: int = 20, *, unfinished: bool = False, label: str | None = None, conversation: str | None = None
    ) -> list[RunSummary]:
        """The journal's runs, newest first. A negative limit is none."""
        journal, home = self._services.journal, self._setup.home
        return await list_runs(journal, home, limit, unfinished=unfinished, label=label, conversation=conversation)

    async def find_run(self, name: str) -> RunSummary:
        """By its id, or by the start or the end of its id."""
        return await find_run(self._services.journal, self._setup.home, name)

    async def prune(self, days: float, *, interrupted: bool = False, dry_run: bool = False) -> list[RunSummary]:
        """Remove the runs that are older than this. Those that could be resumed stay, unless `interrupted` is set."""
        return await prune(self._services.journal, self._setup.home, days, interrupted=interrupted, dry_run=dry_run)

    def status(self) -> Status:
        return status_of(self._services)

    # Setting up

    @property
    def config(self) -> Config:
        return self._setup.config

    @property
    def home(self) -> Path:
        return self._setup.home

    def expand(self, text: str) -> str:
        """Fill in `${VAR}` as the config does, from the environment and the .env."""
        return self._setup.variables.expand(text)

    def admit_workers(self, address: str, secret: str) -> str:
        """Let workers on other machines join, encrypted. Returns the address, with the port that a 0 stood for."""
        return self._services.admit_remote_workers(address, secret)

    def keep_private(self, *, path: StrPath | None = None, secret: str | None = None) -> None:
        """Keep a file from every later task's tools, or a text out of errors, tool results and the journal."""
        self._services.private += [Path(path)] if path else []
        self._setup.variables.note_secret(secret or "")

    async def probe_server(self, name: str, *, sign_in: bool = False, open_url: OpenUrl | None = None) -> Probe:
        """Connect to a server and list its tools. With `sign_in`, OAuth may open a browser, or call `open_url`."""
        return await self._services.toolbox.server(name).probe(SignIn(open_url) if sign_in else None)

    async def probe_workers(self, timeout: float = 30) -> int:
        """Start the workers. Returns how many have joined, as soon as one has."""
        self._services.pool.start()
        with anyio.move_on_after(timeout):
            await self._services.dispatcher.first_joined.wait()
        return len(self._services.dispatcher.peers)

    def check(self, **arguments: Unpack[RunArguments]) -> None:
        """Raise what `submit` would for these arguments, and start nothing."""
        self._new_run(arguments)

    def model_name(self) -> str:
        """The model that the config resolves to. Raises if it resolves to none."""
        return self._services.models.get([self._setup.config.model]).name

    @property
    def _services(self) -> Services:
        if self._open is None:
            raise UsageError("the orchestrator is not open; use it inside `async with`")
        return self._open

    def _new_run(self, arguments: RunArguments, **more: bool) -> Run:
        return starting.new_run(self._services, {"ask": self._ask, **arguments}, **more)


def _servers(entries: Mapping[str, Any]) -> Config:
    return validate({"mcp_servers": dict(entries)}, lambda _: "the server's entry")


@asynccontextmanager
async def _own_launcher() -> AsyncIterator[Launcher]:
    launcher = Launcher().__enter__()
    try:
        yield launcher
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(launcher.__exit__)
