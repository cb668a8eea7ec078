"""One run, new or resumed. Standard output holds only the answer."""

import shlex
import time
from argparse import Namespace
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from retinue import Orchestrator, RetinueError, UsageError
from retinue.cli.display.watcher import Watcher
from retinue.cli.loop import orchestrator_for, run_arguments
from retinue.cli.prompts import read_prompt
from retinue.cli.text import complain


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
    async with orchestrator_for(arguments, watcher.ask) as orchestrator:
        with saying_how_to_resume(watcher, arguments):
            if arguments.url:
                return await _rejoin(orchestrator, arguments.run, watcher)
            return await watcher.see_out(await orchestrator.resume(arguments.run))


async def _rejoin(service: Orchestrator, name: str | None, watcher: Watcher) -> int:
    """A service carries its runs on by itself, so all there is to do is to follow one again."""
    found = [await service.find_run(name)] if name else await service.runs(1, unfinished=True)
    if not found:
        raise UsageError("the service has no unfinished run; `retinue runs --url` lists what it has")
    await watcher.follow(service.events(found[0].id))
    if not watcher.board.finished:
        raise RetinueError(f"the run {found[0].id} has not ended, and the service does not run it")
    return watcher.report(await service.results(found[0].id))


@contextmanager
def saying_how_to_resume(watcher: Watcher, arguments: Namespace) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        started, url = watcher.board.started, getattr(arguments, "url", None)
        if started and not watcher.board.finished and not isinstance(error, RetinueError):
            where = ["--url", url] if url else ["--config", arguments.config] if arguments.config else []
            what = "the run goes on in the service; follow it with" if url else "interrupted; carry on with"
            complain(f"{what}: {shlex.join(['retinue', 'resume', started.run_id, *where])}")
        raise
