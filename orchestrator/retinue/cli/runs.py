"""`retinue runs`."""

import os
import sys
import time
from argparse import Namespace

from pydantic_core import to_json

from retinue import Orchestrator, RetinueError, RunSummary, UsageError
from retinue.cli import exits
from retinue.cli.display import lines, wording
from retinue.cli.display.board import Board
from retinue.cli.display.transcript import transcript
from retinue.cli.loop import orchestrator_for
from retinue.cli.text import command_line, complain, count, inert, one_line, show, show_table, write

_PIPED_WIDTH = 140
_WIDTH_BESIDE_TITLE = 66


async def list_(arguments: Namespace) -> int:
    async with orchestrator_for(arguments) as orchestrator:
        runs = await orchestrator.runs(-1 if arguments.all else arguments.limit, unfinished=arguments.unfinished)
    if not (runs or arguments.json):
        complain(f"the journal has no {'unfinished ' if arguments.unfinished else ''}runs")
    _show_runs(runs, arguments)
    return exits.COMPLETED


async def prune(arguments: Namespace) -> int:
    async with orchestrator_for(arguments) as orchestrator:
        runs = await orchestrator.prune(arguments.days, interrupted=arguments.interrupted, dry_run=arguments.dry_run)
    if arguments.dry_run or arguments.json:
        _show_runs(runs, arguments)
    complain(f"{'would remove' if arguments.dry_run else 'removed'} {count(len(runs), 'run')}")
    return exits.COMPLETED


def _show_runs(runs: list[RunSummary], arguments: Namespace) -> None:
    if arguments.json:
        show(to_json(runs).decode())
    elif runs:
        show_table([("RUN", "STARTED", "STATUS", "TIME", "TOKENS", "COST", "PROMPT"), *map(_cells, runs)])


def _cells(run: RunSummary) -> tuple[str, ...]:
    return (
        lines.short_id(run.id),
        _when(run),
        "degraded" if run.degraded and run.status == "completed" else wording.spoken(run.status),
        "" if run.seconds is None else wording.duration(run.seconds),
        wording.amount(run.usage.tokens) if run.usage else "",
        wording.price(run.usage) if run.usage else "",
        one_line(run.title, max(_width() - _WIDTH_BESIDE_TITLE, 14)),
    )


async def show_(arguments: Namespace) -> int:
    async with orchestrator_for(arguments) as orchestrator:
        run = await _find(orchestrator, arguments.run)
        board, wanted = Board(), []
        async for event in orchestrator.events(run.id, follow=False):
            board.add(event)
            if event.task_id == arguments.task:
                wanted.append(event)
        if not board.started:
            raise RetinueError(f"the run {run.id} has just been pruned")
        if arguments.task is None and arguments.json:
            results = await orchestrator.results(run.id)
            show(to_json({"run": run, "servers": _servers(board), "results": results}).decode())
        elif arguments.task is None:
            _show_run(run, board, arguments.config)
        elif not wanted:
            raise UsageError(f"that run has no task '{arguments.task}'; leave the task out to see those that it has")
        elif arguments.json:
            show(to_json(wanted).decode())
        else:
            show(inert("\n".join(transcript(wanted, whole=arguments.full))))
    return exits.COMPLETED


async def _find(orchestrator: Orchestrator, name: str) -> RunSummary:
    if name != "last":
        return await orchestrator.find_run(name)
    if not (runs := await orchestrator.runs(1)):
        raise UsageError("the journal has no runs")
    return runs[0]


def _show_run(run: RunSummary, board: Board, config: str | None) -> None:
    from retinue.cli.display.tree import Tree

    assert board.started
    options = board.started.options
    selection = "the default" if options.toolsets is None else ", ".join(options.toolsets) or "nothing"
    if options.only is not None:
        selection += f", narrowed to {', '.join(options.only) or 'nothing'}"
    show_table(
        [
            ("Run", f"{run.id}, from {run.front_end}, {_when(run)}"),
            ("Workspace", run.workspace),
            ("Selection", selection),
        ]
    )
    tree = Tree(board, sys.stdout).whole(time.time() if run.status == "running" else None, _width())
    write(sys.stdout, "\n".join(["", *tree, "", ""]))
    if servers := _servers(board):
        show("Servers:")
        show_table(
            [(name, wording.calls(*use.values()) if use["calls"] else "never called") for name, use in servers.items()],
            "  ",
        )
        show("")
    for text in [*map(str, board.notices), *(f"warning: {doubt}" for doubt in lines.doubts(board))]:
        show(one_line(text, 1000))
    show(lines.summary(board, run.status))
    if run.resumable:
        show(f"Carry on with: {command_line('resume', lines.short_id(run.id), config=config)}")


def _servers(board: Board) -> dict[str, dict[str, int]]:
    """Those that were selected, whether or not anything called them."""
    names = [*(board.started.servers if board.started else ()), *board.server_calls]
    return {name: {"calls": board.server_calls[name], "errors": board.server_errors[name]} for name in names}


def _when(run: RunSummary) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started_at))


def _width() -> int:
    return (os.get_terminal_size(sys.stdout.fileno()).columns if sys.stdout.isatty() else 0) or _PIPED_WIDTH
