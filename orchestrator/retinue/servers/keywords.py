"""The words of a schema that hold no other schema: those that are kept, and what each has to look like."""

import math
import re
import warnings
from collections.abc import Callable
from typing import Any

from pydantic_core import from_json, to_json

Json = dict[str, Any]

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_SLIPS = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "list": "array", "dict": "object"}
# Tag characters and direction overrides can hide instructions from the person who reviews a description.
_INVISIBLE = re.compile("[\U000e0000-\U000e007f\u200b\u202a-\u202e\u2066-\u2069\ufeff]")


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def is_pattern(value: Any) -> bool:
    """OpenAI checks patterns with Python's `re`, which lacks some of JavaScript's escapes."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return isinstance(value, str) and bool(re.compile(value))
    except (re.error, OverflowError, RecursionError):
        return False


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


_FITS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _is_number),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"), _is_count),
    **dict.fromkeys(("uniqueItems", "deprecated", "nullable"), lambda value: isinstance(value, bool)),
    **dict.fromkeys(("enum", "examples"), lambda value: isinstance(value, list) and bool(value)),
    **dict.fromkeys(("const", "default", "example"), lambda _: True),
    **dict.fromkeys(
        # The SDK reads x-mcp-header to send an argument as a header too.
        ("description", "title", "format", "contentEncoding", "contentMediaType", "x-mcp-header"),
        lambda value: isinstance(value, str),
    ),
    "multipleOf": lambda value: _is_number(value) and value > 0,
    "pattern": is_pattern,
}


def plain_keywords(given: Json) -> Json:
    listed = given["type"] if isinstance(given.get("type"), list) else [given.get("type")]
    words = (_SLIPS.get(word.lower(), word.lower()) for word in listed if isinstance(word, str))
    kinds = list(dict.fromkeys(word for word in words if word in _TYPES))
    node: Json = {"type": kinds if len(kinds) > 1 else kinds[0]} if kinds else {}
    for key, value in given.items():
        if key in _FITS and _FITS[key](value):
            node[key] = visible(value) if key in ("description", "title") else _finite(value)
    return node


def _finite(value: Any) -> Any:
    """Python servers write Infinity and NaN, which are not JSON."""
    return from_json(to_json(value, inf_nan_mode="null")) if isinstance(value, float | list | dict) else value
