"""Adds and removes one entry in YAML text. Every other character, comments included, stays as it was."""

import json
import textwrap
from typing import Any

import yaml


def add_entry(text: str, path: tuple[str, ...], value: Any) -> str:
    root = yaml.compose(text, yaml.CSafeLoader)
    if not isinstance(root, yaml.MappingNode):
        return _ended(text) + _block(path, value, 0)
    mapping = root
    while (pair := _pair(mapping, path[0])) and isinstance(pair[1], yaml.MappingNode) and pair[1].value and path[1:]:
        mapping, path = pair[1], path[1:]
    if pair := _pair(mapping, path[0]):  # it is there, but empty
        key, empty = pair
        if mapping.flow_style:
            return text[: empty.start_mark.index] + _flow(path[1:], value) + text[empty.end_mark.index :]
        colon = text.index(":", key.end_mark.index) + 1
        start = _next_line(text, empty.end_mark.index)
        comment = text[empty.end_mark.index : start]
        return _ended(text[:colon] + comment) + _block(path[1:], value, key.start_mark.column + 2) + text[start:]
    if mapping.flow_style:
        at = text.index("{", mapping.start_mark.index) + 1
        return f"{text[:at]}{_flow(path, value)[1:-1]}{', ' if mapping.value else ''}{text[at:]}"
    at = root.end_mark.index if mapping is root else _next_line(text, _end(mapping))
    return _ended(text[:at]) + _block(path, value, mapping.value[0][0].start_mark.column) + text[at:]


def remove_entry(text: str, section: str, name: str) -> str:
    holder = _pair(yaml.compose(text, yaml.CSafeLoader), section)
    pair = holder and _pair(holder[1], name)
    if not holder or not pair:
        return text
    pairs, index = holder[1].value, holder[1].value.index(pair)
    start, end = pair[0].start_mark.index, max(map(_end, pair))  # an alias has its anchor's place
    if not holder[1].flow_style:
        return text[: text.rfind("\n", 0, start) + 1] + text[_next_line(text, end) :]
    if index + 1 < len(pairs):
        return text[:start] + text[pairs[index + 1][0].start_mark.index :]
    return text[: _end(pairs[index - 1][1]) if index else start] + text[end:]


def _pair(mapping: Any, name: str) -> Any:
    pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else []
    return next((pair for pair in pairs if pair[0].value == name), None)


def _end(node: Any) -> int:
    """Where its own text ends. A block's own mark lies past the comments that belong to what follows."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return int(node.end_mark.index) - (getattr(node, "style", None) in ("|", ">"))
    return max(map(_end, node.value[-1])) if isinstance(node, yaml.MappingNode) else _end(node.value[-1])


def _next_line(text: str, index: int) -> int:
    return text.find("\n", index) + 1 or len(text)


def _ended(text: str) -> str:
    return text if not text or text.endswith("\n") else f"{text}\n"


def nested(path: tuple[str, ...], value: Any) -> Any:
    return {path[0]: nested(path[1:], value)} if path else value


def _flow(path: tuple[str, ...], value: Any) -> str:
    return json.dumps(nested(path, value), ensure_ascii=False)


def _block(path: tuple[str, ...], value: Any, indent: int) -> str:
    dumped = yaml.safe_dump(nested(path, value), sort_keys=False, allow_unicode=True, width=10_000)
    return textwrap.indent(dumped, " " * indent)
