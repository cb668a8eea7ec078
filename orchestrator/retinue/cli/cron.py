"""`retinue cron`."""

from argparse import Namespace

from pydantic_core import to_json

from retinue.cli import exits
from retinue.cli.display.watcher import Watcher
from retinue.cli.loop import orchestrator_for
from retinue.cli.oneshot import saying_how_to_resume
from retinue.cli.text import show, show_table
from retinue.frontends.cron import Job, JobState

_HEADINGS = ("JOB", "SCHEDULE", "TIME ZONE", "TOOLSETS", "NEXT RUN", "LAST RUN")


async def list_(arguments: Namespace) -> int:
    async with orchestrator_for(arguments) as orchestrator:
        states = [await Job(orchestrator, name).state() for name in orchestrator.config.cron]
    if arguments.json:
        show(to_json(states).decode())
    elif states:
        show_table([_HEADINGS, *map(_row, states)])
    else:
        show('The config has no jobs. One looks like this:\ncron:\n  news: {schedule: "0 7 * * *", prompt: "..."}')
    return exits.COMPLETED


def _row(job: JobState) -> tuple[str, ...]:
    toolsets = "(the usual)" if job.enabled_toolsets is None else ", ".join(job.enabled_toolsets) or "(none)"
    upcoming = f"{job.next_run:%a %Y-%m-%d %H:%M}" if job.next_run else "never" if job.enabled else "disabled"
    last = f"{job.last_run.id} {job.last_run.status}" if job.last_run else "never"
    return job.name, job.schedule, job.timezone, toolsets, upcoming, last


async def run(arguments: Namespace) -> int:
    """Nobody is asked anything, even at a terminal: a trial should go as the scheduled run will."""
    watcher = Watcher(arguments)
    orchestrator = orchestrator_for(arguments)
    Job(orchestrator, arguments.name).refuse_home()
    if workdir := orchestrator.config.cron[arguments.name].workdir:
        # Servers start in the orchestrator's workspace, which is fixed as the config is read.
        arguments.workspace = orchestrator.expand(workdir)
        orchestrator = orchestrator_for(arguments)
    async with orchestrator:
        with saying_how_to_resume(watcher, arguments):
            return await watcher.see_out(await Job(orchestrator, arguments.name).start())
