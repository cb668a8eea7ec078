"""A prompt with `{column}` in it, and how a name finds its column."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from retinue import UsageError
from retinue.errors import suggestion

_PIECE = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")
_LITERAL = "for a literal brace, write {{ or }}"
_SHOWN = 30


class Template:
    def __init__(self, text: str) -> None:
        self.text = text
        pieces = [piece for piece in _PIECE.finditer(text) if piece[0] not in ("{{", "}}")]
        for piece in pieces:
            if not (piece[1] or "").strip():
                raise UsageError(
                    f"the prompt's {piece[0]} at character {piece.start() + 1} names no column; {_LITERAL}"
                )
        self.names = list(dict.fromkeys(piece[1] for piece in pieces))
        if not self.names:
            raise UsageError("the prompt names no column, so every row would be asked the same; write one as {column}")

    def fill(self, values: Mapping[str, str]) -> str:
        """In one pass, so that braces in a cell stay text."""
        return _PIECE.sub(lambda piece: values[piece[1]] if piece[1] else piece[0][0], self.text)


def folded(name: str) -> str:
    """What is left of a name without its letter case, spacing and invisible marks."""
    return re.sub(r"[\s_\ufeff\u200b-]+", "", unicodedata.normalize("NFKC", name).casefold())


def matching(name: str, columns: Iterable[str]) -> list[str]:
    """The columns that a name may mean. Its exact spelling comes before any other."""
    columns, wanted = list(columns), folded(name)
    return [column for column in columns if column == name] or [c for c in columns if c and folded(c) == wanted]


def column_for(name: str, columns: list[str], place: str) -> str:
    found = matching(name, columns)
    if len(found) > 1:
        raise UsageError(f"{place}: {len(found)} columns are called '{name}'; rename all but one")
    if found:
        return found[0]
    listed = ", ".join(column[:40] for column in columns[:_SHOWN] if column) or "none"
    hint = suggestion(name, columns) or ";"
    raise UsageError(f"{place}: there is no column '{name[:80]}'{hint} it has: {listed}. In the prompt, {_LITERAL}")
