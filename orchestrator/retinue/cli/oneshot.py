"""One run. Standard output holds only the answer."""

import os
import sys
from argparse import Namespace
from collections.abc import Coroutine
from typing import Any

from retinue import Handle, Result, UsageError
from retinue.cli import exits
from retinue.cli.asking import terminal_asker
from retinue.cli.loop import orchestrator_for, run_arguments
from retinue.cli.text import complain, show

_MAX_STDIN_BYTES = 32 * 2**20


def oneshot(arguments: Namespace) -> Coroutine[Any, Any, int]:
    words = [*([] if arguments.oneshot is True else [arguments.oneshot]), *arguments.words]
    if len(words) > 1:
        raise UsageError("the prompt has to be one argument: put quotes round it, and commas between toolsets")
    return _run(_prompt(words[0] if words else "-"), arguments)


def chat(arguments: Namespace) -> Coroutine[Any, Any, int]:
    return _run(_prompt("-" if arguments.query is None else arguments.query), arguments)


def _prompt(given: str) -> str:
    if given != "-":
        return os.fsencode(given).decode(errors="replace")
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError('there is no prompt; write retinue -z "your prompt", or pipe it in')
    piped = sys.stdin.buffer.read(_MAX_STDIN_BYTES + 1)
    if len(piped) > _MAX_STDIN_BYTES:
        raise UsageError(
            f"the prompt is over the limit of {_MAX_STDIN_BYTES >> 20} MiB; let the agent read it with a tool"
        )
    return piped.decode("utf-8-sig", errors="replace")


async def _run(prompt: str, arguments: Namespace) -> int:
    async with orchestrator_for(arguments, terminal_asker()) as orchestrator:
        handle = orchestrator.submit(prompt, **run_arguments(arguments))
        await watch(handle, arguments)
        return report(await handle, arguments)


async def resume(arguments: Namespace) -> int:
    async with orchestrator_for(arguments, terminal_asker()) as orchestrator:
        handle = await orchestrator.resume(arguments.run)
        await watch(handle, arguments)
        codes = {report(result, arguments) for result in await handle}
        return exits.FAILED if exits.FAILED in codes else max(codes, default=exits.COMPLETED)


async def watch(handle: Handle[Any], arguments: Namespace) -> None:
    try:
        async for event in handle.events():
            if event.type == "noticed" and not (arguments.quiet and event.notice.level == "note"):
                complain(f"{'note' if event.notice.level == 'note' else 'warning'}: {event.notice.text}")
    except BaseException as error:
        if not isinstance(error, Exception):
            config = f" --config {arguments.config}" if arguments.config else ""
            complain(f"interrupted; carry on with: retinue resume {handle.id}{config}")
        raise


def report(result: Result, arguments: Namespace) -> int:
    if arguments.json:
        show(result.model_dump_json())
    elif result.text:
        show(result.text)
    if result.status != "completed":
        complain(f"{result.status.replace('_', ' ')}: {result.error}")
        return exits.FAILED
    return exits.DEGRADED if result.degraded else exits.COMPLETED
