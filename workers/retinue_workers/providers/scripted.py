"""A provider that plays a script. No language model is involved."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from string import Template
from typing import Any

import anyio
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from retinue_protocol.conversation import Call, Entry, Reply, Usage
from retinue_protocol.script import Role
from retinue_workers.providers.failures import ModelError
from retinue_workers.providers.wire import Request, new_call_id


async def play(request: Request, show: Callable[[str], None]) -> tuple[Reply, Usage]:
    role, goal, since = _cast(request)
    played = sum(entry.role == "assistant" for entry in since)
    if played >= len(role.turns):
        raise ModelError("rejected", f"the script has no turn {played + 1} for the prompt {goal[:80]!r}")
    turn = role.turns[played]
    await anyio.sleep(turn.wait)
    results = [entry.text for entry in since if entry.role == "tool"]
    values = {"goal": goal, "results": "\n".join(results), "summaries": "\n\n".join(_summaries(results))}
    calls = tuple(
        Call(id=new_call_id(), name=call.tool, arguments=to_json(_fill(call.arguments, values)).decode())
        for call in turn.call
    )
    text = _fill(turn.say, values)
    show(text)
    return Reply(text=text, calls=calls), Usage(requests=1)


def _cast(request: Request) -> tuple[Role, str, Sequence[Entry]]:
    """The first role that fits the latest prompt that has one, that prompt, and what followed it."""
    for index, entry in reversed(list(enumerate(request.history))):
        if entry.role == "user":
            for role in _roles(request.endpoint.script):
                if role.match.search(entry.text):
                    return role, entry.text, request.history[index + 1 :]
    raise ModelError("rejected", f"no role in the script matches the prompt {request.history[0].text[:80]!r}")


@lru_cache(maxsize=8)
def _roles(script: str) -> list[Role]:
    return TypeAdapter(list[Role]).validate_json(script)


def _summaries(results: list[str]) -> list[str]:
    found = []
    for text in results:
        with suppress(ValueError, LookupError, TypeError):
            found += [child["summary"] or child.get("error", "") for child in from_json(text)["results"]]
    return found


def _fill(value: Any, values: dict[str, str]) -> Any:
    match value:
        case str():
            return Template(value).safe_substitute(values)
        case list():
            return [_fill(item, values) for item in value]
        case dict():
            return {key: _fill(item, values) for key, item in value.items()}
    return value
