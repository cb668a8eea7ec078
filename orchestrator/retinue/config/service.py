"""The parts of the config that `retinue serve` and `retinue cron` read."""

import re
from collections.abc import Mapping
from datetime import UTC, tzinfo
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, PositiveInt, field_validator

from retinue.config.schedule import next_due, zone_named
from retinue.config.section import KeyFault, Names, Section

_JOB_NAME = re.compile(r"\w[\w.-]{0,59}")


class ServeConfig(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65_535)] = 7410
    listen: str | None = None
    """Where remote workers join."""
    max_request_bytes: PositiveInt = 16 * 2**20


class Job(Section):
    aliases: ClassVar = {"toolsets": "enabled_toolsets", "workspace": "workdir", "time_zone": "timezone"}
    is_closed = True  # a `tools:` that was passed over would leave an unwatched job with every tool

    schedule: str
    prompt: str
    timezone: str | None = Field(None, validate_default=True)
    enabled: bool = True
    enabled_toolsets: Names | None = None
    workdir: str | None = None
    model: str | None = None
    provider: str | None = None
    base_url: str | None = None
    max_turns: PositiveInt | None = None
    strict: bool = False

    @field_validator("schedule")
    @classmethod
    def _is_a_schedule(cls, schedule: str) -> str:
        next_due(schedule, UTC, 0)
        return schedule

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str | None) -> str | None:
        zone_named(name)
        return name

    @property
    def zone(self) -> tzinfo:
        return zone_named(self.timezone)

    def next_due(self, after: float) -> float | None:
        return next_due(self.schedule, self.zone, after) if self.enabled else None


def _is_job(entry: Any) -> bool:
    return isinstance(entry, Mapping) and ("schedule" in entry or "prompt" in entry)


def _jobs_in(section: Any) -> Any:
    """Hermes keeps its scheduler's settings under the same key. They are passed over."""
    if not isinstance(section, Mapping):
        return section
    if _is_job(section) or "jobs" in section:
        raise ValueError("each job goes right under `cron`, as NAME: {schedule: ..., prompt: ...}")
    jobs = {name: entry for name, entry in section.items() if _is_job(entry)}
    for name in jobs:
        if not _JOB_NAME.fullmatch(str(name)):
            raise KeyFault(name, "a job's name is up to 60 letters, digits, dots, dashes and underscores")
    return jobs


CronConfig = Annotated[dict[str, Job], BeforeValidator(_jobs_in)]
