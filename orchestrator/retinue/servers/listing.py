"""What a server said about itself, and the copy on disk that saves asking again."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Literal

from retinue_protocol.record import Record

Utility = Literal["list_resources", "read_resource", "list_prompts", "get_prompt"]


class ListedTool(Record):
    name: str
    description: str
    parameters: str
    read_only: bool | None = None
    idempotent: bool | None = None
    destructive: bool | None = None
    utility: Utility | None = None
    """Set on the tools that stand for a server's resources and prompts."""


class Listing(Record):
    protocol: str
    legacy: bool
    """It needs the handshake, so there is no use in probing it for the stateless protocol."""
    instructions: str = ""
    tools: tuple[ListedTool, ...] = ()
    dropped: tuple[tuple[str, str], ...] = ()


def recall(home: Path, fingerprint: str) -> Listing | None:
    try:
        return Listing.model_validate_json(_file(home, fingerprint).read_bytes())
    except (OSError, ValueError):
        return None


def remember(home: Path, fingerprint: str, listing: Listing) -> None:
    """It is only a cache, so failing to write it is no error."""
    file = _file(home, fingerprint)
    with suppress(OSError):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.parent.mkdir(mode=0o700, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=file.parent)
        with os.fdopen(descriptor, "w", encoding="utf-8") as stream:
            stream.write(listing.model_dump_json())
        Path(draft).replace(file)


def _file(home: Path, fingerprint: str) -> Path:
    return home / "mcp-cache" / f"{fingerprint}.json"
