"""Turns an answer's text into the output that a task's schema asks for."""

import signal
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
import anyio.to_thread
from pydantic import BaseModel
from pydantic_core import from_json, to_json

from retinue.errors import UsageError
from retinue.tasks import check_json

if TYPE_CHECKING:
    from retinue.runs.validation import Validator

_PARSERS_KEPT = 100
_PROCESSES = 4
_PROCESSOR_SECONDS = 2

Parser = Callable[[str], Awaitable[Any]]
"""Raises ValueError if the answer does not fit."""


class Parsers:
    """Tasks with the same schema share its parser."""

    def __init__(self) -> None:
        self._known: dict[bytes, Parser] = {}
        self._processes = anyio.Semaphore(_PROCESSES)

    async def get(self, schema: dict[str, Any] | type[BaseModel]) -> Parser:
        if not isinstance(schema, dict):
            return partial(_instance_of, schema)
        if (parser := self._known.get(key := to_json(schema))) is None:
            parser = partial(self._parse, schema, await anyio.to_thread.run_sync(_validator_for, schema))
            if len(self._known) < _PARSERS_KEPT:  # each task of a long stream may have its own
                self._known[key] = parser
        return parser

    async def _parse(self, schema: dict[str, Any], validator: "Validator", text: str) -> Any:
        value = _value_of(text)
        if fault := await self._check_apart(schema, value) if validator.may_backtrack else validator.fault_in(value):
            raise ValueError(fault)
        return value

    async def _check_apart(self, schema: dict[str, Any], value: Any) -> str:
        """In a process, since `re` holds the interpreter's lock: even in a thread it would hold up every run."""
        async with self._processes:
            done = await anyio.run_process(
                [sys.executable, "-P", "-m", "retinue.runs.validation"],
                input=to_json([schema, value, _PROCESSOR_SECONDS]),
                cwd="/",
                check=False,
                start_new_session=True,
            )
        if done.returncode == -signal.SIGPROF:
            return f"its patterns found no match in {_PROCESSOR_SECONDS} s; check each string and key against them"
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise UsageError(cause or f"the process that checks the answer ended with status {done.returncode}")
        return done.stdout.decode()


def _validator_for(schema: dict[str, Any]) -> "Validator":
    """It loads a library, so it runs in a thread."""
    from retinue.runs.validation import Validator

    return Validator(schema)


async def _instance_of(model: type[BaseModel], text: str) -> BaseModel:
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
