"""The tools that a calling agent sees. A docstring here is a tool's description."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from retinue import Task, UsageError

MAX_TASKS = 1000


class Request(BaseModel):
    # A misspelt `toolsets` must not pass for "no narrowing".
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Job(Request):
    goal: str
    context: str = Field(default="", description="All that it needs to know. It sees nothing of your conversation.")
    toolsets: list[str] | None = Field(default=None, description="Narrows its tools. Names are from list_toolsets.")
    agent: str | None = Field(default=None, description="A named agent from list_toolsets.")
    output_schema: dict[str, Any] | None = Field(default=None, description="A JSON Schema that its answer has to fit.")
    isolation: Literal["none", "worktree"] | None = Field(
        default=None, description="worktree: a git branch of its own."
    )


class Delegate(Job):
    """Hand work to sub-agents, which run in parallel with tools of their own. Give `tasks`, or `goal` for just one.
    Returns each one's status and summary, in order. For work of more than a minute, set `background`."""

    goal: str = ""
    tasks: list[Job] = Field(default_factory=list, max_length=MAX_TASKS)
    background: bool = Field(default=False, description="Return a run_id at once, for wait_for_tasks.")

    def as_tasks(self) -> list[Task]:
        """What is set beside `tasks` applies to each task that does not set it."""
        if not self.tasks and not self.goal:
            raise UsageError("give `tasks`, a list of objects that each have a `goal`, or one `goal`")
        shared = _given(self)
        return [Task(**shared | _given(job)) for job in self.tasks or [self]]


def _given(job: Job) -> dict[str, Any]:
    # Models fill optional parameters with empty values. An empty `toolsets` is a choice, though.
    fields = job.model_dump(include=set(Job.model_fields))
    return {key: value for key, value in fields.items() if key == "goal" or value not in (None, "", {})}


class Wait(Request):
    """Wait for a run of background tasks. Returns each task's status, and the summaries of those that have ended."""

    run_id: str
    timeout: float = Field(default=45, ge=0, le=3600, description="Seconds. The tasks go on after it has passed.")


class Steer(Request):
    """Have a background task read a message before its next turn."""

    run_id: str
    task_id: str
    message: str


class Cancel(Request):
    """Stop a run of background tasks, or one task of it."""

    run_id: str
    task_id: str | None = None


class Read(Request):
    """Read a summary that was cut short, a page at a time."""

    run_id: str
    task_id: str
    offset: int = Field(default=0, ge=0, description="The `next_offset` of the last page.")


class ListToolsets(Request):
    """The toolsets, tools and named agents that sub-agents can have."""
