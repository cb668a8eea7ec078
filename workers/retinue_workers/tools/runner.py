"""Runs the calls that the orchestrator sends to one attempt, and ends all that they started when it stops."""

import os
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from importlib import import_module
from typing import Any

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup
from pydantic_core import from_json, to_json

from retinue_protocol import messages as bus
from retinue_protocol.arguments import ToolError
from retinue_protocol.conversation import Call, ToolResult
from retinue_protocol.workspace import Outcome
from retinue_workers.line import Line
from retinue_workers.tools.bench import Bench, NeedsApprovalError

# Each module is loaded at its first call, since most tasks use none of them.
_MODULES = {
    "read_file": "files",
    "write_file": "files",
    "patch": "files",
    "search_files": "search",
    "terminal": "terminal",
    "process_manage": "terminal",
    "web_search": "web",
    "web_extract": "web",
    "execute_code": "code",
}
Implementation = Callable[[Any, Bench, bool], Awaitable[Outcome]]


class Runner:
    def __init__(self, line: Line, hidden: tuple[str, ...]) -> None:
        self._line = line
        self._hidden = hidden
        self._scope: anyio.CancelScope | None = None
        self._orders: deque[bus.RunTool] = deque()

    def start(self, order: bus.RunTool, group: TaskGroup) -> None:
        self._orders.append(order)
        if self._scope is None:
            self._scope, self._arrival = anyio.CancelScope(), anyio.Event()
            group.start_soon(self._serve, self._scope, order)
        self._arrival.set()

    def stop(self) -> None:
        if self._scope:
            self._scope.cancel()

    async def _serve(self, scope: anyio.CancelScope, first: bus.RunTool) -> None:
        assert first.workspace
        workspace = first.workspace.model_copy(update={"hidden": first.workspace.hidden + self._hidden})
        cleanup = AsyncExitStack()
        try:
            try:
                with scope:
                    async with anyio.create_task_group() as group:
                        bench = Bench(workspace, group, cleanup, self._call, dict(first.seen))
                        while True:
                            self._arrival = anyio.Event()
                            while self._orders:
                                group.start_soon(self._run, self._orders.popleft(), bench)
                            await self._arrival.wait()
            finally:
                with anyio.CancelScope(shield=True):
                    await cleanup.aclose()
        except Exception as error:
            self._line.crashed(error)
        finally:
            self._line.tell(bus.ToolsStopped)

    async def _run(self, order: bus.RunTool, bench: Bench) -> None:
        try:
            kind, implementation = await _load(order.call.name)
            outcome = await implementation(kind.parse(from_json(order.call.arguments)), bench, order.approved)
        except NeedsApprovalError as need:
            outcome = Outcome(text="", needs_approval=str(need))
        except Exception as error:
            text = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
            outcome = Outcome(text=text.encode(errors="replace").decode(), is_error=True)
        # A write has noted its own digest under the file's lock, and a later write may have replaced that since.
        if not outcome.changed:
            bench.seen.update(outcome.seen)
        self._line.tell(bus.ToolRan, call_id=order.call.id, outcome=outcome)

    async def _call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        call = Call(id=f"inner_{os.urandom(9).hex()}", name=name, arguments=to_json(arguments).decode())
        return await self._line.want_call(call, inner=True)


async def _load(name: str) -> tuple[Any, Implementation]:
    modules = ("retinue_protocol.workspace_tools", f"retinue_workers.tools.{_MODULES[name]}")
    schemas, module = await anyio.to_thread.run_sync(lambda: [import_module(name) for name in modules])
    return schemas.BY_NAME[name], getattr(module, name)
