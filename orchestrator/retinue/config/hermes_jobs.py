"""Turns the jobs in Hermes Agent's cron/jobs.json into entries for `cron`."""

import json
import re
import time
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from retinue.config import loading
from retinue.errors import ConfigError

_SAME_KEYS = ("enabled_toolsets", "workdir", "model", "provider", "base_url")
_INPUTS = {"script": "a script's output", "skills": "skills", "skill": "skills", "context_from": "other jobs' output"}


@dataclass
class HermesJob:
    name: str
    entry: dict[str, Any] | None
    """None for a job that can't be carried over. The first remark then says why."""
    remarks: list[str] = field(default_factory=list)


def read_jobs(path: Path, timezone: str | None) -> list[HermesJob]:
    """Hermes has one time zone for all its jobs."""
    try:
        data = json.loads(loading.read(path, missing_ok=True) or b"[]", strict=False)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"can't read {path} as JSON: {error}") from None
    jobs = data.get("jobs") if isinstance(data, dict) else data
    if not isinstance(jobs, list) or not all(isinstance(job, dict) for job in jobs):
        raise ConfigError(f"{path} holds no list of jobs")
    by_name: dict[str, HermesJob] = {}
    for number, job in enumerate(jobs, 1):
        title = unicodedata.normalize("NFC", str(job.get("name") or job.get("id") or "").lower())
        name = "-".join(re.findall(r"\w+", title))[:48] or "job"
        # Hermes lets jobs share a name. The other three would be read as a misplaced job's keys.
        while name in by_name or name in ("jobs", "prompt", "schedule"):
            name = f"{name}-{number}"
        by_name[name] = _converted(name, job, timezone)
    return list(by_name.values())


def _converted(name: str, job: dict[str, Any], timezone: str | None) -> HermesJob:
    schedule, is_once = _schedule(job.get("schedule"))
    if job.get("no_agent") or not str(job.get("prompt") or "").strip():
        return HermesJob(name, None, ["it runs a script or a skill, not a prompt"])
    if job.get("state") == "completed" or (is_once and _has_passed(schedule)):
        return HermesJob(name, None, ["it has no run to come"])
    entry = {"schedule": schedule, "timezone": timezone, "prompt": job["prompt"]}
    entry |= {key: job.get(key) for key in _SAME_KEYS}
    # Unwatched, a job that lacks its input or its end would do something else than it did.
    lacks = dict.fromkeys(f"its prompt relies on {what}" for key, what in _INPUTS.items() if job.get(key))
    repeat = job.get("repeat")
    if not is_once and (repeat.get("times") if isinstance(repeat, dict) else repeat):
        lacks["it was to stop after a number of runs"] = None
    remarks = [f"disabled, since {lack}; adapt it, then set `enabled: true`" for lack in lacks]
    if job.get("deliver") not in (None, "", "local"):
        remarks.append(f"its answers stay in the journal, and are not sent to {job['deliver']}")
    # To Hermes, an empty list of toolsets is the same as none.
    entry = {key: value for key, value in entry.items() if value}
    if lacks or job.get("enabled") is False or job.get("state") == "paused":
        entry["enabled"] = False
    return HermesJob(name, entry, remarks)


def _schedule(given: Any) -> tuple[Any, bool]:
    """With whether it is one moment. What is not understood goes on as it is, for the config's check to refuse."""
    match given:
        case {"kind": "cron", "expr": expression}:
            return expression, False
        case {"kind": "interval", "minutes": minutes}:
            return f"every {minutes}m", False
        case {"kind": "once", "run_at": moment}:
            return moment, True
    return given, False


def _has_passed(moment: Any) -> bool:
    with suppress(TypeError, ValueError, OverflowError):
        return datetime.fromisoformat(moment).timestamp() < time.time()
    return False
