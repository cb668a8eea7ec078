"""Reads the servers out of another MCP host's JSON file, as entries for `mcp_servers`."""

import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyjson5

from retinue.config.server import ServerConfig
from retinue.errors import ConfigError, UsageError

_MAX_BYTES = 64 * 2**20
_MAX_DEPTH = 64
_MAC, _LINUX = "~/Library/Application Support", "~/.config"
PLACES = {
    "claude-desktop": [f"{base}/Claude/claude_desktop_config.json" for base in (_MAC, _LINUX)],
    "claude-code": ["~/.claude.json"],
    "cursor": ["~/.cursor/mcp.json"],
    "vscode": [f"{base}/Code/User/mcp.json" for base in (_MAC, _LINUX)],
}
# Other keys may share a name with ours but not a meaning, as a `timeout` in milliseconds does.
_SERVER_KEYS = {name: name for name in ("command", "args", "env", "cwd", "url", "headers", "enabled")}
_SERVER_KEYS |= {"serverUrl": "url", "httpUrl": "url"}
_TOOL_LISTS = {"tools": "include", "includeTools": "include", "disabledTools": "exclude", "excludeTools": "exclude"}
_OAUTH_KEYS = {"clientId": "client_id", "CLIENT_ID": "client_id", "callbackPort": "redirect_port", "scopes": "scope"}
_OAUTH_KEYS |= {"clientSecret": "client_secret", "CLIENT_SECRET": "client_secret"}
_READ = {*_SERVER_KEYS, *_TOOL_LISTS, "type", "transport", "disabled", "auth", "oauth", "sandboxEnabled"}
_ASKED_FOR = re.compile(r"\$\{(input|config|command|workspaceFolder):(?!-)([^}]+)\}")


class HostFile:
    def __init__(self, path: Path) -> None:
        self.left: list[str] = []
        self.notes: list[str] = []
        self._project = _project_of(path)
        data = _mapping(_read(path))
        for project, settings in _mapping(data.get("projects")).items():
            if own := _mapping(_mapping(settings).get("mcpServers")):
                self.left.append(f"{', '.join(own)}: only for the project {project}; add them with `retinue mcp add`")
        self.servers = {key: self._entry(key, _mapping(given)) for key, given in _servers(data).items()}
        if not self.servers and not self.left:
            raise UsageError(f"{path} has no `mcpServers` or `servers`; check that it is the right file")

    def _entry(self, key: str, given: dict[str, Any]) -> dict[str, Any]:
        given = ServerConfig.reshape(self._with_variables(given))
        entry = _renamed(given, _SERVER_KEYS)
        unused = [name for name in given if name not in _READ]
        if (transport := given.get("type") or given.get("transport")) in ("sse", "ws"):
            entry["transport"] = transport
        if tools := {ours: given[name] for name, ours in _TOOL_LISTS.items() if isinstance(given.get(name), list)}:
            entry["tools"] = tools
        elif isinstance(given.get("tools"), dict):
            entry["tools"] = given["tools"]
        sign_in = _mapping(given.get("oauth") or given.get("auth"))
        unused += [name for name in sign_in if name not in _OAUTH_KEYS]
        if oauth := _renamed(sign_in, _OAUTH_KEYS):
            entry["oauth"] = {name: " ".join(map(str, v)) if isinstance(v, list) else v for name, v in oauth.items()}
        for name in entry.keys() & {"env", "headers"}:
            entry[name] = {n: _as_text(v) for n, v in entry[name].items()} if _mapping(entry[name]) else entry[name]
        if isinstance(entry.get("command"), str):
            entry |= self._command_line(key, entry)
        if given.get("sandboxEnabled"):
            entry["enabled"] = False
            self.notes.append(f"{key} is disabled, since it had a sandbox and would have none here")
        if unused:
            self.left.append(f"{key}: keys that Retinue does not use: {', '.join(unused)}")
        return entry

    def _command_line(self, key: str, entry: dict[str, Any]) -> dict[str, Any]:
        line: dict[str, Any] = {}
        # Cursor takes a whole line as the command. A path may hold spaces, so only a bare name is split off.
        if re.match(r"[\w.-]+\s+\S", entry["command"]) and isinstance(arguments := entry.get("args", []), list):
            with suppress(ValueError):
                command, *rest = shlex.split(entry["command"])
                line = {"command": command, "args": [*rest, *arguments]}
        # Or `node server.js` would run a file of that name in whichever folder a later run starts in.
        if self._project and isinstance(cwd := entry.get("cwd", ""), str) and not cwd.startswith(("~", "$")):
            line["cwd"] = str(self._project / cwd)
            self.notes.append(f"{key} starts in {line['cwd']}; remove its `cwd` to have it follow the workspace")
        return line

    def _with_variables(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._with_variables(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._with_variables(item) for item in value]
        if not isinstance(value, str):
            return value
        value = value.replace("${workspaceFolder}", str(self._project)) if self._project else value
        return _ASKED_FOR.sub(self._variable, value)

    def _variable(self, found: re.Match[str]) -> str:
        name = re.sub(r"\W|^(?=\d)", "_", found[2], flags=re.ASCII).upper()
        self.notes.append(f"set {name} in the .env beside the config; it stands for the editor's {found[0]}")
        return f"${{{name}}}"


def _read(path: Path) -> Any:
    text = ""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_BYTES >> 20} MiB")
        text = path.read_text(encoding="utf-8-sig")
        return pyjson5.decode(text, maxdepth=_MAX_DEPTH)  # VS Code's files may have comments and trailing commas
    except (OSError, ValueError) as error:
        raise ConfigError(f"can't read {path} as UTF-8 JSON: {error}") from None
    except pyjson5.Json5Exception as error:
        offset = re.search(r"near (\d+)", error.args[0])
        line = text.count("\n", 0, int(offset[1]) if offset else 0) + 1
        is_deep = isinstance(error, pyjson5.Json5NestingTooDeep)
        cause = f"nested more than {_MAX_DEPTH} levels deep" if is_deep else "check its commas, quotes and brackets"
        raise ConfigError(f"{path}:{line}: not valid JSON; {cause}") from None


def _project_of(path: Path) -> Path | None:
    folder = path.absolute().parent
    project = folder.parent if folder.name in (".vscode", ".cursor") else folder if path.name == ".mcp.json" else None
    return None if project == Path.home() else project


def _servers(data: dict[str, Any]) -> dict[str, Any]:
    for holder, key in ((data, "mcpServers"), (data, "servers"), (data.get("mcp"), "servers"), (data, "mcp.servers")):
        if found := _mapping(_mapping(holder).get(key)):
            return found
    # A Claude Code plugin's file has them at the top.
    return data if all(_mapping(entry).keys() & {"command", "url"} for entry in data.values()) else {}


def _renamed(given: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {ours: given[theirs] for theirs, ours in names.items() if given.get(theirs) not in (None, {}, [], "")}


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
