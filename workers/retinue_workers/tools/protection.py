"""What neither commands nor file tools may touch unasked, wherever the workspace is."""

import os
import shutil
import site
import subprocess
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from retinue_protocol.workspace import Workspace

# Where a toolchain keeps its token beside its programs, only the token is listed.
_CREDENTIALS_AT_HOME = (
    *(".ssh", ".gnupg", ".password-store", ".pki", ".local/share/keyrings", "Library/Keychains"),
    *(".aws", ".azure", ".oci", ".kube", ".docker", ".vault-token", ".terraform.d/credentials.tfrc.json"),
    *(".netrc", ".git-credentials", ".pgpass", ".my.cnf", ".s3cfg", ".boto"),
    *(".npmrc", ".pypirc", ".gem/credentials", ".cargo/credentials", ".cargo/credentials.toml"),
    *(".local/share/uv/credentials", ".cache/huggingface/token", ".cache/huggingface/stored_tokens"),
    *(".retinue", ".hermes/.env", ".hermes/auth.json", ".hermes/config.yaml"),
    *(".codex/auth.json", ".claude/.credentials.json", ".claude.json"),
    *(".bash_history", ".zsh_history", ".mozilla", "Library/Cookies"),
    *("Library/Application Support/Google/Chrome", "Library/Application Support/Firefox"),
)
_CREDENTIALS_IN_CONFIG = (
    *("gcloud", "gh", "glab-cli", "hub", "git/credentials", "op", "rclone", "doctl", "sops"),
    *("containers/auth.json", "google-chrome", "chromium"),
)
# What runs by itself at a login or in a new shell, outside any sandbox.
_STARTUP_AT_HOME = (
    *(".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".xprofile"),
    *(".zshrc", ".zshenv", ".zprofile", ".zlogin", ".config/fish", ".config/autostart", ".config/systemd"),
    *(".local/bin", "Library/LaunchAgents"),
)
_MOUNTED_SECRETS = ("/run/secrets", "/var/run/secrets")
GIT_NAMES = (".git", ".gitconfig")


def hidden_paths(workspace: Workspace) -> tuple[Path, ...]:
    """Not to be read or changed. Some may not exist. A workspace folder inside one of them stays open."""
    return _with_targets(
        [
            *map(Path, (*workspace.hidden, *_MOUNTED_SECRETS)),
            *(Path.home() / name for name in _CREDENTIALS_AT_HOME),
            *(folder / name for folder in _config_folders() for name in _CREDENTIALS_IN_CONFIG),
        ]
    )


def read_only_paths(workspace: Workspace) -> tuple[Path, ...]:
    """Not to be changed: the workspace's own list, hooks and config that git keeps outside `.git`, and the programs
    that Retinue runs outside the sandbox. It runs git, so call it in a thread."""
    paths = [*map(Path, workspace.read_only), *(folder / "git" for folder in _config_folders())]
    # A worktree's copies would reach the parent's folder with the rest of its changes.
    for parent, own in workspace.aliases.items():
        guarded = map(Path, (*workspace.hidden, *workspace.read_only))
        paths += [own / path.relative_to(parent) for path in guarded if Path(parent) in path.parents]
    paths += [Path.home() / ".gitconfig", Path(__file__).parents[1] / "sandbox" / "keeper"]
    # Workers start and load modules all through a run, and a project's own virtual environment may be theirs.
    paths += map(Path, (sys.base_prefix, sys.prefix, site.getusersitepackages()))
    if any(map(Path.home().resolve().is_relative_to, (workspace.root, *workspace.extra_folders))):
        paths += [Path.home() / name for name in _STARTUP_AT_HOME]
    if git := trusted_program("git", workspace):
        for folder in (workspace.root, *workspace.extra_folders):
            paths += _git_sources(git, folder)
    # Hooks or a virtual environment may be kept at the top of a project, which can't be read-only for all that.
    tops = {workspace.root, *workspace.aliases}.difference(workspace.read_only)
    return tuple(path for path in _with_targets(paths) if str(path) not in tops)


def tracked_hidden_files(workspace: Workspace) -> frozenset[str]:
    """It may run git, so call it in a thread."""
    inside = [str(p) for p in hidden_paths(workspace) if p.is_relative_to(workspace.root) and os.access(p, os.F_OK)]
    if not inside or not (git := trusted_program("git", workspace)):
        return frozenset()
    names = _ask(git, workspace.root, "--literal-pathspecs", "ls-files", "-z", "--", *inside).split("\0")[:-1]
    return frozenset(str(Path(workspace.root, name)) for name in names)


def trusted_program(name: str, workspace: Workspace) -> str | None:
    """For what runs outside the sandbox. PATH often starts with a folder that a command could have written in."""
    writable = (workspace.root, *workspace.extra_folders, *workspace.aliases, *workspace.sandbox.writable)
    for folder in filter(os.path.isabs, (*os.get_exec_path(), *os.defpath.split(os.pathsep))):
        if found := shutil.which(name, path=folder):
            spellings = _with_targets([Path(found)])
            if not any(path.is_relative_to(Path(top).expanduser()) for path in spellings for top in writable):
                return str(spellings[-1])
    return None


def is_git_control(path: Path) -> bool:
    """Whether changing it could plant a git hook or git config.

    That is all of `.git`, since files such as `commondir` tell git to look for both elsewhere.
    Case is ignored, as it is by some file systems.
    """
    return any(part.casefold() in GIT_NAMES for part in path.parts) or any(
        path.is_relative_to(folder / "git") for folder in _config_folders()
    )


def _ask(git: str, folder: str, *question: str) -> str:
    command = [git, "-c", "safe.directory=*", "-c", "core.fsmonitor=false", "-C", folder, *question]
    return os.fsdecode(subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False).stdout)


def _git_sources(git: str, folder: str) -> list[Path]:
    ask = partial(_ask, git, folder)
    places = ask("rev-parse", "--git-common-dir", "--git-path", "hooks", "--show-cdup").split("\n")
    if len(places) < 4:
        return []
    shared, hooks, top = (Path(os.path.normpath(Path(folder, place))) for place in places[:3])
    # Husky points git at `.husky/_`, whose scripts run those of the folder above.
    found = [shared, hooks.parent if hooks.name == "_" else hooks, *(p for p in hooks.glob("*") if p.is_symlink())]
    includes = ask("config", "-z", "--show-origin", "--type=path", "--get-regexp", r"^include(if\..*)?\.path$")
    fields = includes.split("\0")
    for origin, entry in zip(fields[::2], fields[1::2], strict=False):
        found.append((top / origin.removeprefix("file:")).parent / entry.partition("\n")[2])
    return found


def _config_folders() -> list[Path]:
    return [Path.home() / ".config", *map(Path, filter(None, [os.environ.get("XDG_CONFIG_HOME")]))]


def _with_targets(paths: Iterable[Path]) -> tuple[Path, ...]:
    """A symlink counts twice: it must not be replaced, and what it leads to must not be reached by its own name."""
    both = ((Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path))) for path in paths)
    return tuple(dict.fromkeys(path for pair in both for path in pair))
