"""`retinue map`."""

import json
import os
import sqlite3
import sys
from argparse import Namespace
from contextlib import ExitStack, closing, nullcontext

from retinue import Notice, Orchestrator, Result, RetinueError, RunArguments, UsageError
from retinue.cli import exits, loop
from retinue.cli.asking import terminal_asker
from retinue.cli.display.wording import spent, spoken
from retinue.cli.text import complain, count, one_line, show
from retinue.errors import suggestion
from retinue.frontends.rows.job import Job, read_schema
from retinue.frontends.rows.ledger import Entry, Ledger
from retinue.frontends.rows.results import Results, out_path
from retinue.frontends.rows.running import Batch
from retinue.frontends.rows.source import name_of, read_rows
from retinue.frontends.rows.template import Template

_FAILURES_SHOWN = 5


def map_(arguments: Namespace) -> int:
    if not (arguments.out or arguments.dry_run):
        raise UsageError("name a .csv or .jsonl file for the results with --out, or pass --dry-run")
    try:
        with ExitStack() as stack:
            return _map(arguments, stack)
    except sqlite3.OperationalError as error:
        raise RetinueError(
            f"can't keep the rows in a temporary file: {error}; point TMPDIR at a folder with room"
        ) from None


def _map(arguments: Namespace, stack: ExitStack) -> int:
    job = _job(arguments)
    path = arguments.out and out_path(arguments.out, arguments.rows)
    rows = read_rows(arguments.rows, job.wanted, lambda text: complain(f"warning: {text}"))
    ledger = stack.enter_context(closing(Ledger(job, rows, name_of(arguments.rows), arguments.limit)))
    if not path:
        return _dry_run(ledger, arguments)
    results = stack.enter_context(closing(Results(path, ledger, job.schema)))
    if not arguments.dry_run:
        results.lock()
    if gone := results.carry_on(prune=arguments.prune, redo_degraded=arguments.redo_degraded):
        _note(f"{count(gone, 'finished record')} will be dropped, for rows that were edited or removed", arguments)
    if changed := ledger.count_stale():
        _note(f"the row, the prompt or the options have changed for {count(changed, 'record')}", arguments)
    if arguments.dry_run:
        return _dry_run(ledger, arguments)
    batch = Batch(job, ledger, results)
    tally = batch.tally
    code = loop.run(_run(batch, arguments)) if tally.due else exits.COMPLETED
    if tally.statuses or not tally.due:
        results.put_in_order()
    if stale := ledger.count_stale():
        complain(f"warning: {arguments.out} still has {count(stale, 'record')} from before a change to the row or job")
    if results.degraded:
        degraded = count(results.degraded, "degraded record")
        complain(f"warning: {arguments.out} has {degraded}; put the cause right, and pass --redo-degraded")
    is_unfinished = tally.failed or tally.left
    if code or is_unfinished or not arguments.quiet:
        complain(_summary(batch, ledger, arguments.out))
    return code or (exits.FAILED if is_unfinished else exits.DEGRADED if results.degraded else exits.COMPLETED)


def _job(arguments: Namespace) -> Job:
    toolsets = sorted({name.strip() for entry in arguments.toolsets for name in entry.split(",")} - {""})
    return Job(
        Template(os.fsencode(arguments.prompt).decode(errors="replace")),
        arguments.id_column,
        arguments.agent,
        None if arguments.output_schema is None else read_schema(arguments.output_schema),
        (arguments.model, toolsets),
    )


def _dry_run(ledger: Ledger, arguments: Namespace) -> int:
    for entry in ledger.due():
        show(json.dumps({"row": entry.number, "prompt": entry.goal}, ensure_ascii=False))
    _note(f"a dry run: {ledger.count_due():,} of {count(ledger.total, 'row')} would be done", arguments)
    return exits.COMPLETED


async def _run(batch: Batch, arguments: Namespace) -> int:
    ask, bar = terminal_asker(), None
    if sys.stderr.isatty() and not arguments.quiet:
        from retinue.cli.display.bar import Bar

        bar = Bar(batch.tally)
        ask = ask and bar.making_way_for(ask)
    said: set[Notice] = set()

    def seen(entry: Entry, result: Result) -> None:
        for notice in result.notices:
            if notice not in said and not (arguments.quiet and notice.level == "note"):
                said.add(notice)
                complain(str(notice))
        if result.status != "completed" and batch.tally.failed <= _FAILURES_SHOWN:
            row = f"row {entry.number}" + (f" ({one_line(entry.id, 40)})" if entry.id else "")
            complain(f"{row} {spoken(result.status)}: {result.error}")
        if bar:
            bar.update()

    chosen: RunArguments = {**loop.run_arguments(arguments), "front_end": "map", "concurrency": arguments.concurrency}
    async with loop.orchestrator_for(arguments, ask) as orchestrator:
        if arguments.agent:
            await _check_agent(orchestrator, arguments)
        with bar or nullcontext():
            await batch.run(orchestrator, chosen, seen)
    return exits.COMPLETED


async def _check_agent(orchestrator: Orchestrator, arguments: Namespace) -> None:
    if arguments.url:
        report = await orchestrator.tools()
    else:
        report = await orchestrator.tools(loop.toolsets_in(arguments), block=arguments.block, front_end="map")
    agents = [agent.name for agent in report.agents]
    if arguments.agent not in agents:
        hint = suggestion(arguments.agent, agents) or f"; the agents are: {', '.join(agents) or 'none'}"
        faults = [notice.text for notice in report.notices if notice.level != "note"]
        raise UsageError("\n".join([f"there is no agent '{arguments.agent}'{hint}", *faults]))


def _summary(batch: Batch, ledger: Ledger, out: str) -> str:
    tally = batch.tally
    numbers = {
        **{spoken(status): number for status, number in sorted(tally.statuses.items())},
        "done before": ledger.wanted - tally.due,
        "still to do": tally.left,
        "past --limit": ledger.total - ledger.wanted,
    }
    parts = ", ".join(f"{number:,} {what}" for what, number in numbers.items() if number)
    again = "; run the same command again to do the rest" if tally.left or tally.failed else ""
    return f"{count(ledger.total, 'row')}: {parts}; {spent(tally.usage)}; results in {out}{again}"


def _note(text: str, arguments: Namespace) -> None:
    if not arguments.quiet:
        complain(f"note: {text}")
