"""The token and the join secret: read from a file or a variable, or made at the first start."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from retinue import Orchestrator, UsageError

_SHORTEST, _LONGEST = 20, 1000


def obtain(orchestrator: Orchestrator, file: str | None, variable: str, default_name: str) -> tuple[str, str]:
    """The secret, and where it came from. From here on, no task can read it and no message shows it."""
    secret, source = "" if file else orchestrator.expand(f"${{{variable}:-}}"), variable
    if not secret:
        path = Path(file).expanduser().absolute() if file else orchestrator.home / default_name
        secret, source = _read(path), str(path)
        orchestrator.keep_private(path=path)
    secret = secret.strip()
    if not (_SHORTEST <= len(secret) <= _LONGEST and secret.isascii() and secret.isprintable()):
        raise UsageError(
            f"{source} has to hold one line of {_SHORTEST} to {_LONGEST} ASCII characters; "
            "remove it to have a random one made"
        )
    orchestrator.keep_private(secret=secret)
    return secret, source


def _read(path: Path) -> str:
    try:
        if not path.exists():
            _create(path)
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(2 * _LONGEST)
    except OSError as error:
        raise UsageError(f"can't use {path}: {error.strerror}; check the path and its permissions") from None


def _create(path: Path) -> None:
    """It appears whole, since a worker may be waiting to read it. Of two services, the first one's stays."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        print(secrets.token_urlsafe(32), file=draft, flush=True)
        os.fsync(draft.fileno())
        os.link(draft.name, path)
