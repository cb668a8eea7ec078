"""What a caller asks for, and what comes back."""

import math
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, PlainSerializer, ValidationError, field_validator
from pydantic_core import PydanticSerializationError, to_json

from retinue.config.section import Names
from retinue.errors import UsageError
from retinue.toolsets.report import Notice
from retinue.worktrees.records import Worktree
from retinue_protocol.arguments import faults_of
from retinue_protocol.conversation import Image, Prompt, Usage
from retinue_protocol.record import Record

MAX_PROMPT_CHARS = 8_000_000
_DEEPEST_JSON = 64

Status = Literal["completed", "failed", "cancelled", "timed_out", "over_budget"]


def json_schema(schema: "dict[str, Any] | type[BaseModel]") -> dict[str, Any]:
    return schema if isinstance(schema, dict) else _schema_of(schema)


@lru_cache(64)
def _schema_of(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema()


def check_json(value: Any) -> None:
    """Refuses what could be journalled, but not read back as it was."""
    level = [value]
    for _ in range(_DEEPEST_JSON + 1):
        if any(isinstance(node, float) and not math.isfinite(node) for node in level):
            raise ValueError("it holds a number that is not finite, or is beyond 1e308; use a smaller one")
        nodes = {id(node): node for node in level if isinstance(node, dict | list)}  # a cycle must not multiply
        if not nodes:
            return
        level = [item for node in nodes.values() for item in (node.values() if isinstance(node, dict) else node)]
    raise ValueError(f"it is nested more than {_DEEPEST_JSON} levels deep; flatten it")


OutputSchema = Annotated[dict[str, Any] | type[BaseModel], PlainSerializer(json_schema)]


class Task(Record):
    """One piece of work for one agent."""

    model_config = ConfigDict(extra="forbid")

    goal: str
    context: str = ""
    toolsets: Names | None = None
    """Narrows the grant. None keeps what the parent or the run has."""
    agent: str | None = None
    output_schema: OutputSchema | None = None
    """The answer has to be JSON that fits this. It comes back parsed, as the result's `output`."""
    images: tuple[Image, ...] = ()
    isolation: Literal["none", "worktree"] | None = None
    labels: Names = ()
    """It runs only on a worker that has all of these."""

    @field_validator("goal")
    @classmethod
    def _says_something(cls, goal: str) -> str:
        if not goal.strip():
            raise ValueError("the goal is empty; say what the agent should do")
        return goal

    @field_validator("goal", "context")
    @classmethod
    def _fits(cls, text: str) -> str:
        if len(text) > MAX_PROMPT_CHARS:
            raise ValueError(f"over the limit of {MAX_PROMPT_CHARS:,} characters; let the agent read it with a tool")
        return text

    @field_validator("output_schema")
    @classmethod
    def _is_plain_json(cls, schema: Any) -> Any:
        check_json(schema)
        return schema

    @property
    def opening(self) -> Prompt:
        text = f"{self.goal}\n\nContext:\n{self.context}" if self.context else self.goal
        if self.output_schema is not None:
            schema = to_json(json_schema(self.output_schema)).decode()
            text += f"\n\nYour final answer must be only JSON that fits this schema:\n{schema}"
        return Prompt(text=text, images=self.images)


def as_task(given: str | Task) -> Task:
    try:
        task = given if isinstance(given, Task) else Task(goal=given)
    except ValidationError as error:
        raise UsageError(faults_of(error).removeprefix("goal: ")) from None
    check_writable(task, "the task")
    return task


def check_writable(record: Record, what: str) -> None:
    """Before any of a request is journalled, so that a refusal leaves no half of a run."""
    try:
        record.model_dump_json()
    except PydanticSerializationError as error:
        cause = str(error).splitlines()[0].rpartition("Error: ")[2]
        raise UsageError(f"{what} can't be written as JSON ({cause}); use valid Unicode and JSON's types") from None


class Result(Record):
    """How a task ended. The runtime sets every field but `text` and `output`; the model has no say in them."""

    run_id: str
    task_id: str
    status: Status
    text: str
    """The answer, or whatever the task had when it was stopped."""
    error: str | None = None
    """Why it ended, unless it completed."""
    output: Any = None
    toolsets: tuple[str, ...] = ()
    tool_calls: int = 0
    tool_errors: int = 0
    files_changed: tuple[str, ...] = ()
    """By its file tools and its children's; in a worktree, by any means."""
    branch: str | None = None
    """Where the work of a task in a worktree is."""
    worktree: Worktree | None = None
    remark: str | None = None
    """What else there is to know about that work."""
    seconds: float = 0
    usage: Usage = Usage.model_construct()
    """Of this task and everything under it."""
    own_usage: Usage = Usage.model_construct()
    children: "tuple[Result, ...]" = ()
    notices: tuple[Notice, ...] = ()
    """The run's warnings. Only a top-level task's result has them."""
    degraded: bool = False
