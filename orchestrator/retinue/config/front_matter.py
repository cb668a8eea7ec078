"""Reads a Markdown file that starts with YAML between two `---` lines."""

import json
import re
from pathlib import Path

from retinue.config import loading
from retinue.config.document import Document
from retinue.errors import ConfigError

MAX_BYTES = 256 * 2**10
_PARTS = re.compile(r"(\s*+---[ \t]*+\n(?:.*?\n)??)---[ \t]*+(?:\n|$)(.*)", re.DOTALL)
# Claude Code writes a description as bare prose, with colons and sample dialogue, which is not YAML. Whatever looks
# like a key ends it, so that a badly typed `tools:` is an error and not a part of the description.
_DIALOGUE = r"(?i:context|examples?|user|assistant|commentary|https?):"
_KEY = r"""\#|["']?[\w-]++["']?[ \t]*+:|[ \t]++(?i:[a-z_-]*tools(?:ets)?|model)[ \t]*+:"""
_PROSE = re.compile(rf"""(?m)^description:[ \t]*+([^\s|>"'].*+(?:\n(?:(?={_DIALOGUE})|(?!{_KEY})).*+)*+)""")


def read_front_matter(path: Path) -> tuple[Document, str]:
    """The front matter, and the text under it."""
    if len(content := loading.read(path)) > MAX_BYTES:
        raise ConfigError(f"{path}: over the limit of {MAX_BYTES >> 10} KiB; let the agent read long texts with a tool")
    try:
        text = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeError:
        raise ConfigError(f"{path}: it is not UTF-8; save it as UTF-8") from None
    if not (found := _PARTS.match(text)):
        raise ConfigError(f"{path}: it has to start with front matter between two `---` lines")
    # Agents are copied from web pages, with their no-break spaces.
    head = _PROSE.sub(_quoted, found[1].replace("\xa0", " "))
    return Document(head.encode(), path), found[2].strip()


def _quoted(prose: re.Match[str]) -> str:
    """As many lines as before, so that errors name the right one."""
    return f"description: {json.dumps(' '.join(prose[1].split()), ensure_ascii=False)}" + "\n" * prose[1].count("\n")
