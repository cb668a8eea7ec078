"""The chat's input line, with editing and history."""

import sys
from collections.abc import Iterable
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output

from retinue.cli.asking import keep_blocking


class _AbandonedError(Exception):
    """Ctrl-C. A KeyboardInterrupt would take the event loop down with it."""


class Keyboard:
    def __init__(self, history: Path, commands: Iterable[str]) -> None:
        history.touch(0o600)
        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.newline(copy_margin=False))
        self._session = PromptSession[str](
            [("bold", "> ")],
            prompt_continuation="  ",
            history=FileHistory(history),
            key_bindings=keys,
            completer=WordCompleter(list(commands), sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            output=create_output(sys.stderr),
            interrupt_exception=_AbandonedError,
        )
        self._session.app.before_render += lambda _: keep_blocking()

    async def read(self) -> str | None:
        """None is the end of input. Ctrl-C gives an empty line."""
        try:
            return await self._session.prompt_async(handle_sigint=False, set_exception_handler=False)
        except _AbandonedError:
            return ""
        except EOFError:
            return None
        finally:
            keep_blocking()
