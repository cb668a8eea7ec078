"""Draws a board as a tree. Text goes in as `Text`, so none of it is read as markup."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain
from typing import IO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from retinue.cli.display import wording
from retinue.cli.display.board import GOING, Board, Row
from retinue.cli.text import count, takes_colour

_SPINNER = "◐◓◑◒"
_FAILED = ("✗", "red")
_LOOKS = {
    "completed": ("✓", "green"),
    "running": ("", "cyan"),
    "waiting": ("", "blue"),
    "asking": ("?", "yellow"),
    "queued": ("·", "dim"),
    "unfinished": ("·", "yellow"),
    "cancelled": ("✗", "yellow"),
}
_WIDEST = 140
_ROOM_FOR_FIGURES = 60


class Tree:
    def __init__(self, board: Board, stream: IO[str]) -> None:
        self._board = board
        self._console = Console(file=stream, color_system="standard" if takes_colour(stream) else None)

    def frame(self, now: float, width: int, height: int) -> list[str]:
        """At most `height` lines: the tasks that matter most just now, and a line that counts them all."""
        board, width = self._board, min(width, _WIDEST)
        lines = self._lines(_worth_showing(board.rows.values(), height - 1), now, width)
        return self._encoded([*lines, self._totals(now, len(lines))] if len(board.rows) > 1 else lines, width)

    def whole(self, now: float | None, width: int) -> list[str]:
        """Every task. Without `now`, the run is no longer going on."""
        width = min(width, _WIDEST)
        return self._encoded(self._lines(set(self._board.rows.values()), now, width), width)

    def _lines(self, shown: set[Row], now: float | None, width: int) -> list[Text]:
        branches = list(_branches(self._board.roots, shown, None))
        figures = [self._figures(row, now) for _, row in branches]
        sizes = [max(map(len, column)) for column in zip(*figures, strict=True)]
        sizes = [size and max(size, 6) for size in sizes[: 3 if width >= _ROOM_FOR_FIGURES else 1]]
        room = max(width - sum(size + 2 for size in sizes if size) - 2, 8)
        names = [_name(guides, row, now) for guides, row in branches]
        name_room = min(max((cell_len(name.plain) for name in names), default=0), room * 3 // 5)
        lines = []
        for (_, row), name, cells in zip(branches, names, figures, strict=True):
            activity = _activity(row, now)
            name.truncate(name_room, overflow="ellipsis", pad=True)
            activity.truncate(room - name_room, overflow="ellipsis", pad=True)
            numbers = "".join(cell.rjust(size + 2) for cell, size in zip(cells, sizes, strict=False) if size)
            lines.append(Text.assemble(name, "  ", activity, (numbers, "dim")))
        return lines

    def _figures(self, row: Row, now: float | None) -> tuple[str, str, str]:
        time = wording.duration((row.ended or now or self._board.last_at) - row.began) if row.began else ""
        return time, f"{wording.amount(row.usage.tokens)} tok" if row.usage.tokens else "", wording.price(row.usage)

    def _totals(self, now: float, shown: int) -> Text:
        board = self._board
        states = Counter(row.state for row in board.rows.values())
        order = [*GOING, "queued", "completed"]
        counts = [
            Text(f"{states[state]:,} {wording.spoken(state)}", _LOOKS.get(state, _FAILED)[1])
            for state in chain(sorted(states.keys() - order), order)
            if states[state]
        ]
        tasks = count(len(board.rows), "task")
        head = f"{shown} of {tasks}: " if shown < len(board.rows) else f"{tasks}: "
        tail = " · ".join(["", wording.duration(board.seconds(now)), *wording.spending(board.usage)])
        return Text.assemble((head, "bold"), Text(", ").join(counts), (tail, "dim"))

    def _encoded(self, lines: list[Text], width: int) -> list[str]:
        for line in lines:
            line.rstrip()
            line.truncate(width, overflow="ellipsis")
        with self._console.capture() as captured:
            self._console.print(Text("\n").join(lines), soft_wrap=True)
        return captured.get().split("\n")[: len(lines)]


def _worth_showing(rows: Collection[Row], room: int) -> set[Row]:
    """Questions come first, then a few failures, the work in hand, what ended last, and what is next."""
    if len(rows) <= room:
        return set(rows)
    ended = sorted((row for row in rows if row.status), key=lambda row: -(row.ended or 0))
    failed = [row for row in ended if row.has_failed]
    going = sorted((row for row in rows if row.state in GOING), key=lambda row: GOING.index(row.state))
    asking = [row for row in going if row.questions]
    shown: set[Row] = set()
    for row in chain(asking, failed[: room // 5], going, ended, rows):
        lineage = set(_lineage(row))
        if len(shown | lineage) <= room:
            shown |= lineage
        if len(shown) >= room:
            break
    return shown


def _lineage(row: Row | None) -> Iterator[Row]:
    while row:
        yield row
        row = row.parent


def _branches(rows: list[Row], shown: set[Row], above: str | None) -> Iterator[tuple[str, Row]]:
    rows = [row for row in rows if row in shown]
    for row in rows:
        fork, stem = ("└─ ", "   ") if row is rows[-1] else ("├─ ", "│  ")
        yield ("" if above is None else above + fork), row
        yield from _branches(row.children, shown, "" if above is None else above + stem)


def _state(row: Row, now: float | None) -> str:
    return row.state if now or row.status else "unfinished"


def _name(guides: str, row: Row, now: float | None) -> Text:
    mark, style = _LOOKS.get(_state(row, now), _FAILED)
    mark = mark or _SPINNER[int((now or 0) * 4) % len(_SPINNER)]
    return Text.assemble((guides, "dim"), (mark, style), " ", (row.id, "bold"), " ", row.goal)


def _activity(row: Row, now: float | None) -> Text:
    state = _state(row, now)
    style = _LOOKS.get(state, _FAILED)[1]
    match state:
        case "running":
            return Text(row.current_call, style) if row.open_calls else Text(row.remark or "thinking", "dim")
        case "asking":
            return Text("waiting for an answer", style)
        case "waiting":
            return Text(f"waiting for {count(row.open_children, 'sub-agent')}", style)
        case "completed" if row.calls:
            return Text(f"completed, {wording.calls(row.calls, row.errors)}", "yellow" if row.errors else style)
    return Text(wording.spoken(state) + (f": {row.remark}" if row.remark else ""), style)
