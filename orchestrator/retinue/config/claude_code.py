"""Puts the front matter of a Claude Code agent in our terms."""

import re
from typing import Any

SHORT_MODEL_NAMES = ("sonnet", "opus", "haiku")

_TOOLS = {
    "read": ["read_file"],
    "write": ["write_file"],
    "edit": ["patch"],
    "multiedit": ["patch"],
    "grep": ["search_files"],
    "glob": ["search_files"],
    "ls": ["search_files"],
    "bash": ["terminal", "process_manage"],
    "bashoutput": ["process_manage"],
    "killshell": ["process_manage"],
    "killbash": ["process_manage"],
    "webfetch": ["web_extract"],
    "websearch": ["web_search"],
    "todowrite": ["todo_list"],
    "todoread": ["todo_list"],
    "task": ["delegate_task"],
    "agent": ["delegate_task"],
}
_KEYS = {
    "allowedtools": "tools",
    "disallowedtools": "blocked_tools",
    "maxturns": "max_turns",
    "effort": "reasoning_effort",
}
_CHANGE_THINGS = ["write_file", "patch", "terminal", "process_manage", "execute_code"]
# A name, with what is in brackets after it: Bash(git add:*, git commit:*).
_ENTRY = re.compile(r"[^\s,(]++(?:[ \t]*+\([^)]*+\)?)?")


def translate(front: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    """Our own keys and names pass through. What does not carry over is added to `notes`."""
    given: dict[str, Any] = {}
    for key, value in front.items():
        ours = _KEYS.get(re.sub("[-_]", "", key.lower()), key)
        if ours in ("tools", "blocked_tools") and (names := _entries(value)) is not None:
            # Two spellings of one list add up.
            earlier = _entries(given.get(ours)) or []
            value = [*earlier, *(tool for name in names for tool in _tools(name, notes, ours == "blocked_tools"))]
        given[ours] = value
    given.pop("color", None)
    if (model := str(given.get("model")).lower()) in ("inherit", *SHORT_MODEL_NAMES):
        given["model"] = None if model == "inherit" else model
    if guarded := _guarded(given.get("hooks")):
        notes.append(f"no hook runs, so what a PreToolUse hook guards is blocked: {', '.join(guarded)[:200]}")
    if given.get("permissionMode") == "plan":
        del given["permissionMode"]
        guarded += _CHANGE_THINGS
        notes.append("`permissionMode: plan` blocks edits and commands, but no server's tools")
    if guarded and isinstance(blocked := given.get("blocked_tools") or [], list):
        given["blocked_tools"] = [*blocked, *guarded]
    return given


def _guarded(hooks: Any) -> list[str]:
    """A matcher is a regular expression, perhaps a stranger's, so it is not run. One that is unclear guards all."""
    entries = hooks.get("PreToolUse") or [] if isinstance(hooks, dict) else []
    guarded: list[str] = []
    for entry in entries if isinstance(entries, list) else [entries]:
        matcher = entry.get("matcher") if isinstance(entry, dict) else None
        for name in str(matcher or "*").replace(".*", "*").split("|"):
            is_plain = re.fullmatch(r"[\w-]+|mcp__[\w*-]+", name := name.strip())
            guarded += _tools(name, [], to_block=True) if is_plain else ["*"]
    # Code can run any command.
    return list(dict.fromkeys([*guarded, "execute_code"] if "terminal" in guarded else guarded))


def _entries(value: Any) -> list[str] | None:
    """None for what is no list of names, which the schema then deals with."""
    listed = [value] if value and isinstance(value, str) else value
    if isinstance(listed, list) and all(isinstance(entry, str) for entry in listed):
        return _ENTRY.findall(",".join(listed))
    return None


def _tools(name: str, notes: list[str], to_block: bool) -> list[str]:
    tool, is_partial, _ = name.partition("(")
    # Allowing only some of a tool's calls can't be kept, so that grants nothing, and blocking some blocks all.
    if is_partial and not to_block:
        notes.append(f"{name[:80]} is left out: a tool can't be given for only some of its calls")
        return []
    if known := _TOOLS.get((tool := tool.strip()).lower()):
        return known
    if tool[0].isupper():
        notes.append(f"the tool {tool[:80]} has no counterpart here")
        return []
    return [f"{tool}__*" if tool.startswith("mcp__") and tool.count("__") == 1 else tool]
