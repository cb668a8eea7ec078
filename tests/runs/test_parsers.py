import json
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel

from retinue import Task, UsageError
from retinue.runs.parsers import Parsers

WORDS = "^([a-z]+ ?)+$"
NEAR_MISS = "a" * 60 + "!"


class Sum(BaseModel):
    total: float


class Coded(BaseModel):
    code: Annotated[int, AfterValidator(lambda code: {}[code])]


@pytest.mark.parametrize("pattern", [WORDS, "^(?!x)[a-z ]+$"])
async def test_a_pattern_tells_what_fits_from_what_does_not(pattern):
    parse = await Parsers().get({"items": {"pattern": pattern}})
    assert parse('["some words", 7]') == ["some words", 7]
    with pytest.raises(ValueError, match="does not match"):
        parse(f'["{NEAR_MISS}"]')


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": f"{WORDS}(?<!x)"}, NEAR_MISS),
        ({"patternProperties": {f"{WORDS}(?<!x)": {"type": "string"}}}, {NEAR_MISS: 1}),
    ],
)
async def test_a_check_that_would_backtrack_for_hours_is_a_miss(schema, value):
    with pytest.raises(ValueError, match="limit for backtracking"):
        (await Parsers().get(schema))(json.dumps(value))


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"$ref": "#/nowhere"}, "'/nowhere' does not exist"),
        ({"$ref": Path(__file__).as_uri()}, "Retrieval is disabled"),
        ({"$schema": 7}, "not a valid"),
        ({"required": [], "$ref": "#/required"}, "not a valid"),
        (Coded, "Coded raised KeyError"),
    ],
)
async def test_a_fault_in_the_schema_is_not_blamed_on_the_answer(schema, message):
    with pytest.raises(UsageError, match=message):
        (await Parsers().get(schema))('{"code": 1}')


async def test_a_miss_names_its_place_and_each_alternative():
    parse = await Parsers().get({"properties": {"a": {"anyOf": [{"required": ["z"]}, {"type": "null"}]}}})
    with pytest.raises(ValueError, match=r'^..a: "z" is a required property; or ..a: {} is not of type "null"$'):
        parse('{"a": {}}')


async def test_letters_of_any_script_and_decimal_steps_are_read_as_the_standard_has_them():
    parse = await Parsers().get({"items": {"pattern": r"^\p{L}+$", "multipleOf": 0.01}})
    assert parse('["Grüße", 19.99]') == ["Grüße", 19.99]


@pytest.mark.parametrize("schema", [{}, Sum])
@pytest.mark.parametrize("number", ["1e999", "-1e999", "NaN"])
async def test_a_number_that_the_journal_would_lose_is_a_miss(schema, number):
    parse = await Parsers().get(schema)
    assert dict(parse('{"total": 1e300}')) == {"total": 1e300}
    with pytest.raises(ValueError, match=r"not finite|expected value"):
        parse(f'{{"total": {number}}}')


async def test_a_schema_or_an_answer_too_deep_for_the_journal_is_refused():
    deep = '{"items":' * 100 + "{}" + "}" * 100
    with pytest.raises(ValueError, match="nested more than 64"):
        Task(goal="go", output_schema=json.loads(deep))
    with pytest.raises(ValueError, match="nested more than 64"):
        (await Parsers().get({}))(deep)
