"""Checks a value against a JSON Schema. As a program, it makes one check within a limit of processor time."""

import re
import signal
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from pydantic_core import SchemaError as UnsupportedPatternError
from pydantic_core import SchemaValidator, core_schema, from_json
from referencing import Registry
from referencing.exceptions import Unresolvable

from retinue.errors import UsageError


class Validator:
    def __init__(self, schema: dict[str, Any]) -> None:
        kind = validators.validator_for({"$schema": str(schema.get("$schema"))}, Draft202012Validator)
        try:
            kind.check_schema(schema)
        except SchemaError as error:
            fault = f"{error.message} (at {error.json_path})"
            raise UsageError(f"output_schema is not a valid JSON Schema: {fault}") from None
        # Wherever the library meets a `$schema`, it goes back to its own `pattern`.
        rules = {key: value for key, value in schema.items() if key != "$schema"}
        careful = validators.extend(kind, {"pattern": _pattern})  # type: ignore[no-untyped-call]
        # An empty registry: the default one fetches whatever URL a $ref names.
        self._validator = careful(rules, registry=Registry())
        self.may_backtrack = _may_backtrack(rules)
        """A check may reach `re`, which can take hours over one string, and which nothing interrupts."""

    def fault_in(self, value: Any) -> str:
        try:
            fault = best_match(self._validator.iter_errors(value))
        except (Unresolvable, RecursionError, AttributeError):
            raise UsageError("output_schema has a $ref that leads to no schema; define it under $defs") from None
        return f"{fault.json_path}: {fault.message}" if fault else ""


def _may_backtrack(node: Any) -> bool:
    if not isinstance(node, dict):
        return isinstance(node, list) and any(map(_may_backtrack, node))
    if isinstance(pattern := node.get("pattern"), str) and _in_linear_time(pattern) is None:
        return True
    return "patternProperties" in node or "$schema" in node or any(map(_may_backtrack, node.values()))


def _pattern(_validator: object, pattern: str, value: object, _schema: object) -> Iterator[ValidationError]:
    if isinstance(value, str) and not (_in_linear_time(pattern) or re.compile(pattern).search)(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


@lru_cache(256)
def _in_linear_time(pattern: str) -> Callable[[str], object] | None:
    """There is no such matcher for look-around or back-references."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except UnsupportedPatternError:
        return None


def _main() -> None:
    schema, value, seconds = from_json(sys.stdin.buffer.read())
    validator = Validator(schema)
    signal.setitimer(signal.ITIMER_PROF, seconds)  # its signal ends the process
    try:
        sys.stdout.buffer.write(validator.fault_in(value).encode())
    except UsageError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _main()
