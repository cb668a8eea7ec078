"""Runs uvicorn as one of the service's tasks, which a cancellation stops at once."""

import socket
from collections.abc import Generator
from contextlib import contextmanager

import anyio
import uvicorn

from retinue import UsageError
from retinue.frontends.service.gate import Gate

_CLOSING_SECONDS = 2


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None]:
        yield  # the command has them


def bind(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"can't listen on {host}:{port}: {cause}; choose another --host or --port") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def answer_requests(gate: Gate, listener: socket.socket) -> None:
    config = uvicorn.Config(
        gate, lifespan="off", ws="none", log_config=None, access_log=False, server_header=False, proxy_headers=False
    )
    server = _Server(config)
    try:
        await server.serve([listener])
    finally:
        # Event streams never end by themselves. Their clients pick them up again from the next service.
        for accepting in server.servers if server.started else ():
            accepting.close()
        for connection in list(server.server_state.connections):
            connection.transport.abort()
        with anyio.move_on_after(_CLOSING_SECONDS, shield=True):
            while server.server_state.connections or server.server_state.tasks:
                await anyio.sleep(0.01)
                gate.cancel_requests()
