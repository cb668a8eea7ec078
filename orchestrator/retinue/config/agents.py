"""Named agents, from the config and from Markdown files."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from retinue.config import claude_code
from retinue.config.front_matter import read_front_matter
from retinue.config.loading import Setup, describe
from retinue.config.model import ModelConfig
from retinue.config.project import project_folders
from retinue.config.schema import Config, NamedAgent
from retinue.errors import ConfigError

MAX_ENTRIES = 1000
MAX_DESCRIPTION_CHARS = 2000
_NAME = re.compile(r"\w[\w .:+-]{0,63}")
_MODEL_KEYS = ModelConfig.model_fields.keys()
# The other keys of a model could send a key or a prompt somewhere else.
_ENDPOINT_KEYS = _MODEL_KEYS - {"name", "model", "reasoning_effort", "max_tokens"}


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
    for folder, project in _folders(setup.home, workspace):
        try:
            paths = sorted(_files(folder, project))
        except ConfigError as error:
            roster.faults.append(f"agents are left out: {error}")
            continue
        for path in paths:
            try:
                _check_within(path, project)
                name, agent, notes = _read(path, setup.config, is_project=project is not None)
            except ConfigError as error:
                roster.faults.append(f"an agent is left out: {error}")
                continue
            if name in roster.agents:
                notes = [f"{path} has the same name, and is not used"]
            roster.agents.setdefault(name, agent)
            roster.notes.setdefault(name, []).extend(notes)
    return roster


def _folders(home: Path, workspace: Path) -> Iterator[tuple[Path, Path | None]]:
    """Each with the top of its project, unless it is the user's own."""
    own, project = home / "agents", project_folders(workspace)
    yield own, None
    seen = {os.path.realpath(own)}
    for folder in (parent / maker / "agents" for parent in project for maker in (".retinue", ".claude")):
        if (real := os.path.realpath(folder)) not in seen:
            seen.add(real)
            yield folder, project[-1]


def _files(folder: Path, project: Path | None) -> Iterator[Path]:
    entries = 0
    for parent, folders, names in os.walk(folder):
        _check_within(Path(parent), project)
        if (entries := entries + len(folders) + len(names)) > MAX_ENTRIES:
            raise ConfigError(f"{folder}: over the limit of {MAX_ENTRIES:,} files; move out those that are not agents")
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            is_agent = name.lower().endswith(".md") and name.lower() != "readme.md" and not name.startswith(".")
            if is_agent and os.path.isfile(path := Path(parent, name)):  # noqa: PTH113
                yield path


def _check_within(path: Path, project: Path | None) -> None:
    """A project's link could put any file of the user's into a prompt."""
    if project and not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(project)):
        raise ConfigError(f"{path}: it is a link that leads out of the project; link it from agents/ in Retinue's home")


def _read(path: Path, config: Config, *, is_project: bool) -> tuple[str, NamedAgent, list[str]]:
    document, body = read_front_matter(path)
    if not isinstance(front := document.data or {}, dict):
        raise ConfigError(f"{path}: its front matter should be `key: value` lines")
    notes: list[str] = []
    given = claude_code.translate(front, notes)
    try:
        agent = NamedAgent.model_validate(given)
    except ValidationError as error:
        raise ConfigError(describe(error, document.place)) from None
    notes += [f"`{key[:80]}` is not applied" for key in given if key not in {*NamedAgent.model_fields, *agent.aliases}]
    if not _NAME.fullmatch(name := (agent.name or path.stem).strip()):
        raise ConfigError(f"{document.place(('name',))}: give it a `name` of up to 64 letters, digits and dashes")
    endpoint = sorted(agent.model_fields_set & _ENDPOINT_KEYS)
    if is_project and endpoint:
        fault = f"a project's file can't set {', '.join(endpoint)}; define this agent in the config"
        raise ConfigError(f"{document.place((endpoint[0],))}: {fault}")
    # Every parent's prompt carries the description, as one line of a list.
    if len(description := " ".join(agent.description.split())) > MAX_DESCRIPTION_CHARS:
        notes.append(f"its description is cut to {MAX_DESCRIPTION_CHARS:,} characters")
    fields: dict[str, Any] = _set_in(agent) | {
        "description": description[:MAX_DESCRIPTION_CHARS],
        "prompt": f"{agent.prompt}\n\n{body}".strip(),
    }
    # With an endpoint of its own, it must not be handed another one's key.
    if agent.model and not endpoint and (is_project or agent.model in claude_code.SHORT_MODEL_NAMES):
        fields = _configured(fields.pop("model"), config, notes) | fields
    return name, NamedAgent.model_construct(**fields), notes


def _configured(wanted: str, config: Config, notes: list[str]) -> dict[str, Any]:
    """The settings of the model that the config has under this name, with its endpoint and key."""
    providers = [(entry.name, entry) for entry in config.custom_providers] + list(config.providers.items())
    choices: list[ModelConfig] = [config.delegation, config.model, *config.agents.values(), *config.fallback_providers]
    choices += [ModelConfig(provider=name, model=entry.model) for name, entry in providers]
    is_short = wanted in claude_code.SHORT_MODEL_NAMES
    for choice in choices:
        if choice.model and (wanted in choice.model if is_short else wanted == choice.model):
            return {key: value for key, value in _set_in(choice).items() if key in _MODEL_KEYS}
    notes.append(f"the model '{wanted[:80]}' is not one that the config names, so it uses the usual one")
    return {}


def _set_in(section: ModelConfig) -> dict[str, Any]:
    return {key: getattr(section, key) for key in section.model_fields_set}
