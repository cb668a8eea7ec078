"""The commands that speak a protocol on standard input and output."""

import os
import sys
from argparse import Namespace
from pathlib import Path

import anyio
import anyio.to_thread

from retinue import Orchestrator
from retinue.cli import exits
from retinue.cli.loop import orchestrator_for, run_arguments
from retinue.cli.text import complain

_MAX_LINE_CHARS = 64_000_000


class _Wire(anyio.AsyncFile[str]):
    """A peer that neither writes nor reads must not keep a signal from ending the command."""

    async def readline(self) -> str:
        return await anyio.to_thread.run_sync(self._bounded_line, abandon_on_cancel=True)

    def _bounded_line(self) -> str:
        if len(line := self.wrapped.readline(_MAX_LINE_CHARS)) < _MAX_LINE_CHARS:
            return line
        complain(f"a message was over the limit of {_MAX_LINE_CHARS:,} characters, and was refused")
        while line and not line.endswith("\n"):
            line = self.wrapped.readline(2**20)
        return "too long\n"  # which the protocol answers as it does any line that is not JSON

    async def write(self, text: str) -> int:
        return await anyio.to_thread.run_sync(self.wrapped.write, text, abandon_on_cancel=True)


def _take_stdio() -> tuple[_Wire, _Wire]:
    """Keep the two pipes for the protocol. From here on, a stray print goes to stderr and a stray read gets nothing."""
    # They are never closed: that would wait for a thread that is still reading.
    incoming = os.fdopen(os.dup(0), encoding="utf-8", errors="replace", closefd=False)
    outgoing = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    return _Wire(incoming), _Wire(outgoing)


async def acp(arguments: Namespace) -> int:
    wires = _take_stdio()
    from retinue.frontends.acp import serve

    def orchestrator_in(folder: Path) -> Orchestrator:
        return orchestrator_for(Namespace(**vars(arguments) | {"workspace": folder, "launcher": None}))

    async with orchestrator_for(arguments) as orchestrator:
        await serve(orchestrator, orchestrator_in, run_arguments(arguments), *wires)
    return exits.COMPLETED


async def mcp_serve(arguments: Namespace) -> int:
    from mcp.server.stdio import stdio_server

    from retinue.frontends.mcp import build_server

    if nested := "RETINUE_OWNER" in os.environ:
        complain("another Retinue started this one, so it offers no tools: they could recurse without end")
    async with orchestrator_for(arguments) as orchestrator, stdio_server(*_take_stdio()) as streams:
        server = build_server(orchestrator, run_arguments(arguments), nested=nested)
        await server.run(streams[0], streams[1], server.create_initialization_options())
    return exits.COMPLETED
