"""One run, new or resumed. Standard output holds only the answer."""

import time
from argparse import Namespace
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from retinue import RetinueError, RunSummary
from retinue.cli.display.watcher import Watcher
from retinue.cli.loop import orchestrator_for, run_arguments
from retinue.cli.prompts import read_prompt
from retinue.cli.text import command_line, complain


def oneshot(arguments: Namespace) -> Coroutine[Any, Any, int]:
    words = [*([] if arguments.oneshot is True else [arguments.oneshot]), *arguments.words]
    return _run(read_prompt(words, arguments), arguments)


async def _run(prompt: str, arguments: Namespace) -> int:
    watcher = Watcher(arguments)
    async with orchestrator_for(arguments, watcher.ask) as orchestrator:
        with saying_how_to_resume(watcher, arguments):
            return await watcher.see_out(orchestrator.submit(prompt, **run_arguments(arguments)))


async def resume(arguments: Namespace) -> int:
    watcher = Watcher(arguments, since=0 if arguments.url else time.time())
    if not arguments.url and (run := await _interrupted(arguments)):
        # Servers start in the orchestrator's workspace, and have to go on with the run's own project.
        arguments.run, arguments.workspace = run.id, run.workspace
    async with orchestrator_for(arguments, watcher.ask) as orchestrator:
        with saying_how_to_resume(watcher, arguments):
            return await watcher.see_out(await orchestrator.resume(arguments.run))


async def _interrupted(arguments: Namespace) -> RunSummary | None:
    name = arguments.run
    async with orchestrator_for(Namespace(config=arguments.config, launcher=None)) as orchestrator:
        runs = [await orchestrator.find_run(name)] if name else await orchestrator.runs(-1, unfinished=True)
    return next((run for run in runs if run.resumable), None)


@contextmanager
def saying_how_to_resume(watcher: Watcher, arguments: Namespace) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        started, url = watcher.board.started, getattr(arguments, "url", None)
        if started and not watcher.board.finished and not isinstance(error, RetinueError):
            what = "the run goes on in the service; follow it with" if url else "interrupted; carry on with"
            complain(f"{what}: {command_line('resume', started.run_id, url=url, config=arguments.config)}")
        raise
