"""Makes a copy of a tool's schema that every provider accepts. One bad schema would fail every request."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any
from urllib.parse import unquote

from retinue.servers.keywords import Json, is_pattern, plain_keywords

MAX_DEPTH = 40
_MAX_ALTERNATIVES = 200
_CHOICES = ("anyOf", "oneOf", "allOf")
_SCHEMA_LISTS = (*_CHOICES, "prefixItems")
_CONDITIONS = ("not", "if", "then", "else")
_ONE_SCHEMA = ("items", "additionalProperties", "contains", "propertyNames", *_CONDITIONS)
_MAX_NAME = 64
_UNSAFE_IN_NAME = re.compile(r"[^A-Za-z0-9_.-]")


class UnfixableError(ValueError):
    """No provider could be given this schema."""


def normalise(schema: object) -> Json:
    if schema is None:
        schema = {}
    if not isinstance(schema, dict):
        raise UnfixableError("its inputSchema is not an object")
    root = _flatten(_Copy(schema).whole())
    if "object" not in _kinds(root, "object"):
        raise UnfixableError("its inputSchema describes something other than an object")
    for key in (*_CONDITIONS, "enum", "const"):
        root.pop(key, None)
    return _prune({**root, "type": "object", "properties": root.get("properties", {})})


def with_safe_names(schema: Json) -> tuple[Json, dict[str, str]]:
    """Anthropic refuses a parameter called `$filter` or `ids[]`. Also returns the original of each new name."""
    properties, new_names = schema.get("properties", {}), {}
    taken = set(properties)
    for name in properties:
        if (base := _UNSAFE_IN_NAME.sub("_", name)[:_MAX_NAME] or "_") != name:
            candidates = (f"{base[: _MAX_NAME - 8]}_{number}" if number else base for number in count())
            new_names[name] = next(candidate for candidate in candidates if candidate not in taken)
            taken.add(new_names[name])
    if not new_names:
        return schema, {}
    changed = {
        "properties": {new_names.get(name, name): child for name, child in properties.items()},
        "required": [new_names.get(name, name) for name in schema.get("required", [])],
    }
    return schema | changed, {new: name for name, new in new_names.items()}


class _Copy:
    """Whatever is referred to ends up under `$defs`, so no other repair can leave a reference dangling."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()
        self._pending: list[tuple[str, object]] = []

    def whole(self) -> Json:
        copy, definitions = self._node(self._root, 0, branch=True), {}
        while self._pending:
            name, target = self._pending.pop()
            definitions[name] = self._node(target, 1)
        return copy | {"$defs": definitions} if definitions else copy

    def _node(self, given: object, depth: int, *, branch: bool = False) -> Json:
        if depth > MAX_DEPTH:
            raise UnfixableError(f"its inputSchema is nested more than {MAX_DEPTH} levels deep")
        given = {"type": given} if isinstance(given, str) else _mapping(given)
        node = plain_keywords(given)
        if isinstance(given.get("$ref"), str) and (reference := self._refer(given["$ref"])):
            node["$ref"] = reference
        node |= dict(self._children(given, depth + 1))
        if required := _required(given):
            node["required"] = required
        _fit_type(node)
        # A branch may require what its parent defines.
        return node if branch else _prune(node)

    def _children(self, given: Json, depth: int) -> Iterator[tuple[str, object]]:
        for key, value in given.items():
            if key == "properties":
                yield key, {name: self._node(child, depth) for name, child in _mapping(value).items()}
            elif key == "patternProperties":
                yield key, {name: self._node(c, depth) for name, c in _mapping(value).items() if is_pattern(name)}
            elif key == "additionalProperties" and isinstance(value, bool):
                yield key, value
            elif key == "items" and isinstance(value, list):  # the old way to describe a tuple
                yield key, self._node({"anyOf": value}, depth)
            elif key in _ONE_SCHEMA:
                yield key, self._node(value, depth, branch=key in _CONDITIONS)
            elif key in _SCHEMA_LISTS and isinstance(value, list) and value:
                yield key, [self._node(child, depth, branch=True) for child in value]

    def _refer(self, reference: str) -> str | None:
        if reference not in self._names:
            if (target := _target(reference, self._root)) is None:
                return None
            name = _UNSAFE_IN_NAME.sub("_", reference.rpartition("/")[2]) or "_"
            while name in self._taken:
                name = f"{name}_{len(self._taken)}"
            self._names[reference] = name
            self._taken.add(name)
            self._pending.append((name, target))
        return f"#/$defs/{self._names[reference]}"


def _required(given: Json) -> list[str]:
    listed = given.get("required")
    names = [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []
    children = _mapping(given.get("properties"))
    names += [name for name, child in children.items() if _mapping(child).get("required") is True]
    return list(dict.fromkeys(names))


def _kinds(node: Json, *usual: str) -> list[str]:
    kinds = node.get("type", usual)
    return [kinds] if isinstance(kinds, str) else list(kinds)


def _fit_type(node: Json) -> None:
    kinds = _kinds(node)
    if "object" in kinds:
        node.setdefault("properties", {})
    elif kinds:
        node.pop("properties", None)
        node.pop("required", None)
    if "array" in kinds:
        node.setdefault("items", {})


def _prune(node: Json) -> Json:
    if "required" in node and not node.keys() & {"$ref", *_CHOICES}:
        node["required"] = [name for name in node["required"] if name in node.get("properties", {})]
    return node


def _flatten(root: Json) -> Json:
    """Providers want plain properties at the top. The server still checks the arguments against the original."""
    visits = count()

    def parts(node: Json, seen: frozenset[str]) -> tuple[Json, list[str]]:
        if next(visits) > _MAX_ALTERNATIVES:
            raise UnfixableError("its inputSchema has too many alternatives at the top")
        properties, required = dict(node.get("properties", {})), list(node.get("required", []))
        groups = [(key == "allOf", node[key]) for key in _CHOICES if key in node]
        if (reference := node.get("$ref")) and reference not in seen:
            groups.append((True, [_target(reference, root)]))
            seen |= {reference}
        for all_apply, branches in groups:
            found = [parts(branch, seen) for branch in branches]
            for name, schema in ((name, schema) for offered, _ in found for name, schema in offered.items()):
                if properties.setdefault(name, schema) != schema and not all_apply:
                    properties[name] = _either(properties[name], schema)
            required += [n for _, names in found for n in names if all_apply or all(n in other for _, other in found)]
        return properties, required

    if not root.keys() & {"$ref", *_CHOICES}:
        return root
    properties, required = parts(root, frozenset())
    rest = {key: value for key, value in root.items() if key not in ("$ref", *_CHOICES)}
    return rest | {"properties": properties, "required": list(dict.fromkeys(required))}


def _either(first: Json, second: Json) -> Json:
    known = first["anyOf"] if first.keys() == {"anyOf"} else [first]
    return {"anyOf": known if second in known else [*known, second]}


def _target(reference: str, root: Json) -> Any:
    if reference != "#" and not reference.startswith("#/"):
        return None
    found: Any = root
    for step in reference.split("/")[1:]:
        step = unquote(step).replace("~1", "/").replace("~0", "~")
        found = {str(index): item for index, item in enumerate(found)} if isinstance(found, list) else _mapping(found)
        found = found.get(step)
    return found


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}
