"""Editors render Markdown. What tools return and what a person is to approve has to stay text."""

import re

from acp import schema

_SHOWN_CHARS = 20_000
_TITLE_CHARS = 120


def one_line(text: str) -> str:
    line = visible(" ".join(text.split(maxsplit=_TITLE_CHARS))[: _TITLE_CHARS + 1])
    return line if len(line) <= _TITLE_CHARS else line[: _TITLE_CHARS - 1] + "…"


def visible(text: str) -> str:
    """Control characters and direction overrides could hide or reorder what a person reads."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)


def code(text: str) -> str:
    line = one_line(text)
    ticks = _ticks(line)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def fenced(text: str) -> str:
    fence = _ticks(text).ljust(3, "`")
    return f"{fence}\n{text}\n{fence}"


def block(text: str, *, whole: bool = False) -> schema.ContentToolCallContent:
    if len(text) > _SHOWN_CHARS and not whole:
        text = f"{text[:_SHOWN_CHARS]}\n[{len(text) - _SHOWN_CHARS:,} more characters; `retinue runs show` has them]"
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=fenced(text)))


def _ticks(text: str) -> str:
    return max(re.findall("`+", text), key=len, default="") + "`"
