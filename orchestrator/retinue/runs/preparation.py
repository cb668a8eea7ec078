"""What has to be there, and be right, before a run's first model call."""

import anyio
import anyio.to_thread

from retinue.errors import UsageError, innermost
from retinue.runs.endings import Ending
from retinue.runs.run import Run
from retinue.runs.surroundings import survey
from retinue.toolsets.report import Notice, check_tools


async def prepare(run: Run) -> None:
    """Lets the run's tasks begin, or stops the run."""
    toolbox = run.services.toolbox
    run.services.pool.start()
    try:
        chain, servers = run.routes.chain(int(run.options.batch)), run.grant.servers(toolbox.catalogue)
        await anyio.gather(toolbox.prepare(servers), run.routes.prepare(chain), _look_around(run))
        _check_required(run)
        for notice in check_tools(run.selection, run.grant, run.config, toolbox.catalogue):
            run.notify(notice)
        run.check_strict()
        run.ready.set()
    except* UsageError as errors:
        if not run.is_new:  # a final status would throw away all that it has done
            raise UsageError(f"{innermost(errors)}\nThe run {run.id} can still be resumed.") from None
        run.error = UsageError(str(innermost(errors)))
        run.stop(Ending("failed", str(run.error)))


async def _look_around(run: Run) -> None:
    private = tuple(run.services.private)
    run.surroundings = await anyio.to_thread.run_sync(survey, run.services.setup, run.options, private)
    run.agents.update(run.surroundings.roster.agents)
    for fault in run.surroundings.roster.faults:
        run.notify(Notice(level="warning", text=fault))


def _check_required(run: Run) -> None:
    toolbox = run.services.toolbox
    for key in run.grant.servers(toolbox.catalogue):
        status = toolbox.catalogue.servers[key]
        if toolbox.servers[key].config.required and (not status.listed or status.state == "failed"):
            raise UsageError(f"the server '{key}' is required, and did not connect: {status.error or 'no answer'}")
