"""What a server said about itself, and the copy on disk that saves asking again."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from retinue.servers.address import Address
from retinue.servers.transport import Opening, Step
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
    renamed: dict[str, str] | None = None
    """The server's own names for the parameters that the model knows by other names."""


class Listing(Record):
    protocol: str
    legacy: bool
    """It needs the handshake, so there is no use in probing it for the stateless protocol."""
    instructions: str = ""
    tools: tuple[ListedTool, ...] = ()
    dropped: tuple[tuple[str, str], ...] = ()


class Visit(Record):
    listing: Listing
    steps: tuple[Step, ...] = ()
    """Those that led to just this listing."""
    seal: str = ""
    """A digest of both, and of the settings that they depend on."""


class Memory(NamedTuple):
    """A server's tools may depend on the folder that it runs in. The way to open a session does not."""

    visit: Visit | None = None
    opening: Opening | None = None


def recall(home: Path, address: Address) -> Memory:
    visit = opening = None
    with suppress(OSError, ValueError):
        visit = Visit.model_validate_json(_file(home, f"{address.instance}.json").read_bytes())
    with suppress(OSError, ValueError):
        said = _file(home, f"{address.fingerprint}.opening").read_text()
        opening = next((known for known in get_args(Opening) if known == said), None)
    return Memory(visit, opening)


def remember(home: Path, address: Address, visit: Visit, opening: Opening) -> None:
    """It is only a cache, so failing to write it is no error."""
    with suppress(OSError):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        _write(_file(home, f"{address.instance}.json"), visit.model_dump_json())
        _write(_file(home, f"{address.fingerprint}.opening"), opening)


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(mode=0o700, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=file.parent)
    with os.fdopen(descriptor, "w", encoding="utf-8") as stream:
        stream.write(text)
    Path(draft).replace(file)


def _file(home: Path, name: str) -> Path:
    return home / "mcp-cache" / name
