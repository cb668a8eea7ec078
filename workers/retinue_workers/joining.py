"""Joins an orchestrator: once if it started us, and again and again if it is on another machine."""

import os
import signal
import socket
import sys
from argparse import Namespace
from pathlib import Path

import anyio
import anyio.to_thread

from retinue_protocol import messages as bus
from retinue_protocol.link import SHORTEST_SECRET, AddressError, dial, proof_of
from retinue_workers.providers import Providers
from retinue_workers.worker import Parting, Worker

_RETRY_SECONDS = 0.5
_FAILED_HANDSHAKES = 5
_REFUSED = 2


async def join(arguments: Namespace) -> int:
    """Returns the exit code."""
    async with Providers() as providers:
        return await (_local(arguments, providers) if arguments.local else _Remote(arguments, providers).serve())


def _greeting(arguments: Namespace, secret: str, identity: bytes, name: str) -> bus.Hello:
    return bus.Hello(
        version=bus.VERSION,
        proof=proof_of(secret, identity),
        name=name,
        capacity=arguments.capacity,
        labels=arguments.label,
        workspaces=None if arguments.local else tuple(map(os.path.realpath, arguments.workspace)),
    )


async def _local(arguments: Namespace, providers: Providers) -> int:
    """Serve until standard input closes, which it also does when the orchestrator dies."""
    secret, identity = sys.stdin.readline().strip(), os.urandom(16).hex().encode()
    with dial(arguments.local, identity) as link:
        worker = Worker(link, providers, ())

        async def until_input_closes() -> None:
            await anyio.wait_readable(sys.stdin.fileno())
            worker.part(Parting("", is_final=True))

        async with anyio.create_task_group() as group:
            group.start_soon(until_input_closes)
            parting = await worker.serve(_greeting(arguments, secret, identity, arguments.name))
            group.cancel()
    return _say(parting.reason, _REFUSED) if parting.reason else 0


class _Remote:
    def __init__(self, arguments: Namespace, providers: Providers) -> None:
        self._arguments = arguments
        self._providers = providers
        self._worker: Worker | None = None
        self._leaving = False
        self._failed_handshakes = 0
        # Out of the environment at once, so that no command can inherit it.
        self._secret = os.environ.pop("RETINUE_JOIN_SECRET", "")
        self._hidden = (os.path.realpath(arguments.secret_file),) if arguments.secret_file else ()

    async def serve(self) -> int:
        if missing := [folder for folder in self._arguments.workspace if not await anyio.Path(folder).is_dir()]:
            return _say(f"the workspace {missing[0]} is not a folder", _REFUSED)
        async with anyio.create_task_group() as group:
            group.start_soon(self._drain_on_signal)
            said = None
            while not (parting := await self._once()).is_final and not self._leaving:
                if parting.reason != said:
                    _say(f"{(said := parting.reason)}; trying again until that changes")
                await anyio.sleep(_RETRY_SECONDS)
            group.cancel()
        return _say("drained") if self._leaving else _say(parting.reason, _REFUSED)

    async def _once(self) -> Parting:
        arguments, identity = self._arguments, os.urandom(16).hex().encode()
        try:
            # The orchestrator may be the one to write the file, and it may not have started yet.
            secret = await anyio.to_thread.run_sync(Path(self._hidden[0]).read_text) if self._hidden else self._secret
        except (OSError, UnicodeError) as error:
            return Parting(f"can't read the join secret: {error}", is_final=not isinstance(error, FileNotFoundError))
        if len(secret := secret.strip()) < SHORTEST_SECRET:
            advice = "pass --secret-file, or set RETINUE_JOIN_SECRET"
            return Parting(f"the join secret is missing or under {SHORTEST_SECRET} characters; {advice}", is_final=True)
        name = f"{arguments.name or socket.gethostname()}-{identity[:4].decode()}"
        try:
            with dial(arguments.connect, identity, secret) as link:
                self._worker = Worker(link, self._providers, self._hidden, on_welcome=lambda: _say(f"joined as {name}"))
                parting = await self._worker.serve(_greeting(arguments, secret, identity, name), give_up=True)
                self._failed_handshakes = self._failed_handshakes + 1 if link.handshake_failed() else 0
        except AddressError as error:
            return Parting(str(error), is_final=True)
        if self._failed_handshakes >= _FAILED_HANDSHAKES:
            cause = "the join secret is wrong, or what listens there is not a Retinue orchestrator"
            return Parting(f"{arguments.connect} answers, but the encrypted handshake fails: {cause}", is_final=True)
        return parting

    async def _drain_on_signal(self) -> None:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async for _ in signals:
                if self._worker:
                    self._worker.drain(at_once=self._leaving)
                self._leaving = True


def _say(text: str, code: int = 0) -> int:
    print(f"retinue worker: {text}", file=sys.stderr, flush=True)
    return code
