"""The terms on which a task works: its grant, its models, its prompt and its limits."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from retinue import events
from retinue.config.schema import NamedAgent
from retinue.errors import UsageError, suggestion
from retinue.journal.replay import Past
from retinue.models.registry import Model
from retinue.runs.agents import shortfalls
from retinue.runs.parsers import Parser
from retinue.runs.prompts import system_prompt
from retinue.tools.workspace import NEED_THE_WORKSPACE, WORKER_TOOLS
from retinue.toolsets.grant import Grant
from retinue.toolsets.report import Notice
from retinue.toolsets.resolver import resolve_task

if TYPE_CHECKING:
    from retinue.runs.run import Run
    from retinue.runs.task import LiveTask


class Terms(NamedTuple):
    grant: Grant
    models: list[Model]
    system: str
    parser: Parser | None
    max_turns: int | None
    turns_setting: str
    max_seconds: float | None
    labels: frozenset[str]
    isolated: bool


async def terms_of(live: "LiveTask", past: Past) -> Terms:
    run, task, depth = live.run, live.task, live.depth
    config, catalogue, agent = run.config, run.services.toolbox.catalogue, run.agents.get(task.agent or "")
    if task.agent and not agent:
        hint = suggestion(task.agent, list(run.agents)) or f"; the agents are: {', '.join(run.agents) or 'none'}"
        raise UsageError(f"there is no agent '{task.agent}'{hint}")
    above = live.parent.terms.grant if live.parent else run.grant
    # Over MCP the caller is itself a parent agent.
    is_listed = live.parent is None and run.options.front_end != "mcp"
    grant = resolve_task(above, task.toolsets, depth, config, catalogue, agent, is_listed=is_listed)
    # After a resume it gets no more than it had, and no more than today's config allows.
    if earlier := [event for event in past.later if isinstance(event, events.TaskGranted)]:
        grant = grant.narrowed(*earlier[0].layers)
    else:
        live.emit(events.TaskGranted(layers=grant.layers[len(above.layers) :]))
    models = run.routes.chain(depth, agent)
    await run.routes.prepare(models)
    limits = [
        (run.options.max_turns if live.parent is None else None, "--max-turns"),
        (agent and agent.max_turns, "the agent's max_turns"),
    ]
    usual = (
        (config.delegation.max_iterations, "delegation.max_iterations")
        if depth
        else (config.agent.max_turns, "agent.max_turns")
    )
    max_turns, setting = next((limit for limit in limits if limit[0]), usual)
    if agent:
        _report_on(task.agent or "", agent, run, resolve_task(above, None, depth, config, catalogue, agent))
    has_folder = any(grant.permits(tool) for tool in WORKER_TOOLS if tool.toolset in NEED_THE_WORKSPACE)
    by_default = config.delegation.worktree_isolation and depth > 0 and has_folder
    isolated = task.isolation == "worktree" or (task.isolation is None and by_default)
    in_worktree = isolated or (live.parent is not None and live.parent.workspace != Path(run.options.workspace))
    # A service's own folder says nothing about a stranger's task that can't even read it.
    guide = run.surroundings.guide if has_folder or run.options.front_end in ("cli", "acp", "cron") else ""
    own = agent.prompt if agent else "" if depth else config.agent.system_prompt
    return Terms(
        grant,
        models,
        system_prompt(depth, own, None if in_worktree else run.options.workspace, guide),
        None if task.output_schema is None else await run.parsers.get(task.output_schema),
        max_turns or None,
        setting,
        (agent.timeout_seconds if agent else None) or (config.delegation.child_timeout_seconds if depth else None),
        frozenset((*task.labels, *(agent.labels if agent else ()))),
        isolated,
    )


def _report_on(name: str, agent: NamedAgent, run: "Run", grant: Grant) -> None:
    for note in run.surroundings.roster.notes.get(name, ()):
        run.notify(Notice(level="note", text=f"the agent '{name}': {note}"))
    for fault in shortfalls(agent, grant, run.config, run.services.toolbox.catalogue):
        run.notify(Notice(level="warning", text=f"the agent '{name}': {fault}"))
