import json
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel

from retinue import Task, UsageError
from retinue.runs import parsers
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
    assert await parse('["some words", 7]') == ["some words", 7]
    with pytest.raises(ValueError, match="does not match"):
        await parse(f'["{NEAR_MISS}"]')


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": f"(?!x){WORDS}"}, NEAR_MISS),
        ({"patternProperties": {WORDS: {}}}, {NEAR_MISS: 1}),
        ({"allOf": [{"$schema": "http://json-schema.org/draft-07/schema#", "pattern": WORDS}]}, NEAR_MISS),
    ],
)
async def test_a_check_that_would_backtrack_for_hours_is_a_miss(monkeypatch, schema, value):
    monkeypatch.setattr(parsers, "_PROCESSOR_SECONDS", 0.05)
    with pytest.raises(ValueError, match="found no match"):
        await (await Parsers().get(schema))(json.dumps(value))


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"$ref": "#/nowhere", "patternProperties": {}}, "^output_schema has a .ref"),
        ({"$schema": 7}, "not a valid"),
        ({"required": [], "$ref": "#/required"}, "leads to no schema"),
        (Coded, "Coded raised KeyError"),
    ],
)
async def test_a_fault_in_the_schema_is_not_blamed_on_the_answer(schema, message):
    with pytest.raises(UsageError, match=message):
        await (await Parsers().get(schema))('{"code": 1}')


@pytest.mark.parametrize("schema", [{}, Sum])
@pytest.mark.parametrize("number", ["1e999", "-1e999", "NaN"])
async def test_a_number_that_the_journal_would_lose_is_a_miss(schema, number):
    parse = await Parsers().get(schema)
    assert dict(await parse('{"total": 1e300}')) == {"total": 1e300}
    with pytest.raises(ValueError, match=r"not finite|expected value"):
        await parse(f'{{"total": {number}}}')


async def test_a_schema_or_an_answer_too_deep_for_the_journal_is_refused():
    deep = '{"items":' * 100 + "{}" + "}" * 100
    with pytest.raises(ValueError, match="nested more than 64"):
        Task(goal="go", output_schema=json.loads(deep))
    with pytest.raises(ValueError, match="nested more than 64"):
        await (await Parsers().get({}))(deep)
