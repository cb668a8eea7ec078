"""Where a task's file, terminal and web tools work, what they may touch, and what comes of a call to one."""

from typing import Literal

from pydantic import Field

from retinue_protocol.conversation import Image
from retinue_protocol.record import Record


class Sandbox(Record):
    backend: Literal["auto", "bubblewrap", "landlock", "seatbelt", "none"] = "auto"
    network: bool = False
    writable: tuple[str, ...] = ()
    """More folders that commands may write in, such as a package cache."""


class Web(Record):
    search_backend: Literal["searxng", "tavily"] | None = None
    search_url: str = Field(default="", repr=False)
    search_key: str = Field(default="", repr=False)
    extract_char_limit: int = 15_000
    allow_hosts: tuple[str, ...] = ()
    """Globs of host names, or networks such as 10.0.0.0/8, that may be fetched although they are not public."""
    environment: dict[str, str] = Field(default_factory=dict, repr=False)
    """Proxy and CA variables that take the place of the worker's own."""


class Workspace(Record):
    """Every path is absolute and free of symlinks. It holds a key, so it is never journalled."""

    root: str
    extra_folders: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    """Files and folders that no tool reads or changes unasked, even inside the root. Some may not exist."""
    read_only: tuple[str, ...] = ()
    """Files and folders that no tool changes unasked, even inside the root. Some may not exist."""
    aliases: dict[str, str] = Field(default_factory=dict)
    """For a task in a worktree: its parent's root, and the folder that paths under it stand for."""
    environment: dict[str, str] = Field(default_factory=dict, repr=False)
    """The variables that commands get, on top of the worker's own PATH, HOME and locale."""
    command_seconds: float = 180
    output_chars: int = 50_000
    sandbox: Sandbox = Field(default_factory=Sandbox)
    web: Web = Field(default_factory=Web)


class Outcome(Record):
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    needs_approval: str | None = None
    """Nothing was done. With a person's leave for this reason, the call can be run again as approved."""
    changed: tuple[str, ...] = ()
    """The files that a file tool wrote."""
    before: str | None = None
    """What write_file found in the file, for a diff."""
    seen: dict[str, str] = Field(default_factory=dict)
    """A digest of each file that the task has just read or written, by path."""
