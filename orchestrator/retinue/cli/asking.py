"""Puts an agent's questions to the person at the terminal, one at a time."""

import json
import os
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anyio

from retinue import Answer, Ask, Question
from retinue.cli.text import inert, one_line, write


def is_attended() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def terminal_asker() -> Ask | None:
    turn = anyio.Lock()

    async def ask(question: Question) -> Answer:
        async with turn:
            return await put(question)

    return ask if is_attended() else None


async def put(question: Question, scope: str = "run") -> Answer:
    """`scope` is the word for how long "always" lasts."""
    # What was typed before the question was shown is no answer to it.
    _drop_input()
    _say(f"\nTask {question.task_id} ({one_line(question.goal, 60)}) asks:\n")
    for name, value in (question.arguments or {}).items():
        _quote(f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}")
    # After the arguments, so that however long they are, the tool's name stands next to the answer.
    (_quote if question.kind != "approval" else _state)(question.text)
    try:
        with echo(True):
            return await _answer(question, scope)
    except anyio.get_cancelled_exc_class():
        _drop_input()
        _say("\nThe question was withdrawn.\n")
        raise


async def _answer(question: Question, scope: str) -> Answer:
    match question.kind:
        case "approval":
            said = await _line(f"[y]es, [n]o or a reason, [a]lways in this {scope}? ")
            is_always = said.lower() in ("a", "always")
            if is_always or said.lower() in ("y", "yes"):
                return Answer(accepted=True, remember=is_always)
            return Answer(accepted=False, text="" if said.lower() in ("n", "no") else said)
        case "clarify":
            numbered = {str(number): choice for number, choice in enumerate(question.choices, 1)}
            for number, choice in numbered.items():
                _quote(f"{number}. {choice}")
            text = await _line("> ")
            return Answer(accepted=bool(text), text=numbered.get(text, text))
        case "link":
            _quote(question.url or "")
            return Answer(accepted=await _agrees("Have you opened it and finished there?"))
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
        _quote(f"{field.get('title', name)}: {field.get('description', '')} ({hint}){default}")
        text = await _line("> ")
        if not text and (default or not required):
            break
        try:
            return _typed(text, field.get("type"), choices)
        except (ValueError, KeyError):
            _state(f"That is not {hint}.")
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
    try:
        await anyio.wait_readable(sys.stdin.fileno())
    finally:
        keep_blocking()
    return os.read(sys.stdin.fileno(), 2**16).decode(errors="replace").strip()


def _drop_input() -> None:
    with suppress(termios.error):  # the terminal has hung up
        termios.tcflush(sys.stdin, termios.TCIFLUSH)


@contextmanager
def echo(is_on: bool) -> Iterator[None]:
    before, changed = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    changed[tty.LFLAG] = before[tty.LFLAG] | termios.ECHO if is_on else before[tty.LFLAG] & ~termios.ECHO
    termios.tcsetattr(sys.stdin, termios.TCSANOW, changed)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def keep_blocking() -> None:
    """The event loop makes what it watches non-blocking, and the terminal is shared with the shell."""
    os.set_blocking(sys.stdin.fileno(), True)


def _quote(text: str) -> None:
    """The bar marks what a model or a server wrote, so that none of it can pass for a line of ours."""
    _say("".join(f"  │ {line}\n" for line in inert(text).split("\n")))


def _state(text: str) -> None:
    _say(one_line(text, 500) + "\n")


def _say(text: str) -> None:
    write(sys.stderr, inert(text))
