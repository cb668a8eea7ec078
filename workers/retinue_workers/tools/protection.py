"""What neither commands nor file tools may touch unasked, wherever the workspace is."""

import os
from collections.abc import Iterable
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
_MOUNTED_SECRETS = ("/run/secrets", "/var/run/secrets")


def hidden_paths(workspace: Workspace) -> tuple[Path, ...]:
    """Not to be read or changed. Some may not exist. A workspace folder inside one of them stays open."""
    return _with_targets(
        [
            *map(Path, (*workspace.hidden, *_MOUNTED_SECRETS)),
            *(Path.home() / name for name in _CREDENTIALS_AT_HOME),
            *(folder / name for folder in _config_folders() for name in _CREDENTIALS_IN_CONFIG),
        ]
    )


def is_git_control(path: Path) -> bool:
    """Whether changing it could plant a git hook or git config.

    That is all of `.git`, since files such as `commondir` tell git to look for both elsewhere.
    Case is ignored, as it is by some file systems.
    """
    return any(part.casefold() in (".git", ".gitconfig") for part in path.parts) or any(
        path.is_relative_to(folder / "git") for folder in _config_folders()
    )


def _config_folders() -> list[Path]:
    return [Path.home() / ".config", *map(Path, filter(None, [os.environ.get("XDG_CONFIG_HOME")]))]


def _with_targets(paths: Iterable[Path]) -> tuple[Path, ...]:
    """A symlink counts twice: it must not be replaced, and what it leads to must not be reached by its own name."""
    both = ((Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path))) for path in paths)
    return tuple(dict.fromkeys(path for pair in both for path in pair))
