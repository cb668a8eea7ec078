"""Brings settings over from Hermes Agent, and servers from other MCP hosts."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyjson5

from retinue.config import loading
from retinue.config.document import Document
from retinue.config.file import ConfigFile
from retinue.config.schema import Config
from retinue.config.section import Section, split_names
from retinue.config.server import ServerConfig
from retinue.errors import ConfigError, UsageError
from retinue.models.presets import PRESETS
from retinue.toolsets import names

_MAX_JSON_BYTES = 64 * 2**20
_INPUT = re.compile(r"\$\{input:([^}]+)\}")
_MAC, _LINUX = "~/Library/Application Support", "~/.config"
_PLACES = {
    "claude-desktop": [f"{base}/Claude/claude_desktop_config.json" for base in (_MAC, _LINUX)],
    "claude-code": ["~/.claude.json"],
    "cursor": ["~/.cursor/mcp.json"],
    "vscode": [f"{base}/Code/User/mcp.json" for base in (_MAC, _LINUX)],
}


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
    if path.suffix in (".yaml", ".yml"):
        _from_hermes(path, target, report)
    else:
        _from_json(path, target, report)
    return report


def _find(source: str) -> Path:
    places = {**_PLACES, "hermes": [os.environ.get("HERMES_HOME") or "~/.hermes"]}.get(source, [source])
    for place in places:
        path = Path(place).expanduser()
        if (path := path / "config.yaml" if path.is_dir() else path).is_file():
            return path
    raise UsageError(f"found no config at {' or '.join(places)}; give a path, or one of: hermes, {', '.join(_PLACES)}")


def _from_hermes(path: Path, target: ConfigFile, report: Imported) -> None:
    source = loading.read(path)
    config, data = loading.parse(source, path), Config.reshape(Document(source, path).data or {})
    if unused := list(_unused(config, data)):
        report.left.append(f"keys that Retinue does not use: {', '.join(unused)}")
    kept = _used(config, data)
    for platform in kept.get("platform_toolsets") or {}:
        if (profile := getattr(config.platform_toolsets, platform)) is not None:
            kept["platform_toolsets"][platform] = _profile(platform, profile, config, report)
    for section, value in kept.items():
        by_name = section in ("mcp_servers", "providers", "platform_toolsets", "custom_toolsets")
        for place, entry in [((section, k), v) for k, v in (value or {}).items()] if by_name else [((section,), value)]:
            if entry not in (None, "", {}) and (entry != [] or by_name):
                _carry(place, entry, target, report)
    # Only the variables that something here reads. The rest of that file is for Hermes's messaging and tools.
    wanted = {name for preset in PRESETS.values() for name in (*preset.key_variables, preset.url_variable)}
    wanted |= {"TAVILY_API_KEY", "SEARXNG_URL", *re.findall(r"\w+", repr(kept))}
    variables = loading.read_dotenv(path.with_name(".env"))
    for name in variables.keys() & wanted:
        target.add_variable(name, variables[name])
    if carried := sorted(variables.keys() & wanted):
        report.carried.append(f".env: {', '.join(carried)}")
    if others := sorted(variables.keys() - wanted):
        report.left.append(f"variables that nothing here uses: {', '.join(others)}")
    if path.with_name("mcp-tokens").exists():
        report.left.append("servers' sign-ins: run `retinue mcp login NAME` for each")
    if lacked := [name for name in ("memories", "skills", "sessions", "cron") if path.with_name(name).exists()]:
        report.left.append(f"Hermes's own folders: {', '.join(lacked)}")


def _profile(platform: str, profile: tuple[str, ...], config: Config, report: Imported) -> list[str]:
    explicit = {names.NO_MCP, *names.ALL, *config.mcp_servers}
    if not config.mcp_servers or any(name in explicit or name.startswith("mcp-") for name in split_names(profile)):
        return list(profile)
    report.notes.append(f"added mcp-* to platform_toolsets.{platform}, since Hermes gave it every server unasked")
    return [*profile, names.EVERY_SERVER]


def _field(section: Section, key: str) -> str | None:
    name = section.aliases.get(key, key)
    return name if name in type(section).model_fields else None


def _unused(parsed: Any, data: Any, path: str = "") -> Iterator[str]:
    if isinstance(data, dict) and isinstance(parsed, Section | dict):
        for key, value in data.items():
            if isinstance(parsed, dict):
                yield from _unused(parsed.get(key), value, f"{path}{key}.")
            elif name := _field(parsed, key):
                yield from _unused(getattr(parsed, name), value, f"{path}{key}.")
            elif key != "disabled":
                yield path + key


def _used(parsed: Any, data: Any) -> Any:
    if isinstance(data, dict) and isinstance(parsed, Section):
        fields = {key: name for key in data if (name := _field(parsed, key)) and data[key] != ""}
        return {key: _used(getattr(parsed, name), data[key]) for key, name in fields.items()}
    if isinstance(data, dict) and isinstance(parsed, dict):
        return {key: _used(parsed.get(key), value) for key, value in data.items()}
    # The document holds every scalar as text. Write numbers and switches as what they are.
    is_typed = isinstance(parsed, bool | int | float)
    return (int(parsed) if isinstance(parsed, float) and parsed.is_integer() else parsed) if is_typed else data


def _from_json(path: Path, target: ConfigFile, report: Imported) -> None:
    try:
        if path.stat().st_size > _MAX_JSON_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_JSON_BYTES >> 20} MiB")
        # VS Code's files may have comments and trailing commas.
        data = pyjson5.decode(path.read_text(encoding="utf-8-sig"), maxdepth=64)
    except (OSError, ValueError, pyjson5.Json5Exception) as error:
        cause = error.args[0] if isinstance(error, pyjson5.Json5Exception) else error
        raise ConfigError(f"can't read {path} as UTF-8 JSON: {cause}") from None
    data = _mapping(data)
    servers = _mapping(data.get("mcpServers") or data.get("servers") or _mapping(data.get("mcp")).get("servers"))
    for project, settings in _mapping(data.get("projects")).items():
        if own := _mapping(_mapping(settings).get("mcpServers")):
            report.left.append(f"{', '.join(own)}: only for the project {project}; add them with `retinue mcp add`")
    if not servers and not report.left:
        raise UsageError(f"{path} has no `mcpServers` or `servers`; check that it is the right file")
    for key, given in servers.items():
        entry = ServerConfig.reshape(_with_variables(_mapping(given), report))
        if "serverUrl" in entry:
            entry["url"] = entry.pop("serverUrl")
        if entry.pop("type", None) == "sse":
            entry["transport"] = "sse"
        if disabled := entry.pop("disabledTools", None):
            entry["tools"] = {"exclude": disabled}
        entry.pop("disabled", None)
        if unused := [
            name for name in entry if name not in ServerConfig.model_fields or name in ("auth", "oauth", "timeout")
        ]:
            report.left.append(f"{key}: keys that Retinue does not use: {', '.join(unused)}")
        _carry(
            ("mcp_servers", key),
            {n: v for n, v in entry.items() if n not in unused and v not in ({}, [])},
            target,
            report,
        )


def _with_variables(value: Any, report: Imported) -> Any:
    """VS Code prompts for `${input:name}`. Here it becomes a variable."""

    def variable(match: re.Match[str]) -> str:
        name = re.sub(r"\W", "_", match[1]).upper()
        report.notes.append(f"set {name} in the .env beside the config; VS Code asked for it as '{match[1]}'")
        return f"${{{name}}}"

    if isinstance(value, dict):
        return {key: _with_variables(item, report) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_variables(item, report) for item in value]
    return _INPUT.sub(variable, value) if isinstance(value, str) else value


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


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
