"""Rows from JSON Lines."""

import json
import math
from collections.abc import Iterator
from typing import Any

from retinue import UsageError
from retinue.frontends.rows.row import Row, is_text
from retinue.frontends.rows.template import column_for, matching

_ADVICE = "each line has to be one JSON object; `jq -c '.[]'` turns an array into that, and `jq -c .` indented objects"


def read_objects(lines: Iterator[str], name: str, wanted: list[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        # Files that were joined with `cat` have a byte-order mark wherever one began.
        if line := line.lstrip("\ufeff").strip():
            place = f"{name}:{number}"
            cells = _parse(line, place)
            yield Row(number, cells, {key: _text(key, cells, line, place) for key in wanted})


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def _parse(line: str, place: str) -> dict[str, Any]:
    try:
        # Python and pandas write NaN for a missing value.
        cells = json.loads(line, parse_float=_finite, parse_constant=lambda word: None if word == "NaN" else word)
        is_whole = is_text(as_text([cells]))
    except json.JSONDecodeError as error:
        raise UsageError(f"{place}: not valid JSON ({error.msg}, column {error.colno}); {_ADVICE}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{place}: a number is too long or a value is nested too deeply; make it a string") from None
    if not isinstance(cells, dict):
        raise UsageError(f"{place}: not an object; {_ADVICE}")
    if not is_whole:
        raise UsageError(f"{place}: a \\u escape is half of a surrogate pair; complete it or remove it")
    return cells


def _finite(digits: str) -> float | str:
    return number if math.isfinite(number := float(digits)) else digits


def _text(key: str, cells: dict[str, Any], line: str, place: str) -> str:
    value = _look_up(key, cells, place)
    # 1.10 reaches the prompt as it was written.
    return as_text(_look_up(key, json.loads(line, parse_float=str), place) if isinstance(value, float) else value)


def _look_up(key: str, cells: dict[str, Any], place: str) -> Any:
    if key in cells:
        return cells[key]
    outer, _, inner = key.partition(".")
    if inner and not matching(key, cells) and matching(outer, cells):
        nested = _look_up(outer, cells, place)
        if isinstance(nested, dict):
            return _look_up(inner, nested, f"{place}: {outer}")
    return cells[column_for(key, list(cells), place)]
