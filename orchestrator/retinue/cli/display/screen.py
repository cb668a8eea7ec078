"""Writes a run's output: lines that stay, and below them a frame that is drawn again and again.

The writing is done in a thread, so a full pipe or a paused terminal holds up no task.
"""

import os
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import groupby
from typing import IO

import anyio
import anyio.to_thread

from retinue.cli.text import inert, write

_GATHER_SECONDS = 0.02
_FRAME_SECONDS = 0.2
_BACKLOG = 1000
_PARTING_SECONDS = 1
_UP, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[A", "\x1b[K", "\x1b[J"

Frame = Callable[[int, int], list[str]]
"""Takes the width and the height that it may fill."""


class Screen:
    def __init__(self) -> None:
        self.frame: Frame | None = None
        self._pending: list[tuple[IO[str], str]] = []
        self._drawn: list[str] = []
        self._is_aside = False
        self._news = anyio.Event()
        self._turn = anyio.Lock(fast_acquire=True)
        self._writing = threading.Lock()
        self._terminals = {stream for stream in (sys.stdout, sys.stderr) if stream.isatty()}

    def out(self, text: str) -> None:
        self._add(sys.stdout, inert(text) if sys.stdout in self._terminals else text)

    def say(self, line: str) -> None:
        """For stderr. The line has to be inert already."""
        self._add(sys.stderr, line + "\n")

    def _add(self, stream: IO[str], text: str) -> None:
        self._pending.append((stream, text))
        self._news.set()

    async def keep_up(self) -> None:
        """Wait for a slow reader, so that the backlog stays bounded."""
        while len(self._pending) > _BACKLOG:
            await (anyio.sleep(_FRAME_SECONDS) if self._is_aside else self._flush())

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(self._keep_flushing)
                yield
                self.frame = None
                await self._flush()
                group.cancel()
        finally:
            self.frame, self._is_aside = None, False
            with anyio.move_on_after(_PARTING_SECONDS, shield=True):
                await self._flush()

    @asynccontextmanager
    async def aside(self) -> AsyncIterator[None]:
        """Leave the terminal to the caller. What is meant for it meanwhile waits."""
        try:
            await self._flush(then_aside=True)
            yield
        finally:
            self._is_aside = False
            self._news.set()

    async def _keep_flushing(self) -> None:
        while True:
            with anyio.move_on_after(_FRAME_SECONDS):
                await self._news.wait()
            self._news = anyio.Event()
            await self._flush()
            await anyio.sleep(_GATHER_SECONDS)

    async def _flush(self, then_aside: bool = False) -> None:
        async with self._turn:
            held = self._terminals if self._is_aside else ()
            pieces = [piece for piece in self._pending if piece[0] not in held]
            self._pending = [piece for piece in self._pending if piece[0] in held]
            self._is_aside |= then_aside
            if pieces := self._framed(pieces):
                await anyio.to_thread.run_sync(self._write, pieces, abandon_on_cancel=True)

    def _framed(self, pieces: list[tuple[IO[str], str]]) -> list[tuple[IO[str], str]]:
        if not (self.frame or self._drawn):
            return pieces
        if not _is_in_foreground():  # the shell has written below the frame by now
            self._drawn = []
            return pieces
        old, self._drawn = self._drawn, self.frame(*_room()) if self.frame and not self._is_aside else []
        if old and (not self._drawn or any(stream in self._terminals for stream, _ in pieces)):
            # Line by line: a clear from the top corner would make tmux copy the frame to its scrollback.
            pieces, old = [(sys.stderr, "\r" + _CLEAR_LINE + (_UP + _CLEAR_LINE) * len(old)), *pieces], []
        if old != self._drawn:
            # Writing over the old lines, instead of clearing them first, does not flicker.
            lines = "".join(f"{line}{_CLEAR_LINE}\n" for line in self._drawn)
            pieces.append((sys.stderr, "\r" + _UP * len(old) + lines + _CLEAR_BELOW))
        return pieces

    def _write(self, pieces: list[tuple[IO[str], str]]) -> None:
        with self._writing:
            for stream, texts in groupby(pieces, lambda piece: piece[0]):
                write(stream, "".join(text for _, text in texts))


def _room() -> tuple[int, int]:
    """A line that wraps, or a frame that scrolls, could not be taken back."""
    width, height = os.get_terminal_size(sys.stderr.fileno())
    return (width or 80) - 1, max((height or 24) - 2, 1)


def _is_in_foreground() -> bool:
    try:
        return os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp()
    except OSError:  # not our controlling terminal, or one that has hung up
        return sys.stderr.isatty()
