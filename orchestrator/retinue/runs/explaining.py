"""Resolves a selection as a run would, to report on it."""

from collections.abc import Iterable

import anyio.to_thread

from retinue.config.agents import load_agents
from retinue.runs.agents import shortfalls
from retinue.runs.services import Services
from retinue.toolsets.report import AgentReport, Notice, Report, check_names, check_tools, report
from retinue.toolsets.resolver import FrontEnd, for_own_use, resolve, resolve_task, select


async def explain(
    services: Services,
    toolsets: str | Iterable[str] | None,
    front_end: FrontEnd,
    block: str | Iterable[str],
    *,
    child: bool,
) -> Report:
    config, toolbox = services.setup.config, services.toolbox
    selection = select(toolsets, front_end, config, block)
    notices = check_names(selection, config, toolbox.catalogue)
    grant = resolve(selection, config, toolbox.catalogue)
    await toolbox.prepare(grant.servers(toolbox.catalogue))
    roster = await anyio.to_thread.run_sync(load_agents, services.setup, services.setup.workspace)
    catalogue = toolbox.catalogue
    notices += check_tools(selection, grant, config, catalogue)
    notices += [Notice(level="warning", text=fault) for fault in roster.faults]
    shown = resolve_task(grant, None, 1, config, catalogue) if child else for_own_use(grant, config, catalogue)
    grants = {name: resolve_task(grant, None, 1, config, catalogue, agent) for name, agent in roster.agents.items()}
    agents = tuple(
        AgentReport(
            name=name,
            description=agent.description,
            model=agent.model,
            tools=tuple(tool.name for tool in grants[name].tools(catalogue)),
            notes=(*roster.notes.get(name, ()), *shortfalls(agent, grants[name], config, catalogue)),
        )
        for name, agent in roster.agents.items()
    )
    return report(selection, shown, grant.servers(catalogue), catalogue, notices).model_copy(update={"agents": agents})
