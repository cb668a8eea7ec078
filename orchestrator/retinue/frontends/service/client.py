"""A service's orchestrator, from another process. It has the part of `Orchestrator` that commands use."""

import os
import re
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, Self, TypeVar, Unpack
from urllib.parse import urlsplit

import aiohttp
import anyio
from pydantic import ValidationError

from retinue import Ask, Event, Report, Result, RunArguments, RunSummary, Status, Task, UsageError
from retinue.frontends.service.bodies import Outcome, Pruning, Submission, faults_in, listed
from retinue.frontends.service.remote_batch import deliver_each
from retinue.frontends.service.remote_handle import RemoteHandle
from retinue.frontends.service.wire import TIMEOUT, Wire, path_of

T = TypeVar("T")
_THE_OPERATORS = ("model", "provider", "base_url", "yolo", "workspace", "add_dirs", "context")
_PARTING_SECONDS = 5


class RemoteOrchestrator(anyio.AsyncContextManagerMixin):
    """Leaving it cancels what `submit_each` began, whose results would go nowhere. Other runs go on in the service."""

    def __init__(self, url: str, token: str | None = None, ask: Ask | None = None) -> None:
        """The token is by default RETINUE_TOKEN."""
        self._url = _checked(url)
        self._token = (token or os.environ.get("RETINUE_TOKEN", "")).strip()
        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise UsageError("set RETINUE_TOKEN to the service's token; `retinue serve` says which file holds it")
        self._ask = ask
        self._unfinished: dict[RemoteHandle[Any], bool] = {}
        """Each with whether it ends with the client."""

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        headers, connector = {"Authorization": f"Bearer {self._token}"}, aiohttp.TCPConnector(limit=0)
        raised: Exception | None = None
        async with aiohttp.ClientSession(headers=headers, timeout=TIMEOUT, connector=connector) as session:
            self._wire = Wire(self._url, session)
            # A wrong address or token is told at once. Only a service that was there is waited for.
            await self._wire.call("status", patience=0)
            try:
                async with anyio.create_task_group() as self._group:
                    try:
                        yield self
                    except Exception as error:  # it should come out as it went in, not in a group
                        raised = error
                    self._group.cancel()
            finally:
                with anyio.move_on_after(_PARTING_SECONDS, shield=True):
                    await self._part()
        if raised:
            raise raised

    async def _part(self) -> None:
        for handle, ends_here in self._unfinished.items():
            if ends_here:
                handle.cancel()
            await handle.send_orders()

    def submit(self, task: str | Task, **arguments: Unpack[RunArguments]) -> RemoteHandle[Result]:
        handle, submission = self._prepare(arguments, task=task)

        async def work() -> Result:
            return (await handle.see_through(submission, None)).results[0]

        return self._start(handle, work, ends_here=False)

    def submit_each(
        self,
        tasks: AsyncIterable[Task],
        deliver: Callable[[int, Result], Awaitable[None]],
        *,
        title: str = "",
        **arguments: Unpack[RunArguments],
    ) -> RemoteHandle[None]:
        """The tasks go in batches, each a run that the service can resume. The service gives them their titles."""
        handle, pattern = self._prepare(arguments, task="the batch's tasks take this one's place")
        return self._start(handle, lambda: deliver_each(handle, pattern, tasks, deliver), ends_here=True)

    async def resume(self, run_id: str | None = None) -> RemoteHandle[list[Result]]:
        """A service carries its runs on by itself, so this only joins one again: by default, the latest."""
        found = [await self.find_run(run_id)] if run_id else await self.runs(-1, unfinished=True)
        if not (run := next((run for run in found if run_id or run.status == "running"), None)):
            raise UsageError("the service has no run going on; `retinue runs --url` lists what it has")
        handle = RemoteHandle[list[Result]](self._wire, self._ask)

        async def work() -> list[Result]:
            return (await handle.rejoin(run.id)).results

        return self._start(handle, work, ends_here=False)

    def _prepare(self, arguments: RunArguments, task: str | Task) -> tuple[RemoteHandle[Any], Submission]:
        if fixed := [name for name in _THE_OPERATORS if arguments.get(name)]:
            raise UsageError(
                f"a caller can't set {', '.join(fixed)} for a service; set it where `retinue serve` starts"
            )
        chosen = [listed(names) for names in (arguments.get("toolsets"), arguments.get("only")) if names is not None]
        if len(chosen) > 1:
            raise UsageError("for a service, `toolsets` and `only` are the same thing; give one of them")
        ask = arguments.get("ask", self._ask)
        fields = {name: arguments.get(name) for name in ("max_turns", "concurrency", "label")} | {
            "task": task,
            "toolsets": chosen[0] if chosen else None,
            "block": listed(arguments.get("block", ())),
            "strict": arguments.get("strict", False),
            "attended": ask is not None,
        }
        try:
            return RemoteHandle(self._wire, ask), Submission.model_validate(fields)
        except ValidationError as error:
            raise UsageError(faults_in(error.errors()).removeprefix("task.goal: ")) from None

    def _start(self, handle: RemoteHandle[T], work: Callable[[], Awaitable[T]], *, ends_here: bool) -> RemoteHandle[T]:
        async def tracked() -> T:
            outcome = await work()
            del self._unfinished[handle]
            return outcome

        self._unfinished[handle] = ends_here
        self._group.start_soon(handle.drive, tracked)
        return handle

    def events(self, run_id: str, *, after: int = 0, text: bool = False, follow: bool = True) -> AsyncIterator[Event]:
        return self._wire.events(run_id, after, text, follow=follow)

    async def results(self, run_id: str) -> list[Result]:
        return Outcome.model_validate(await self._wire.call(path_of(run_id, "results"))).results

    async def runs(
        self, limit: int = 20, *, unfinished: bool = False, label: str | None = None, conversation: str | None = None
    ) -> list[RunSummary]:
        query = {"limit": limit, "unfinished": unfinished, "label": label, "conversation": conversation}
        return _summaries(await self._wire.call("runs", query=query))

    async def find_run(self, name: str) -> RunSummary:
        if not re.fullmatch(r"[\w-]+", name):  # it would lead to another route
            raise UsageError(f"the journal has no run '{name}'; `retinue runs` lists them")
        return RunSummary.model_validate(await self._wire.call(path_of(name)))

    async def prune(self, days: float, *, interrupted: bool = False, dry_run: bool = False) -> list[RunSummary]:
        body = Pruning.model_construct(days=days, interrupted=interrupted, dry_run=dry_run).model_dump_json()
        return _summaries(await self._wire.call("prune", body=body))

    async def tools(self) -> Report:
        return Report.model_validate(await self._wire.call("tools"))

    async def status(self) -> Status:
        return Status.model_validate(await self._wire.call("status"))


def _summaries(found: Iterable[object]) -> list[RunSummary]:
    return [RunSummary.model_validate(run) for run in found]


def _checked(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = not ("@" in parts.netloc or parts.query or parts.fragment)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_plain:
            return url.rstrip("/")
    raise UsageError("a service's address looks like http://127.0.0.1:7410; its token goes in RETINUE_TOKEN")
