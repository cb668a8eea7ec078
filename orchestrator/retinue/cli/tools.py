"""`retinue tools`."""

from argparse import Namespace
from itertools import groupby

from retinue import Report
from retinue.cli import exits
from retinue.cli.loop import orchestrator_for, toolsets_in
from retinue.cli.text import complain, count, inert, one_line, show, show_table


async def tools(arguments: Namespace) -> int:
    async with orchestrator_for(arguments) as orchestrator:
        report = await orchestrator.tools(
            toolsets_in(arguments), block=arguments.block, child=arguments.child, front_end="cli"
        )
    for notice in report.notices:
        complain(str(notice))
    if arguments.json:
        show(report.model_dump_json())
    else:
        show_report(report, "A sub-agent gets" if arguments.child else "The agent gets")
    return exits.DEGRADED if report.degraded else exits.COMPLETED


def show_report(report: Report, subject: str) -> None:
    show(f"Selection: {', '.join(report.selection) or 'nothing'}")
    if report.servers:
        show("\nServers:")
        rows = [
            (s.name, "starts" if s.selected else "does not start", _state(s.state, s.protocol)) for s in report.servers
        ]
        show_table(list(rows), "  ")
    tokens = sum(tool.schema_tokens for tool in report.tools)
    extra = f" (about {tokens:,} tokens of schemas), and read_result for long results:" if report.tools else "."
    show(f"\n{subject} {count(len(report.tools), 'tool')}{extra}")
    show_table([(tool.name, tool.toolset, f"from {tool.reason}") for tool in report.tools], "  ")
    if report.agents:
        show("\nAgents:")
    for agent in report.agents:
        facts = f"{count(len(agent.tools), 'tool')}{f', {agent.model}' if agent.model else ''}"
        show(inert(f"  {agent.name} ({facts}): {one_line(agent.description, 70)}"))
        show_table([(f"note: {note}",) for note in agent.notes], "    ")
    if report.left_out:
        show("\nLeft out:")
        ordered = sorted(report.left_out, key=lambda tool: (tool.reason == "not selected", tool.reason))
        for reason, tools in groupby(ordered, lambda tool: tool.reason):
            show(f"  {reason}: {', '.join(tool.name for tool in tools)}")


def _state(state: str, protocol: str | None) -> str:
    return {"idle": "from its cached listing" if protocol else "", "ready": f"connected, MCP {protocol}"}.get(
        state, state
    )
