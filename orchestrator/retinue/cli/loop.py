"""Runs a command on the event loop, until it ends or a signal ends it."""

import signal
from argparse import Namespace
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, cast

import anyio

from retinue import Ask, Orchestrator, RunArguments, UsageError
from retinue.cli import exits, garbage
from retinue.errors import innermost

_on_ctrl_c: list[Callable[[], None]] = []


def run(command: Coroutine[Any, Any, int]) -> int:
    try:
        return anyio.run(_until_signalled, command, backend_options={"use_uvloop": True})
    except BaseExceptionGroup as group:
        raise innermost(group) from None


async def _until_signalled(command: Coroutine[Any, Any, int]) -> int:
    code = exits.INTERRUPTED
    # nohup ignores SIGHUP for a reason.
    wanted = [s for s in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(s) is not signal.SIG_IGN]
    with anyio.open_signal_receiver(signal.SIGINT, *wanted) as signals:

        async def watch() -> None:
            nonlocal code
            while (number := await anext(signals)) == signal.SIGINT and _on_ctrl_c:
                _on_ctrl_c.pop()()
            code = 128 + number
            group.cancel()

        async with anyio.create_task_group() as group:
            group.start_soon(watch)
            code = await command
            group.cancel()
    return code


@contextmanager
def catching_ctrl_c(callback: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C calls this. A second one ends the command as usual."""
    _on_ctrl_c.append(callback)
    try:
        yield
    finally:
        _on_ctrl_c.clear()


def orchestrator_for(arguments: Namespace, ask: Ask | None = None) -> Orchestrator:
    workers, workspace = getattr(arguments, "workers", None), getattr(arguments, "workspace", None)
    if not getattr(arguments, "url", None):
        orchestrator = Orchestrator.from_config(
            arguments.config, workspace=workspace, workers=workers, ask=ask, launcher=arguments.launcher
        )
        orchestrator.listen(garbage.take_up)
        return orchestrator
    if workers or arguments.config:
        raise UsageError("a service has its own config and workers; with --url, leave out --config and --workers")
    from retinue.frontends.service.client import RemoteOrchestrator

    # The commands that have --url keep to the methods that the two share.
    return cast(Orchestrator, RemoteOrchestrator(arguments.url, ask=ask))


def toolsets_in(arguments: Namespace) -> list[str] | None:
    """An empty selection on the command line is the same as none."""
    return arguments.toolsets if any(entry.replace(",", "").strip() for entry in arguments.toolsets) else None


def run_arguments(arguments: Namespace) -> RunArguments:
    return {
        "front_end": "cli",
        "toolsets": toolsets_in(arguments),
        "block": arguments.block,
        "add_dirs": arguments.add_dir,
        "strict": arguments.strict,
        "model": arguments.model,
        "provider": arguments.provider,
        "base_url": arguments.base_url,
        "max_turns": arguments.max_turns,
        "yolo": arguments.yolo,
    }
