"""Makes a copy of a tool's schema that every provider accepts. One bad schema would fail every request."""

import re
from typing import Any
from urllib.parse import unquote

Json = dict[str, Any]

MAX_DEPTH = 40
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_SLIPS = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "list": "array", "dict": "object"}
_CHOICES = ("anyOf", "oneOf", "allOf")
_ONE_SCHEMA = ("items", "additionalProperties", "not", "contains", "propertyNames", "if", "then", "else")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs")
# Tag characters and direction overrides can hide instructions from the person who reviews a description.
_INVISIBLE = re.compile("[\U000e0000-\U000e007f\u200b\u202a-\u202e\u2066-\u2069\ufeff]")


class UnfixableError(ValueError):
    """No provider could be given this schema."""


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def normalise(schema: object) -> Json:
    if schema is None:
        schema = {}
    if not isinstance(schema, dict):
        raise UnfixableError("its inputSchema is not an object")
    root = _flatten(_node(schema, schema, 0))
    kinds = root.get("type", "object")
    if "object" not in ([kinds] if isinstance(kinds, str) else kinds):
        raise UnfixableError("its inputSchema describes something other than an object")
    for key in ("not", "enum", "const", "if", "then", "else"):
        root.pop(key, None)
    return _prune({**root, "type": "object", "properties": root.get("properties", {})})


def _node(given: object, root: Json, depth: int, *, branch: bool = False) -> Json:
    if depth > MAX_DEPTH:
        raise UnfixableError(f"its inputSchema is nested more than {MAX_DEPTH} levels deep")
    if isinstance(given, str):
        given = {"type": given}
    if not isinstance(given, dict):
        return {}
    node = {key: value for key, value in given.items() if key not in ("$schema", "$id", "definitions", "required")}
    if depth == 0 and isinstance(given.get("definitions"), dict):
        node["$defs"] = given["definitions"] | _mapping(given.get("$defs"))
    _fix_words(node, root)
    for key in _NAMED_SCHEMAS:
        if key in node:
            node[key] = {name: _node(child, root, depth + 1) for name, child in _mapping(node[key]).items()}
    if isinstance(node.get("items"), list):  # the old way to describe a tuple
        node["items"] = {"anyOf": node["items"]}
    for key in _ONE_SCHEMA:
        if key in node and not (key == "additionalProperties" and isinstance(node[key], bool)):
            node[key] = _node(node[key], root, depth + 1, branch=key in ("not", "if", "then", "else"))
    for key in (*_CHOICES, "prefixItems"):
        children = node.pop(key, None)
        if isinstance(children, list) and children:
            node[key] = [_node(child, root, depth + 1, branch=True) for child in children]
    if required := _required(given):
        node["required"] = required
    _fit_type(node)
    # A branch may require what its parent defines.
    return node if branch or depth == 0 else _prune(node)


def _fix_words(node: Json, root: Json) -> None:
    given = node.pop("type", None)
    words = (
        _SLIPS.get(str(word).lower(), str(word).lower()) for word in (given if isinstance(given, list) else [given])
    )
    if kinds := list(dict.fromkeys(word for word in words if word in _TYPES)):
        node["type"] = kinds if len(kinds) > 1 else kinds[0]
    for key in ("description", "title"):
        if isinstance(text := node.pop(key, None), str):
            node[key] = visible(text)
    if not (isinstance(node.get("enum"), list) and node["enum"]):
        node.pop("enum", None)
    for key in ("exclusiveMinimum", "exclusiveMaximum"):
        if isinstance(node.get(key), bool):
            del node[key]
    if isinstance(reference := node.pop("$ref", None), str) and _target(reference, root) is not None:
        node["$ref"] = reference.replace("#/definitions/", "#/$defs/", 1)


def _required(given: Json) -> list[str]:
    listed = given.get("required")
    names = [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []
    names += [
        name for name, child in _mapping(given.get("properties")).items() if _mapping(child).get("required") is True
    ]
    return list(dict.fromkeys(names))


def _fit_type(node: Json) -> None:
    kinds = [node["type"]] if isinstance(node.get("type"), str) else node.get("type", [])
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

    def parts(node: Json, seen: frozenset[str]) -> tuple[Json, list[str]]:
        properties, required = dict(node.get("properties", {})), list(node.get("required", []))
        groups = [(key == "allOf", node[key]) for key in _CHOICES if key in node]
        if (reference := node.get("$ref")) and reference not in seen:
            groups.append((True, [_mapping(_target(reference, root))]))
            seen |= {reference}
        for all_apply, branches in groups:
            found = [parts(branch, seen) for branch in branches]
            for name, schema in ((name, schema) for offered, _ in found for name, schema in offered.items()):
                if properties.setdefault(name, schema) != schema and not all_apply:
                    properties[name] = {"anyOf": [properties[name], schema]}
            required += [n for _, names in found for n in names if all_apply or all(n in other for _, other in found)]
        budget[0] -= 1
        if budget[0] < 0:
            raise UnfixableError("its inputSchema has too many alternatives at the top")
        return properties, required

    if not root.keys() & {"$ref", *_CHOICES}:
        return root
    budget = [200]
    properties, required = parts(root, frozenset())
    rest = {key: value for key, value in root.items() if key not in ("$ref", *_CHOICES)}
    return rest | {"properties": properties, "required": list(dict.fromkeys(required))}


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
