"""`delegate_task`: its arguments, the schema that a parent sees, and its actions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import anyio
from pydantic import BeforeValidator, Field, ValidationError
from pydantic_core import from_json, to_json

from retinue.runs.agents import Agents
from retinue.runs.digest import digest
from retinue.runs.isolation import bring_in
from retinue.tasks import Task
from retinue.tools.source import Output
from retinue.tools.workspace import NEED_THE_WORKSPACE
from retinue_protocol.arguments import Arguments, Texts, ToolError, faults_of, unquoted

if TYPE_CHECKING:
    from retinue.runs.calls import OpenCall
    from retinue.runs.children import Child

DELEGATE_TASK = "delegate_task"
MAX_BATCH = 10_000


def _as_text(value: Any) -> Any:
    return value if isinstance(value, str) else to_json(value).decode() if value else ""


class _Job(Arguments):
    goal: str
    context: Annotated[str, BeforeValidator(_as_text)] = Field(
        default="", description="All that it needs to know. It sees nothing of your conversation."
    )
    toolsets: Texts | None = Field(default=None, description="Narrows its tools. Leave out to give it yours.")
    agent: str | None = None
    isolation: Literal["none", "worktree"] | None = Field(
        default=None, description="worktree: it edits a copy of the repository, which you then `merge`."
    )
    output_schema: Annotated[dict[str, Any] | None, BeforeValidator(unquoted)] = Field(
        default=None, description="A JSON Schema that its answer has to fit."
    )


def _as_jobs(value: Any) -> Any:
    jobs = unquoted(value)
    return [{"goal": job} if isinstance(job, str) else job for job in jobs] if isinstance(jobs, list) else jobs


class Delegate(_Job):
    """Hand work to sub-agents, which run in parallel. Give `tasks`, or `goal` for just one.
    Returns each one's status and summary, in order."""

    goal: str = ""
    tasks: Annotated[list[_Job], BeforeValidator(_as_jobs)] = Field(default_factory=list, max_length=MAX_BATCH)
    background: bool = Field(default=False, description="Return ids at once. Results reach you as they come.")
    action: Literal["spawn", "list", "wait", "wait_any", "steer", "stop", "follow_up", "merge"] = Field(
        default="spawn", description="The others act on sub-agents that you started."
    )
    subagent_id: Texts = Field(default_factory=list, description="task_ids; for a wait, all if left out.")
    message: str = Field(default="", description="For steer and follow_up.")
    timeout: float | None = Field(default=None, gt=0, description="Seconds, for a wait.")


def describe_delegation(toolsets: Sequence[str], agents: Agents) -> tuple[str, str]:
    """The description and schema for a parent that may hand on these toolsets."""
    schema = from_json(Delegate.parameters())
    call, job = schema["properties"], schema["properties"]["tasks"]["items"]["properties"]
    job["toolsets"]["items"]["enum"] = list(toolsets)
    job["agent"]["enum"] = list(agents)
    for name, choices in (("toolsets", toolsets), ("agent", agents), ("isolation", NEED_THE_WORKSPACE & {*toolsets})):
        if not choices:
            del job[name]
    # They work beside `tasks` too. But shown twice they cost tokens on every turn, and small models fill them all in.
    for name in _Job.model_fields.keys() - {"goal"}:
        del call[name]
    roster = "".join(f"\n- {name}: {agent.description}" for name, agent in agents.items())
    return Delegate.purpose() + (f"\nAgents:{roster}" if roster else ""), to_json(schema).decode()


async def delegate(arguments: Delegate, call: "OpenCall") -> Output:
    children = call.task.children
    if arguments.action in ("spawn", "follow_up"):
        started = children.of_call(call.id) or _start(arguments, call)
        return _states(started) if arguments.background else await _results(started, call)
    named = [children.get(task_id) for task_id in arguments.subagent_id]
    if arguments.action == "list":
        return _states(named or list(children))
    if arguments.action in ("wait", "wait_any"):
        return await _wait(named or children.undelivered(), arguments, call)
    if not named or (arguments.action == "steer" and not arguments.message.strip()):
        raise ToolError(f"`{arguments.action}` needs `subagent_id`, and `steer` also needs `message`")
    if arguments.action == "merge":
        return await _merge(named, call)
    if arguments.action == "stop":
        for child in named:
            child.stop("its parent stopped it")
        return await _results(named, call)
    missed = [child.id for child in named if not child.steer(arguments.message)]
    if missed:
        raise ToolError(f"already finished, so not steered: {', '.join(missed)}; use follow_up")
    return Output("It gets the message before its next turn.")


def _start(arguments: Delegate, call: "OpenCall") -> "list[Child]":
    children = call.task.children
    if arguments.action == "follow_up":
        earlier = [children.get(task_id) for task_id in arguments.subagent_id]
        if not earlier or any(child.result is None for child in earlier):
            raise ToolError("`follow_up` needs the `subagent_id` of a sub-agent that has finished; steer a running one")
        for had in (child.created.task for child in earlier):
            if (arguments.agent or had.agent) != had.agent or (
                arguments.toolsets and (*arguments.toolsets,) != had.toolsets
            ):
                raise ToolError("a follow-up keeps its `agent` and `toolsets`; leave those out, or start a new task")
        fresh = {"goal": arguments.message, "context": "", "output_schema": arguments.output_schema}
        tasks = [_task(dict(child.created.task) | fresh, "message") for child in earlier]
        return [children.spawn(t, call.id, arguments.background, c) for t, c in zip(tasks, earlier, strict=True)]
    if not arguments.tasks and not arguments.goal:
        raise ToolError("give `tasks`, a list of objects that each have a `goal`, or one `goal`")
    # What is set beside `tasks` applies to each task that does not set it.
    shared = arguments.model_dump(include=set(_Job.model_fields), exclude_unset=True)
    jobs = [shared | job.model_dump(exclude_unset=True) for job in arguments.tasks] or [shared]
    tasks = [_task(job, f"tasks.{index}") for index, job in enumerate(jobs)]
    return [children.spawn(task, call.id, arguments.background) for task in tasks]


def _task(fields: dict[str, Any], place: str) -> Task:
    try:
        # Models fill optional parameters with empty values.
        return Task.model_validate(fields | {key: fields.get(key) or None for key in ("agent", "output_schema")})
    except ValidationError as error:
        raise ToolError(f"{place}: {faults_of(error)}. No task was started.") from None


async def _results(children: "list[Child]", call: "OpenCall", seconds: float | None = None) -> Output:
    with call.task.placement.waiting(), anyio.move_on_after(seconds):
        for child in children:
            await child.done.wait()
    return await digest(children, call.task)


async def _wait(children: "list[Child]", arguments: Delegate, call: "OpenCall") -> Output:
    if arguments.action == "wait":
        return await _results(children, call, arguments.timeout)
    with call.task.placement.waiting(), anyio.move_on_after(arguments.timeout):
        while children and not any(child.result for child in children):
            await call.task.children.next_finish()
    return await digest(children, call.task)


async def _merge(children: "list[Child]", call: "OpenCall") -> Output:
    lines, failed = [], False
    for child in children:
        try:
            if child.result is None:
                raise ToolError("it is still running; wait for it first")
            lines.append(f"task {child.id}: {await bring_in(child.result, call.task)}")
        except ToolError as error:
            lines.append(f"task {child.id}: {error}")
            failed = True
    return Output("\n".join(lines), is_error=failed)


def _states(children: "list[Child]") -> Output:
    states = [{"task_id": c.id, "status": c.status, "goal": c.created.task.goal[:80]} for c in children]
    return Output(to_json({"tasks": states}).decode(), whole=True, gist="")
