"""What requests and responses hold. The client reads the same types."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeFloat, PositiveInt, model_validator

from retinue import Result, RunSummary, Task

MAX_BATCH = 10_000


def _goal_alone(value: object) -> object:
    return {"goal": value} if isinstance(value, str) else value


_Work = Annotated[Task, BeforeValidator(_goal_alone, json_schema_input_type=str | Task)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @model_validator(mode="after")
    def _is_unicode(self) -> Self:
        # JSON can spell half of a surrogate pair, which the journal could not store.
        self.model_dump_json()
        return self


class Submission(_Body):
    """One agent for `task`, or one sub-agent for each of `tasks`. The other fields can only narrow."""

    task: _Work | None = None
    tasks: list[_Work] | None = Field(None, min_length=1, max_length=MAX_BATCH)
    toolsets: str | list[str] | None = Field(None, description="Narrows the service's selection to these.")
    block: str | list[str] = Field([], description="Globs of tools to take out.")
    strict: bool = False
    max_turns: PositiveInt | None = None
    concurrency: PositiveInt | None = None
    label: str | None = Field(None, max_length=1000, description="The caller's own name for the run.")
    attended: bool = Field(True, description="Questions wait for an answer. If false, they are refused at once.")

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if (self.task is None) == (self.tasks is None):
            raise ValueError("give either `task` or `tasks`")
        return self


class Steering(_Body):
    message: str = Field(max_length=1_000_000)
    task_id: str = "1"


class Cancelling(_Body):
    task_id: str | None = Field(None, description="Without it, the whole run is cancelled.")


class Pruning(_Body):
    days: NonNegativeFloat
    interrupted: bool = False
    dry_run: bool = False


class Failure(BaseModel):
    detail: str
    usage: bool = Field(False, description="The request can't be carried out as it stands, and no model was called.")


class Outcome(BaseModel):
    run: RunSummary
    results: list[Result]
    """Of the top-level tasks that have finished."""
    failure: Failure | None = None
    """What kept the run as a whole from going on, if this process of the service saw it."""


def listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def faults_in(errors: Sequence[Any]) -> str:
    faults = [
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}" for fault in errors[:10]
    ]
    return "; ".join(faults).encode(errors="replace").decode()
