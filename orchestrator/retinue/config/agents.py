"""Named agents from Markdown files, ours and Claude Code's."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from retinue.config import loading
from retinue.config.document import Document
from retinue.config.loading import Setup
from retinue.config.model import ModelConfig
from retinue.config.schema import NamedAgent
from retinue.config.section import split_names
from retinue.errors import ConfigError

MAX_FILES = 500
_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\n.*?\n)---[ \t]*(?:\n|$)(.*)", re.DOTALL)
_PROSE = re.compile(r"(?m)^description:[ \t]*([^\s|>\"'].*(?:\n(?![A-Za-z_-]+:(?:\s|$)).+)*)")
_CLAUDE_TOOLS = {
    "Read": ["read_file"],
    "Write": ["write_file"],
    "Edit": ["patch"],
    "MultiEdit": ["patch"],
    "Grep": ["search_files"],
    "Glob": ["search_files"],
    "LS": ["search_files"],
    "Bash": ["terminal", "process_manage"],
    "BashOutput": ["process_manage"],
    "KillShell": ["process_manage"],
    "WebFetch": ["web_extract"],
    "WebSearch": ["web_search"],
    "TodoWrite": ["todo_list"],
    "Task": ["delegate_task"],
    "Agent": ["delegate_task"],
}
_CLAUDE_KEYS = {"disallowedTools": "blocked_tools", "maxTurns": "max_turns", "effort": "reasoning_effort"}
_CLAUDE_ONLY = ("permissionMode", "hooks", "mcpServers", "skills", "memory", "background", "isolation")
# All that a project's file may set. The rest of an agent's keys could send a key or a prompt somewhere else.
_FOR_PROJECTS = {"name", "model", "reasoning_effort", *NamedAgent.model_fields.keys() - ModelConfig.model_fields.keys()}


@dataclass
class Roster:
    agents: dict[str, NamedAgent] = field(default_factory=dict)
    notes: dict[str, list[str]] = field(default_factory=dict)
    """For each agent, what in its file does not carry over."""
    faults: list[str] = field(default_factory=list)
    """Files that are left out."""


def load_agents(setup: Setup, workspace: Path) -> Roster:
    """The first of a name wins, so a project can't replace an agent of the user's."""
    roster = Roster(dict(setup.config.agents))
    for folder in (setup.home / "agents", workspace / ".retinue/agents", workspace / ".claude/agents"):
        is_project = folder.parent != setup.home
        for path in sorted(folder.rglob("*.[mM][dD]"))[:MAX_FILES]:
            try:
                if path.is_file() and path.stem.lower() != "readme":
                    _add(roster, path, setup, is_project)
            except ConfigError as error:
                roster.faults.append(f"an agent is left out: {error}")
    return roster


def _add(roster: Roster, path: Path, setup: Setup, is_project: bool) -> None:
    document, prompt = _read(path)
    if not isinstance(document.data, dict):
        raise ConfigError(f"{path}: its front matter should be `key: value` lines")
    given = {_CLAUDE_KEYS.get(key, key): value for key, value in document.data.items()}
    notes = [f"`{key}` is Claude Code's own, and is not applied" for key in _CLAUDE_ONLY if given.pop(key, None)]
    name = str(given.pop("name", None) or path.stem).strip()
    for key in ("tools", "blocked_tools"):
        if given.get(key):
            given[key] = _tools(given[key], notes, to_block=key == "blocked_tools")
    try:
        agent = NamedAgent.model_validate({"prompt": prompt} | given | {"model": given.get("model") or None})
    except ValidationError as error:
        raise ConfigError(loading.describe(error, document.place)) from None
    if is_project and (barred := sorted(agent.model_fields_set - _FOR_PROJECTS)):
        fault = f"a project's file can't set {', '.join(barred)}; define this agent in the config"
        raise ConfigError(f"{document.place(tuple(barred[:1]))}: {fault}")
    if name not in roster.agents:
        roster.agents[name], roster.notes[name] = _with_model(agent, setup, is_project, notes), notes


def _read(path: Path) -> tuple[Document, str]:
    try:
        text = loading.read(path).decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeError:
        raise ConfigError(f"{path}: it is not UTF-8; save it as UTF-8") from None
    if not (found := _FRONT_MATTER.match(text)):
        raise ConfigError(f"{path}: it has to start with front matter between two `---` lines")
    # Claude Code writes descriptions as bare prose, colons and all, which is not YAML.
    head = _PROSE.sub(
        lambda m: f"description: {json.dumps(' '.join(m[1].split()), ensure_ascii=False)}" + "\n" * m[1].count("\n"),
        found[1],
    )
    return Document(head.encode(), path), found[2].strip()


def _tools(given: Any, notes: list[str], *, to_block: bool) -> Any:
    names = split_names(re.sub(r"\([^)]*\)", "(…)", given) if isinstance(given, str) else given)
    if not isinstance(names, tuple):
        return given
    ours: list[str] = []
    for name in names:
        # Bash(git:*) allows only some commands. That can't be kept, so it grants nothing and blocks everything.
        known = name.partition("(")[0] if to_block else name
        if known in _CLAUDE_TOOLS:
            ours += _CLAUDE_TOOLS[known]
        elif name[0].isupper():
            notes.append(f"the tool {name} has no counterpart here")
        else:
            ours.append(f"{name}__*" if name.startswith("mcp__") and name.count("__") == 1 else name)
    return ours


def _with_model(agent: NamedAgent, setup: Setup, is_project: bool, notes: list[str]) -> NamedAgent:
    """A project picks among the models that the config names. So do Claude Code's short names, in any file."""
    config, wanted = setup.config, agent.model
    is_short = wanted in ("sonnet", "opus", "haiku", "inherit")
    if wanted is None or not (is_project or is_short):
        return agent
    named = [(entry.name, entry) for entry in config.custom_providers] + list(config.providers.items())
    choices: list[ModelConfig] = [config.delegation, config.model, *config.agents.values(), *config.fallback_providers]
    choices += [ModelConfig(provider=name, model=entry.model) for name, entry in named]
    chosen = next((c for c in choices if c.model and (wanted == c.model or (is_short and wanted in c.model))), None)
    if chosen is None and wanted != "inherit":
        notes.append(f"the model '{wanted}' is not one that the config names, so it uses the usual one")
    fields = {key: getattr(agent, key) for key in agent.model_fields_set - {"model"}}
    if chosen:
        fields = {
            key: getattr(chosen, key) for key in chosen.model_fields_set & ModelConfig.model_fields.keys()
        } | fields
    return NamedAgent.model_construct(**fields)
