"""Turns an answer's text into the output that a task's schema asks for."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio.to_thread
from pydantic import BaseModel
from pydantic_core import from_json, to_json

from retinue.errors import UsageError
from retinue.tasks import check_json

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError

_PARSERS_KEPT = 100
_QUOTED_CHARS = 400

Parser = Callable[[str], Any]
"""Raises ValueError if the answer does not fit."""


class Parsers:
    """Tasks with the same schema share its parser."""

    def __init__(self) -> None:
        self._known: dict[bytes, Parser] = {}

    async def get(self, schema: dict[str, Any] | type[BaseModel]) -> Parser:
        if not isinstance(schema, dict):
            return partial(_instance_of, schema)
        if (parser := self._known.get(key := to_json(schema))) is None:
            parser = await anyio.to_thread.run_sync(_parser_for, schema)
            if len(self._known) < _PARSERS_KEPT:  # each task of a long stream may have its own
                self._known[key] = parser
        return parser


def _parser_for(schema: dict[str, Any]) -> Parser:
    """It loads a library, so it runs in a thread. Unlike `re`, that library's patterns can't backtrack without end."""
    from jsonschema_rs import ValidationError, validator_for

    try:
        # Otherwise it would fetch whatever URL or file a $ref names.
        validator = validator_for(schema, offline=True, validate_formats=False)
    except ValidationError as error:
        advice = "; define what a $ref names under $defs" if error.kind.name == "$ref" else ""
        raise UsageError(f"output_schema is not a valid JSON Schema: {_fault(error)}{advice}") from None

    def parse(text: str) -> Any:
        try:
            validator.validate(value := _value_of(text))
        except ValidationError as error:
            raise ValueError(_fault(error)) from None
        return value

    return parse


def _fault(error: "ValidationError") -> str:
    """Where none of several alternatives fits, it says what is wrong with each."""
    if alternatives := getattr(error.kind, "context", None):
        return "; or ".join(_fault(faults[0]) for faults in alternatives if faults) or error.message
    # A message starts with the value, however long, and ends with the rule.
    return f"{'.'.join(map(str, ['$', *error.instance_path]))}: {error.message[-_QUOTED_CHARS:]}"


def _instance_of(model: type[BaseModel], text: str) -> BaseModel:
    _value_of(text)
    try:
        return model.model_validate_json(text)
    except ValueError:
        raise
    except Exception as error:
        raise UsageError(f"a validator of {model.__name__} raised {error!r}; have it raise ValueError") from None


def _value_of(text: str) -> Any:
    value = from_json(text, allow_inf_nan=False)
    check_json(value)
    return value
