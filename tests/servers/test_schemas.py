import copy
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from retinue.servers.schemas import UnfixableError, normalise, with_safe_names

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
REFERENCES = ["#", "#/$defs/a", "#/definitions/a", "#/anyOf/0", "#/properties/a", "#/items/0", "#/a", "other.json"]
WORDS = "type properties items required anyOf oneOf allOf not $ref $defs definitions enum pattern minimum maxLength"
KEYS = st.sampled_from([*WORDS.split(), "additionalProperties", "patternProperties", "default", "a", "b[]"])
LEAVES = st.sampled_from([None, True, -1, 2, float("inf"), "object", "array", "int", "a", r"\p{L}", *REFERENCES])
JUNK = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4))


def of(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"type": "object"}, of()),
        (of(a={"type": "array"}), of(a={"type": "array", "items": {}})),
        (of(a={"type": "string", "properties": {"b": TEXT}}), of(a=TEXT)),
        (of(a="str", b={"type": "Float", "required": True}), of(a=TEXT, b=NUMBER) | {"required": ["b"]}),
        (of(a=TEXT) | {"required": ["a", "gone"]}, of(a=TEXT) | {"required": ["a"]}),
        (of(a=TEXT | {"pattern": r"^\p{L}+$", "maxLength": None, "enum": []}), of(a=TEXT)),
        (of(type=TEXT, required=TEXT, definitions=TEXT), of(type=TEXT, required=TEXT, definitions=TEXT)),
        (
            {"anyOf": [of(a=TEXT, b=TEXT) | {"required": ["a", "b"]}, of(a=NUMBER) | {"required": ["a"]}]},
            of(a={"anyOf": [TEXT, NUMBER]}, b=TEXT) | {"required": ["a"]},
        ),
        (
            of(a={"$ref": "#/definitions/A"}, b={"$ref": "#/gone"}) | {"definitions": {"A": TEXT, "Unused": TEXT}},
            of(a={"$ref": "#/$defs/A"}, b={}) | {"$defs": {"A": TEXT}},
        ),
    ],
)
def test_common_faults_are_mended(given, expected):
    assert normalise(given) == expected


def test_a_recursive_schema_keeps_its_meaning():
    tree = of(name=TEXT | {"minLength": 2}, children={"type": "array", "items": {"$ref": "#"}})
    validator = Draft202012Validator(normalise(tree))
    assert validator.is_valid({"children": [{"children": [{"name": "ab"}]}]})
    assert not validator.is_valid({"children": [{"children": [{"name": "a"}]}]})


def test_a_schema_that_would_take_for_ever_is_refused():
    deep = TEXT
    for _ in range(50):
        deep = of(a=deep)
    doubling = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(60)}
    for schema in (deep, {"$ref": "#/$defs/0", "$defs": doubling}):
        with pytest.raises(UnfixableError):
            normalise(schema)


def nodes(schema):
    yield schema
    named = [child for key in ("properties", "patternProperties", "$defs") for child in schema.get(key, {}).values()]
    listed = [child for key in ("anyOf", "oneOf", "allOf") for child in schema.get(key, [])]
    for child in [*named, *listed, *(schema.get(key) for key in ("items", "not", "additionalProperties"))]:
        if isinstance(child, dict):
            yield from nodes(child)


@settings(max_examples=200)
@given(st.dictionaries(KEYS, JUNK, max_size=6))
def test_anything_becomes_a_schema_that_providers_accept_or_is_refused(schema):
    original = copy.deepcopy(schema)
    try:
        mended, _ = with_safe_names(normalise(schema))
    except UnfixableError:
        return
    assert schema == original
    Draft202012Validator.check_schema(json.loads(json.dumps(mended, allow_nan=False)))
    assert mended["type"] == "object"
    assert not mended.keys() & {"anyOf", "oneOf", "allOf", "not", "enum", "$ref"}
    assert all(re.fullmatch(r"[\w.-]{1,64}", name) for name in mended["properties"])
    for node in nodes(mended):
        assert "items" in node or node.get("type") != "array"
        assert "$ref" not in node or node["$ref"].removeprefix("#/$defs/") in mended["$defs"]
