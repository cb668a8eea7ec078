"""Tells the keys of a file that Retinue reads from those that it passes over."""

from collections.abc import Iterator
from typing import Any

from retinue.config.section import Section


def _field(section: Section, key: str) -> str | None:
    name = section.aliases.get(key, key)
    return name if name in type(section).model_fields else None


def unused_keys(parsed: Any, data: Any, path: str = "") -> Iterator[str]:
    if isinstance(data, dict) and isinstance(parsed, Section | dict):
        for key, value in data.items():
            if isinstance(parsed, dict) and key in parsed:
                yield from unused_keys(parsed[key], value, f"{path}{key}.")
            elif isinstance(parsed, Section) and (name := _field(parsed, key)):
                yield from unused_keys(getattr(parsed, name), value, f"{path}{key}.")
            elif key != "disabled" and value not in (None, "", [], {}):
                yield path + key


def used_part(parsed: Any, data: Any) -> Any:
    if isinstance(data, dict) and isinstance(parsed, Section):
        data = parsed.reshape(data)
        fields = {key: name for key in data if (name := _field(parsed, key)) and data[key] != ""}
        return {key: used_part(getattr(parsed, name), data[key]) for key, name in fields.items()}
    if isinstance(data, dict) and isinstance(parsed, dict):
        return {key: used_part(parsed[key], value) for key, value in data.items() if key in parsed}
    # The document holds every scalar as text. Write numbers and switches as what they are.
    is_typed = isinstance(parsed, bool | int | float)
    return (int(parsed) if isinstance(parsed, float) and parsed.is_integer() else parsed) if is_typed else data
