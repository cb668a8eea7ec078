"""Puts an agent's questions to the person at the terminal, one at a time."""

import json
import os
import sys
import termios
from typing import Any

import anyio

from retinue import Answer, Ask, Question
from retinue.cli.text import inert, one_line


def terminal_asker() -> Ask | None:
    if sys.stdin is None or not (sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    turn = anyio.Lock()

    async def ask(question: Question) -> Answer:
        async with turn:
            return await put(question)

    return ask


async def put(question: Question) -> Answer:
    # What was typed before the question was shown is no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    _say(f"\nTask {question.task_id} ({one_line(question.goal, 60)}) asks:\n{question.text}\n")
    match question.kind:
        case "approval":
            for name, value in (question.arguments or {}).items():
                _say(f"  {name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}\n")
            choice = (await _line("[y]es, [n]o, [a]lways in this run? ")).lower()
            return Answer(accepted=choice in ("y", "yes", "a", "always"), remember=choice in ("a", "always"))
        case "clarify":
            numbered = {str(number): choice for number, choice in enumerate(question.choices, 1)}
            _say("".join(f"  {number}. {choice}\n" for number, choice in numbered.items()))
            text = await _line("> ")
            return Answer(accepted=bool(text), text=numbered.get(text, text))
        case "link":
            return Answer(accepted=await _agrees(f"  {question.url}\nHave you opened it and finished there?"))
    if not await _agrees("Answer it?"):
        return Answer(accepted=False)
    form = question.form or {}
    required = form.get("required", [])
    values = {name: await _value(name, field, name in required) for name, field in form.get("properties", {}).items()}
    return Answer(accepted=True, values={name: value for name, value in values.items() if value is not None})


async def _value(name: str, field: dict[str, Any], required: bool) -> Any:
    options = field.get("items", field)
    choices = options.get("enum") or [
        option.get("const") for option in options.get("oneOf") or options.get("anyOf") or []
    ]
    hint = "/".join(map(str, choices)) or ("y/n" if field.get("type") == "boolean" else field.get("type", "text"))
    default = f" [{field['default']}]" if "default" in field else ""
    for _ in range(5):
        text = await _line(f"  {field.get('title', name)}: {field.get('description', '')} ({hint}){default}: ")
        if not text and (default or not required):
            break
        try:
            return _typed(text, field.get("type"), choices)
        except (ValueError, KeyError):
            _say(f"  That is not {hint}.\n")
    return None


def _typed(text: str, kind: str | None, choices: list[Any]) -> Any:
    if kind == "array":
        return [_typed(part.strip(), "string", choices) for part in text.split(",")]
    if kind == "boolean":
        return {"y": True, "t": True, "n": False, "f": False}[text[:1].lower()]
    if not text or (choices and text not in choices):
        raise ValueError(text)
    return int(text) if kind == "integer" else float(text) if kind == "number" else text


async def _agrees(text: str) -> bool:
    return (await _line(f"{text} [y/N] ")).lower() in ("y", "yes")


async def _line(prompt: str) -> str:
    _say(prompt)
    await anyio.wait_readable(sys.stdin.fileno())
    return os.read(sys.stdin.fileno(), 2**16).decode(errors="replace").strip()


def _say(text: str) -> None:
    print(inert(text), end="", file=sys.stderr, flush=True)
