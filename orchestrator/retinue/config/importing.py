"""Brings settings over from Hermes Agent, and servers from other MCP hosts."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from retinue.config import loading
from retinue.config.document import Document
from retinue.config.file import ConfigFile
from retinue.config.hermes_jobs import read_jobs
from retinue.config.hosts import PLACES, HostFile
from retinue.config.keys import unused_keys, used_part
from retinue.config.schema import Config
from retinue.config.section import split_names
from retinue.errors import ConfigError, UsageError
from retinue.models.presets import PRESETS
from retinue.toolsets import names

_BY_NAME = ("mcp_servers", "providers", "platform_toolsets", "custom_toolsets", "cron")
# These hold guards, which have to arrive even where the config already has the section.
_BY_KEY = ("agent", "approvals", "terminal", "security")


@dataclass
class Imported:
    source: Path
    carried: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """What was not carried over, each with the reason."""
    notes: list[str] = field(default_factory=list)


def import_config(source: str, target: ConfigFile) -> Imported:
    """`source` is a file, a Hermes home or the name of a program. What `target` already has is kept."""
    path = _find(source)
    report = Imported(path)
    if path.suffix.lower() in (".yaml", ".yml"):
        _from_hermes(path, target, report)
    else:
        _from_json(path, target, report)
    return report


def _find(source: str) -> Path:
    places = {**PLACES, "hermes": [os.environ.get("HERMES_HOME") or "~/.hermes"]}.get(source, [source])
    for place in places:
        path = Path(place).expanduser()
        if (path := path / "config.yaml" if path.is_dir() else path).is_file():
            return path
    raise UsageError(f"found no config at {' or '.join(places)}; give a path, or one of: hermes, {', '.join(PLACES)}")


def _from_hermes(path: Path, target: ConfigFile, report: Imported) -> None:
    source = loading.read(path)
    config, data = loading.parse(source, path), Config.reshape(Document(source, path).data or {})
    if unused := list(unused_keys(config, {key: value for key, value in data.items() if key != "timezone"})):
        report.left.append(f"keys that Retinue does not use: {', '.join(unused)}")
    kept = used_part(config, data)
    for platform in kept.get("platform_toolsets") or {}:
        if (profile := getattr(config.platform_toolsets, platform)) is not None:
            kept["platform_toolsets"][platform] = _selection(f"platform_toolsets.{platform}", profile, config, report)
    for section, value in kept.items():
        by_name = section in _BY_NAME or (section in _BY_KEY and target.has(section))
        for place, entry in [((section, k), v) for k, v in (value or {}).items()] if by_name else [((section,), value)]:
            if entry not in (None, "", {}) and (entry != [] or section in _BY_NAME):
                _carry(place, entry, target, report)
    for key, server in config.mcp_servers.items():
        if server.tools.include == ():
            report.notes.append(f"{key} offers no tools, as its tools.include is empty; remove that key for all")
    if (data.get("approvals") or {}).get("mode") in ("manual", "smart"):
        report.notes.append("commands run unasked, in a sandbox; `approvals: {ask: [terminal]}` asks before each")
    _carry_jobs(path, data.get("timezone"), config, target, report)
    _carry_variables(path, kept, target, report)
    if path.with_name("mcp-tokens").exists():
        report.left.append("servers' sign-ins: run `retinue mcp login NAME` for each")
    if lacked := [name for name in ("memories", "skills", "sessions") if path.with_name(name).exists()]:
        report.left.append(f"Hermes's own folders: {', '.join(lacked)}")


def _carry_jobs(path: Path, timezone: str | None, config: Config, target: ConfigFile, report: Imported) -> None:
    timezone = loading.read_dotenv(path.with_name(".env")).get("HERMES_TIMEZONE") or timezone
    try:
        jobs = read_jobs(path.with_name("cron") / "jobs.json", timezone)
    except ConfigError as error:
        report.left.append(f"scheduled jobs: {error}")
        return
    for job in jobs:
        place = f"cron.{job.name}"
        if job.entry is None:
            report.left.append(f"{place}: {job.remarks[0]}")
            continue
        if isinstance(chosen := split_names(job.entry.get("enabled_toolsets")), tuple):
            job.entry["enabled_toolsets"] = _selection(f"{place}.enabled_toolsets", chosen, config, report)
        _carry(("cron", job.name), job.entry, target, report)
        if place in report.carried:
            report.notes += [f"{place}: {remark}" for remark in job.remarks]
    if any(name.startswith("cron.") for name in report.carried):
        report.notes.append("`retinue serve` runs the jobs; pause them in Hermes, or they run twice")


def _carry_variables(path: Path, kept: Any, target: ConfigFile, report: Imported) -> None:
    # Only the variables that something here reads. The rest of that file is for Hermes's messaging and tools.
    wanted = {name for preset in PRESETS.values() for name in (*preset.key_variables, preset.url_variable)}
    wanted |= {"TAVILY_API_KEY", "TAVILY_BASE_URL", "SEARXNG_URL", *re.findall(r"\w+", repr(kept))}
    variables = loading.read_dotenv(path.with_name(".env"))
    carried = [name for name in sorted(variables.keys() & wanted) if target.add_variable(name, variables[name])]
    if carried:
        report.carried.append(f".env: {', '.join(carried)}")
    if present := sorted((variables.keys() & wanted).difference(carried)):
        report.left.append(f"variables that the .env already has: {', '.join(present)}")
    if others := sorted(variables.keys() - wanted):
        report.left.append(f"variables that nothing here uses: {', '.join(others)}")


def _selection(place: str, chosen: tuple[str, ...], config: Config, report: Imported) -> list[str]:
    explicit = {names.NO_MCP, *names.ALL, *config.mcp_servers}
    if not config.mcp_servers or any(name in explicit or name.startswith("mcp-") for name in chosen):
        return list(chosen)
    report.notes.append(f"added mcp-* to {place}, since Hermes gave it every server unasked")
    return [*chosen, names.EVERY_SERVER]


def _from_json(path: Path, target: ConfigFile, report: Imported) -> None:
    file = HostFile(path)
    report.left += file.left
    report.notes += file.notes
    for key, entry in file.servers.items():
        _carry(("mcp_servers", key), entry, target, report)


def _carry(place: tuple[str, ...], value: Any, target: ConfigFile, report: Imported) -> None:
    name = ".".join(place)
    if target.has(*place):
        report.left.append(f"{name}: the config already has it")
        return
    try:
        target.add(place, value)
        report.carried.append(name)
    except ConfigError as error:
        report.left.append(str(error).removeprefix("the new entry: "))
