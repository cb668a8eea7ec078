"""A service from its start until it is cancelled."""

import socket
from collections.abc import Callable

import anyio
from starlette.routing import Route

from retinue import Orchestrator, RunArguments, UsageError
from retinue.frontends.cron import Job
from retinue.frontends.service.app import build_app
from retinue.frontends.service.gate import Gate
from retinue.frontends.service.listening import answer_requests
from retinue.frontends.service.mcp_endpoint import McpEndpoint
from retinue.frontends.service.runs import Runs


async def serve(
    orchestrator: Orchestrator,
    arguments: RunArguments,
    listener: socket.socket,
    token: str,
    *,
    has_workers: bool,
    log: Callable[[str], None],
) -> None:
    """Cancelling this leaves the runs going. Closing the orchestrator then interrupts them, for the next start."""
    warm = anyio.Event()
    async with anyio.create_task_group() as group:
        runs = Runs(orchestrator, arguments, group, log)
        app = build_app(runs, warm)
        app.router.routes.append(Route("/mcp", McpEndpoint(runs, group)))
        group.start_soon(_warm_up, runs, has_workers, warm, log)
        # Before any request is answered, so that a client which comes back never finds its run interrupted.
        await runs.resume_all()
        for name in orchestrator.config.cron:
            job = Job(orchestrator, name, arguments)
            group.start_soon(job.keep_schedule, await job.resume(log), log)
        await answer_requests(Gate(app, token), listener)


async def _warm_up(runs: Runs, has_workers: bool, warm: anyio.Event, log: Callable[[str], None]) -> None:
    report = await runs.tools()
    for notice in report.notices:
        log(str(notice))
    if runs.arguments.get("strict") and any(notice.level == "degraded" for notice in report.notices):
        raise UsageError("stopped, because the service is strict and its runs would be degraded")
    # Remote workers are not waited for: a cluster may route them here only once the service is ready.
    while has_workers and not await runs.orchestrator.probe_workers():
        log("warning: no worker has started yet; `retinue doctor` says why")
    warm.set()
