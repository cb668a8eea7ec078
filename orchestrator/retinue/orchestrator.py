"""The public API. Every front end is built on this class."""

import os
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack

import anyio
import anyio.to_thread
from pydantic import ValidationError

from retinue.config.loading import ConfigSource, Setup, load
from retinue.errors import UsageError, innermost, suggestion
from retinue.journal.history import RunSummary, find_run, list_runs
from retinue.journal.ownership import Claim
from retinue.journal.replay import Past, read_run
from retinue.processes.launcher import Launcher
from retinue.questions import Ask
from retinue.runs.built_in import RESERVED_NAMES, BuiltIn
from retinue.runs.handle import Handle
from retinue.runs.options import RunArguments, RunOptions
from retinue.runs.run import Run
from retinue.runs.services import Services, open_services
from retinue.servers.address import OpenUrl, SignIn
from retinue.servers.server import Probe
from retinue.tasks import Result, Task
from retinue.tools.functions import Functions
from retinue.toolsets.report import Report, check_names, check_tools, report
from retinue.toolsets.resolver import FrontEnd, for_own_use, resolve, resolve_task, select
from retinue_protocol.arguments import faults_of

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


class Orchestrator(anyio.AsyncContextManagerMixin):
    """Owns the MCP servers, the workers and the journal. Any number of runs can share one."""

    def __init__(self, setup: Setup, *, workers: int | None, ask: Ask | None, launcher: Launcher | None) -> None:
        self._setup = setup
        self._workers = workers
        self._ask = ask
        self._launcher = launcher
        self._functions = Functions(RESERVED_NAMES)
        self._open: Services | None = None

    @classmethod
    def from_config(
        cls,
        config: ConfigSource = None,
        *,
        home: str | os.PathLike[str] | None = None,
        workspace: str | os.PathLike[str] | None = None,
        workers: int | None = None,
        ask: Ask | None = None,
        launcher: Launcher | None = None,
    ) -> Self:
        """Read a config file, or take a mapping of the same shape. Nothing starts before `async with`."""
        if workers is not None and workers < 1:
            raise UsageError("the number of workers has to be at least 1")
        setup = load(config, home=Path(home).absolute() if home else None, workspace=_folder(workspace or "."))
        return cls(setup, workers=workers, ask=ask, launcher=launcher)

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        raised: BaseException | None = None
        try:
            async with AsyncExitStack() as stack:
                launcher = self._launcher or await stack.enter_async_context(_own_launcher())
                services = open_services(self._setup, launcher, self._workers, BuiltIn(), self._functions)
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

    def tool(
        self, toolset: str = "functions", *, name: str | None = None, read_only: bool = False, destructive: bool = False
    ) -> Callable[[F], F]:
        """Offer a plain or async function. Its signature is the schema, and its docstring the description."""

        def register(function: F) -> F:
            self._functions.add(
                function, name or function.__name__, toolset, read_only=read_only, destructive=destructive
            )
            return function

        return register

    async def run(self, task: str | Task, **arguments: Unpack[RunArguments]) -> Result:
        """Run one agent to its end. Cancelling this cancels the run."""
        return await _see_through(self.submit(task, **arguments))

    async def map(self, tasks: Iterable[str | Task], **arguments: Unpack[RunArguments]) -> list[Result]:
        """Run one sub-agent for each task, with no parent model. The results come in the tasks' order."""
        return await _see_through(self.submit_all(tasks, **arguments))

    def submit(
        self, task: str | Task, *, continues: Result | None = None, **arguments: Unpack[RunArguments]
    ) -> Handle[Result]:
        """Start a run and return at once. With `continues`, the agent has that result's conversation."""
        task, run = _task(task), self._new_run(arguments)
        run.open(task.goal)
        outcome: list[Result] = []
        self._start(run, [run.create(task, 1, (continues.run_id, continues.task_id) if continues else None)], outcome)
        return Handle(run, outcome)

    def submit_all(self, tasks: Iterable[str | Task], **arguments: Unpack[RunArguments]) -> Handle[list[Result]]:
        listed, run = [_task(task) for task in tasks], self._new_run(arguments, batch=True)
        run.open(f"{len(listed)} tasks: {listed[0].goal}" if listed else "no tasks")
        results: list[Result] = []
        self._start(run, [run.create(task, number) for number, task in enumerate(listed, 1)], results)
        return Handle(run, [results])

    def submit_each(
        self,
        tasks: AsyncIterable[Task],
        deliver: Callable[[int, Result], Awaitable[None]],
        *,
        title: str = "",
        **arguments: Unpack[RunArguments],
    ) -> Handle[None]:
        """Like `submit_all` in flat memory: tasks are drawn as there is room, and each result goes to `deliver`."""
        run = self._new_run(arguments, batch=True, streamed=True)
        run.open(title)

        async def roots() -> AsyncIterator[Past]:
            number = 0
            async for task in tasks:
                if run.ending:
                    break
                yield run.create(task, number := number + 1)

        self._services.runs.start_soon(run.execute, roots(), lambda result: deliver(int(result.task_id) - 1, result))
        return Handle(run, [None])

    async def resume(
        self, run_id: str | None = None, *, ask: Ask | None = None, context: Any = None
    ) -> Handle[list[Result]]:
        """Carry on an interrupted run, by default the latest. The outcome has a result for each top-level task."""
        services, home = self._services, self._setup.home
        if run_id is None:
            run_id = next((run.id for run in await self.runs(-1, unfinished=True) if run.resumable), None)
            if run_id is None:
                raise UsageError("the journal has no interrupted run; `retinue runs` lists what it has")
        run_id = (await find_run(services.journal, home, run_id)).id
        claim = Claim(home, run_id)
        try:
            services.journal.forgive(run_id)
            past = await read_run(services.journal, run_id)
            if past is None or past.finished:
                raise UsageError(f"the run {run_id} has finished; `retinue runs show {run_id}` shows how")
            if past.started.options.streamed:
                raise UsageError(f"the run {run_id} drew its tasks from a file or a stream; run that command again")
            _folder(past.started.options.workspace)
            run = Run(services, past.started.options, ask or self._ask, context, past)
        except BaseException:
            claim.release()
            raise
        run.cleanup.callback(claim.release)
        run.open(past.started.title)
        results: list[Result] = []
        self._start(run, past.roots, results)
        return Handle(run, [results])

    async def runs(self, limit: int = 20, *, unfinished: bool = False) -> list[RunSummary]:
        """The journal's runs, newest first."""
        return await list_runs(self._services.journal, self._setup.home, limit, unfinished=unfinished)

    async def tools(
        self,
        toolsets: str | Iterable[str] | None = None,
        *,
        block: Iterable[str] = (),
        child: bool = False,
        front_end: FrontEnd = "api",
    ) -> Report:
        """What a selection resolves to, and why. It starts the selected servers, as a run would."""
        config, toolbox = self._setup.config, self._services.toolbox
        selection = select(toolsets, front_end, config, list(block))
        notices = check_names(selection, config, toolbox.catalogue)
        grant = resolve(selection, config, toolbox.catalogue)
        await toolbox.prepare(grant.servers(toolbox.catalogue))
        catalogue = toolbox.catalogue
        notices += check_tools(selection, grant, config, catalogue)
        shown = resolve_task(grant, None, 1, config, catalogue) if child else for_own_use(grant, config, catalogue)
        return report(selection, shown, grant.servers(catalogue), catalogue, notices)

    async def probe_server(self, name: str, *, sign_in: bool = False, open_url: OpenUrl | None = None) -> Probe:
        """Connect to a server and list its tools. With `sign_in`, OAuth may open a browser, or call `open_url`."""
        servers = self._services.toolbox.servers
        key = name if name in servers else name.removeprefix("mcp-")
        if key not in servers:
            raise UsageError(
                f"there is no server '{name}'{suggestion(name, list(servers)) or '; see `retinue mcp list`'}"
            )
        return await servers[key].probe(SignIn(open_url) if sign_in else None)

    async def probe_workers(self, timeout: float = 30) -> int:
        """Start the workers. Returns how many have joined, as soon as one has."""
        self._services.pool.start()
        with anyio.move_on_after(timeout):
            await self._services.dispatcher.first_joined.wait()
        return len(self._services.dispatcher.peers)

    def model_name(self) -> str:
        """The model that the config resolves to. Raises if it resolves to none."""
        return self._services.models.get([self._setup.config.model]).name

    @property
    def _services(self) -> Services:
        if self._open is None:
            raise UsageError("the orchestrator is not open; use it inside `async with`")
        return self._open

    def _new_run(self, arguments: RunArguments, *, batch: bool = False, streamed: bool = False) -> Run:
        fields: dict[str, Any] = {**arguments, "batch": batch, "streamed": streamed}
        ask, context = fields.pop("ask", self._ask), fields.pop("context", None)
        fields["workspace"] = str(_folder(fields["workspace"]) if "workspace" in fields else self._setup.workspace)
        for key in ("toolsets", "block"):
            if isinstance(fields.get(key), Iterable) and not isinstance(fields[key], str):
                fields[key] = list(fields[key])
        try:
            options = RunOptions(**fields)
        except ValidationError as error:
            raise UsageError(faults_of(error)) from None
        return Run(self._services, options, ask, context)

    def _start(self, run: Run, roots: list[Past], results: list[Result]) -> None:
        finished: dict[int, Result] = {}

        async def each() -> AsyncIterator[Past]:
            for root in roots:
                yield root

        async def collect(result: Result) -> None:
            finished[int(result.task_id)] = result
            while len(results) + 1 in finished:
                results.append(finished.pop(len(results) + 1))

        self._services.runs.start_soon(run.execute, each(), collect)


@asynccontextmanager
async def _own_launcher() -> AsyncIterator[Launcher]:
    launcher = Launcher().__enter__()
    try:
        yield launcher
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(launcher.__exit__)


async def _see_through(handle: Handle[T]) -> T:
    try:
        return await handle
    finally:
        handle.cancel()


def _task(task: str | Task) -> Task:
    try:
        return task if isinstance(task, Task) else Task(goal=task)
    except ValidationError as error:
        raise UsageError(faults_of(error).removeprefix("goal: ")) from None


def _folder(path: str | os.PathLike[str]) -> Path:
    try:
        if (folder := Path(path).expanduser().resolve()).is_dir():
            return folder
    except OSError:
        pass
    raise UsageError(f"the workspace {path} is not a folder that exists")
