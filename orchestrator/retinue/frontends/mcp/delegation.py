"""What each tool does. It keeps no state: a run's id leads to the journal, from any connection."""

from typing import Any

import anyio

from retinue import Handle, Orchestrator, RunArguments, RunSummary, UsageError
from retinue.frontends.mcp import requests
from retinue.frontends.mcp.progress import PAGE_CHARS, Progress, Report, summary_of

_SETTLE_SECONDS = 5


class Delegation:
    def __init__(self, orchestrator: Orchestrator, arguments: RunArguments, report: Report) -> None:
        self._orchestrator = orchestrator
        self._arguments: RunArguments = {**arguments, "front_end": "mcp"}
        self._report = report

    async def delegate(self, request: requests.Delegate) -> dict[str, Any]:
        tasks = request.as_tasks()
        handle = self._orchestrator.submit_all(tasks, **self._arguments)
        if request.background:
            await self._orchestrator.commit()
            return {"run_id": handle.id, "status": "running", "task_ids": [str(n + 1) for n in range(len(tasks))]}
        try:
            return await self._follow(Progress(handle.id), handle.id, handle)
        finally:
            # A caller who stops waiting has cancelled the run.
            if not handle.done:
                handle.cancel()
                with anyio.move_on_after(_SETTLE_SECONDS, shield=True):
                    await handle.wait()

    async def wait(self, request: requests.Wait) -> dict[str, Any]:
        await self._find(request.run_id)
        run_id = request.run_id
        handle, progress, after = self._orchestrator.handle(run_id), Progress(run_id), 0
        # What is past is not reported as progress, and the time-out does not cut it short.
        async for event in self._orchestrator.events(run_id, follow=False):
            progress.note(event)
            after = event.seq
        return await self._follow(progress, run_id, handle, after, request.timeout)

    async def steer(self, request: requests.Steer) -> dict[str, Any]:
        await self._find(request.run_id)
        if (handle := self._orchestrator.handle(request.run_id)) is None:
            raise UsageError(f"the run {request.run_id} is not going on here; delegate a new task")
        handle.steer(request.message, request.task_id)
        await self._orchestrator.commit()
        return {"note": "It gets the message before its next turn."}

    async def cancel(self, request: requests.Cancel) -> dict[str, Any]:
        now = await self.wait(requests.Wait(run_id=request.run_id, timeout=0)) if request.task_id else None
        if now and request.task_id not in [entry["task_id"] for entry in now["results"]]:
            raise UsageError(f"the run {request.run_id} has no task {request.task_id}")
        run = await self._find(request.run_id)
        if handle := self._orchestrator.handle(run.id):
            handle.cancel(request.task_id or None)
        elif run.status == "running":
            raise UsageError(f"the run {run.id} belongs to another process; cancel it where it was started")
        return await self.wait(requests.Wait(run_id=run.id, timeout=0 if request.task_id else _SETTLE_SECONDS))

    async def read(self, request: requests.Read) -> dict[str, Any]:
        await self._find(request.run_id)
        for result in await self._orchestrator.results(request.run_id):
            if result.task_id == request.task_id:
                summary, end = summary_of(result), request.offset + PAGE_CHARS
                more = {"next_offset": end} if end < len(summary) else {}
                return {"text": summary[request.offset : end], "chars": len(summary), **more}
        raise UsageError(f"the run {request.run_id} has no task {request.task_id} that has ended")

    async def list_toolsets(self, _: requests.ListToolsets) -> dict[str, Any]:
        block = self._arguments.get("block", ())
        report = await self._orchestrator.tools(
            self._arguments.get("toolsets"),
            block=block,
            child=True,
            front_end="mcp",
        )
        toolsets: dict[str, list[str]] = {}
        for tool in report.tools:
            toolsets.setdefault(tool.toolset, []).append(tool.name)
        return {
            "toolsets": toolsets,
            "agents": {agent.name: agent.description for agent in report.agents},
            "warnings": [notice.text for notice in report.notices if notice.level != "note"],
        }

    async def _follow(
        self, progress: Progress, run_id: str, handle: Handle[Any] | None, after: int = 0, seconds: float | None = None
    ) -> dict[str, Any]:
        with anyio.move_on_after(seconds):
            async for event in self._orchestrator.events(run_id, after=after):
                if step := progress.note(event):
                    await self._report(*step)
            if handle:
                await handle
        run = await self._find(run_id)
        digest = progress.digest(run.status, await self._orchestrator.results(run_id))
        return digest | ({"degraded": True} if run.degraded else {})

    async def _find(self, run_id: str) -> RunSummary:
        """Only by its whole id, and only a run that came this way: the rest of the journal is not the caller's."""
        try:
            run = await self._orchestrator.find_run(run_id)
        except UsageError:
            run = None
        if run is None or run.id != run_id or run.front_end != "mcp":
            raise UsageError("there is no such run; give the `run_id` that delegate_task returned")
        return run
