"""The toolset names that need no config, and the names of servers' tools."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Final

from retinue.config.schema import Config
from retinue.config.section import KeyFault

ALL: Final = ("all", "*")
NO_MCP: Final = "no_mcp"
EVERY_SERVER: Final = "mcp-*"
BASIC: Final = ("file", "terminal", "web", "delegation", "todo", "clarify", "code_execution")
SINGLE_TOOL: Final = {"search": "web_search"}
COMPOSITE: Final[Mapping[str, tuple[str, ...]]] = {
    "debugging": ("terminal", "web", "file"),
    "coding": BASIC,
    "connected": (EVERY_SERVER, "delegation"),
    **dict.fromkeys(("default", "hermes-cli", "hermes-acp", "hermes-cron"), (*BASIC, EVERY_SERVER)),
}
BUILT_IN: Final = (*ALL, NO_MCP, *BASIC, *SINGLE_TOOL, *COMPOSITE)
NEVER_FOR_CHILDREN: Final = ("clarify", "memory", "send_message", "cronjob_manage", "execute_code")
_ONLY_IN_HERMES: Final = re.compile(
    r"memory|session_search|cronjob|skills|vision|image_gen|tts|stt|browser|safe|homeassistant|kanban|computer_use"
    r"|video|video_gen|x_search|spotify|discord|discord_admin|context_engine|project|desktop_ui|yuanbao|feishu_doc"
    r"|feishu_drive|messaging|moa|rl|hermes-.+"
)
MAX_NAME: Final = 64
KEPT_OF_LONG_NAME: Final = 55


def is_only_in_hermes(name: str) -> bool:
    return bool(_ONLY_IN_HERMES.fullmatch(name))


def is_glob(name: str) -> bool:
    return any(char in name for char in "*?[")


def toolset_of(server: str) -> str:
    return f"mcp-{server}"


def tool_prefixes(servers: Iterable[str]) -> dict[str, str]:
    """`mcp__<server>__` for each key. None is the start of another, so two servers' tools never share a name."""
    labels = {key: re.sub(r"[^A-Za-z0-9]+", "_", key).strip("_") for key in servers}
    users = Counter(labels.values())
    for key, label in labels.items():
        if not label or (users[label] > 1 and label != key):
            labels[key] = f"{label or 'server'}_{_digest(key)[:6]}"
    return {key: f"mcp__{label}__" for key, label in labels.items()}


def name_tools(prefix: str, originals: Iterable[str], earlier: Mapping[str, str]) -> dict[str, str]:
    """Names that every provider accepts, by original name. A name once given never moves to another tool."""
    names = dict(earlier)
    taken = set(names.values())
    cleaned = {original: re.sub(r"\W", "_", original, flags=re.ASCII) for original in originals}
    # A tool whose own name is already safe keeps it, in whatever order the server lists them.
    for original in sorted(cleaned.keys() - names.keys(), key=lambda name: (cleaned[name] != name, name)):
        name = prefix + cleaned[original]
        if len(name) > MAX_NAME or name in taken:
            name = f"{name[:KEPT_OF_LONG_NAME]}_{_digest(prefix + original)[:8]}"
        names[original] = name
        taken.add(name)
    return names


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def check_custom_toolsets(config: Config) -> None:
    for name in config.custom_toolsets:
        if name in BUILT_IN or name.startswith("mcp-"):
            raise KeyFault(name, "this name is taken by a built-in toolset or kept for servers; choose another")
    try:
        TopologicalSorter({name: custom.includes for name, custom in config.custom_toolsets.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise KeyFault(cycle[0], f"includes itself ({' -> '.join(cycle)}); take one of these out") from None
