"""What a run finds on the disk as it starts: its workspace's terms, its AGENTS.md and its named agents."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from retinue.config.agents import Roster, load_agents
from retinue.config.loading import Setup
from retinue.config.project import project_folders
from retinue.config.variables import is_secret_name
from retinue.errors import ConfigError
from retinue.processes.launcher import network_variables
from retinue.runs.options import RunOptions
from retinue.tools.workspace import web_of
from retinue_protocol.workspace import Sandbox, Workspace

_GUIDE_CHARS = 40_000
# What toolchains need to find themselves. Any other variable may be somebody's key.
_FOR_COMMANDS = re.compile(
    r"\w+_(HOME|ROOT|DIR|PREFIX)|\w*PATH|VIRTUAL_ENV|CONDA_DEFAULT_ENV|PYENV_VERSION|RUSTUP_TOOLCHAIN|GOROOT|NODE_ENV"
    r"|CI|CC|CXX|(C|CXX|CPP|LD|GO|RUST|MAKE)FLAGS"
)


class Surroundings(NamedTuple):
    workspace: Workspace
    guide: str
    roster: Roster
    worktrees: Path


def survey(setup: Setup, options: RunOptions, private: tuple[Path, ...]) -> Surroundings:
    """This reads the disk, so it runs in a thread."""
    root, terminal = Path(options.workspace), setup.config.terminal
    own = (setup.path, setup.path.with_name(".env")) if setup.path else ()
    worktrees = root / Path(setup.config.delegation.worktree_folder or setup.home / "worktrees").expanduser()
    if os.path.realpath(worktrees) == str(root):
        raise ConfigError("delegation.worktree_folder is the workspace itself; give it a folder of its own")
    hidden = tuple(dict.fromkeys(os.path.realpath(path) for path in (setup.home, worktrees, *own, *private)))
    writable = (Path(setup.variables.expand(folder)).expanduser() for folder in terminal.writable)
    workspace = Workspace(
        root=str(root),
        extra_folders=options.add_dirs,
        hidden=hidden,
        environment=_environment(setup),
        command_seconds=terminal.timeout,
        output_chars=setup.config.tool_output.max_bytes,
        sandbox=Sandbox(
            backend=terminal.sandbox,
            network=terminal.network,
            writable=tuple(os.path.realpath(root / folder) for folder in writable),
        ),
        web=web_of(setup),
    )
    return Surroundings(workspace, _guide(root, hidden), load_agents(setup, root), worktrees)


def _environment(setup: Setup) -> dict[str, str]:
    variables, terminal = setup.variables, setup.config.terminal
    usual = {
        name: value
        for name, value in os.environ.items()
        if _FOR_COMMANDS.fullmatch(name) and not is_secret_name(name) and variables.hide(value) == value
        if name not in ("PATH", "RETINUE_HOME", "XDG_RUNTIME_DIR")
    }
    asked = {name: variables.values[name] for name in terminal.env_passthrough if name in variables.values}
    given = (network_variables(variables.values) if terminal.network else {}) | asked
    variables.note_pairs(given.items())
    return usual | given


def _guide(root: Path, hidden: tuple[str, ...]) -> str:
    """Each AGENTS.md from the repository's top down to the workspace."""
    folders = project_folders(root)
    top, texts = folders[-1], []
    for folder in reversed(folders):
        # A link could point at any file of the user's.
        file = Path(os.path.realpath(folder / "AGENTS.md"))
        if file.is_relative_to(top) and not any(map(file.is_relative_to, hidden)) and os.path.isfile(file):  # noqa: PTH113
            try:
                with file.open(encoding="utf-8-sig", errors="replace") as stream:
                    texts.append(stream.read(_GUIDE_CHARS))
            except OSError:
                continue
    return "\n\n".join(texts)[-_GUIDE_CHARS:].strip()
