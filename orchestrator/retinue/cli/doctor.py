"""`retinue doctor`: tries each part for real."""

from argparse import Namespace

import anyio

from retinue import ConfigFile, Orchestrator, UsageError
from retinue.cli import exits
from retinue.cli.loop import orchestrator_for
from retinue.cli.text import count, inert, show

Finding = tuple[str, str, str]
_MODEL_SECONDS = 120


async def doctor(arguments: Namespace) -> int:
    file = ConfigFile(arguments.config)
    async with orchestrator_for(arguments) as orchestrator:
        findings: list[Finding] = [("ok", "config", f"{file.path}{'' if file.path.exists() else ' (not there yet)'}")]
        if unused := file.unused_keys():
            findings.append(("note", "config", f"keys that have no effect: {', '.join(unused)}"))
        findings += await anyio.gather(
            _model(orchestrator, offline=arguments.offline),
            _workers(orchestrator),
            *(_server(orchestrator, name) for name, enabled, _ in file.servers() if enabled),
        )
        findings += await _selection(orchestrator)
    for verdict, part, detail in findings:
        show(f"{verdict:5}{inert(part)}: {inert(detail)}")
    return exits.FAILED if any(verdict == "FAIL" for verdict, _, _ in findings) else exits.COMPLETED


async def _workers(orchestrator: Orchestrator) -> Finding:
    if await orchestrator.probe_workers():
        return "ok", "workers", "one started and joined the bus; the journal is open"
    return "FAIL", "workers", "none joined the bus; `retinue demo` shows why"


async def _model(orchestrator: Orchestrator, *, offline: bool) -> Finding:
    try:
        name = orchestrator.model_name()
        if offline:
            return "ok", "model", f"{name}, not called"
        with anyio.move_on_after(_MODEL_SECONDS):
            result = await orchestrator.run("Reply with the one word: ready", toolsets=[], front_end="cli")
            return (
                ("ok", "model", f"{name} answered")
                if result.status == "completed"
                else ("FAIL", "model", str(result.error))
            )
    except UsageError as error:
        return "FAIL", "model", str(error)
    return "FAIL", "model", f"{name} did not answer within {_MODEL_SECONDS} s"


async def _server(orchestrator: Orchestrator, name: str) -> Finding:
    probe = await orchestrator.probe_server(name)
    detail = probe.error or f"{count(len(probe.tools), 'tool')}, MCP {probe.protocol}"
    return "FAIL" if probe.error else "ok", f"server {name}", detail


async def _selection(orchestrator: Orchestrator) -> list[Finding]:
    try:
        report = await orchestrator.tools(front_end="cli")
    except UsageError as error:
        return [("FAIL", "toolsets", str(error))]
    notices = [notice for notice in report.notices if "did not connect" not in notice.text]
    findings = [("FAIL" if notice.level == "degraded" else "note", "toolsets", notice.text) for notice in notices]
    gates = sorted({tool.reason for tool in report.left_out if tool.reason != "not selected"})
    return [
        ("ok", "toolsets", f"the command line gets {count(len(report.tools), 'tool')}"),
        *findings,
        *(("note", "left out", gate) for gate in gates),
    ]
