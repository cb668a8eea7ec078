"""Joins an orchestrator: once if it started us, and again and again if it is on another machine."""

import os
import signal
import socket
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import anyio
import anyio.to_thread

from retinue_protocol import messages as bus
from retinue_protocol.conversation import Reply, Usage
from retinue_protocol.link import SHORTEST_SECRET, AddressError, dial, proof_of
from retinue_workers.providers import Providers
from retinue_workers.worker import Parting, Worker

_RETRY_SECONDS = 0.5
_FAILED_HANDSHAKES = 5
_REFUSED = 2
_STATUS_SECONDS = 1
_GREETING_SECONDS = 5
_ZEROMQ_SIGNATURE = b"\xff"
_LONGEST_SECRET_FILE = 4096


async def join(arguments: Namespace) -> NoReturn:
    # A first turn needs these. The first worker is usually up before its orchestrator, and has the time now.
    for record in (bus.Start, bus.ToolList, bus.TurnWanted, bus.TurnGranted, bus.TurnTaken, bus.Stop, Reply, Usage):
        record.model_rebuild()
    async with Providers() as providers:
        code = await (_local(arguments, providers) if arguments.local else _Remote(arguments, providers).serve())
        # The orchestrator may be waiting. All that is left is idle connections, which the system closes sooner.
        sys.stderr.flush()
        os._exit(code)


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
        self._has_joined = False
        self._leaving = False
        self._said = ""
        self._failed_handshakes = 0
        self._trying = anyio.CancelScope()
        # Out of the environment at once, so that no command can inherit it.
        self._secret = os.environ.pop("RETINUE_JOIN_SECRET", "")

    async def serve(self) -> int:
        if missing := [folder for folder in self._arguments.workspace if not await anyio.Path(folder).is_dir()]:
            return _say(f"the workspace {missing[0]} is not a folder", _REFUSED)
        try:
            await self._write_status()
        except OSError as error:
            return _say(f"can't write {self._arguments.status_file}: {error.strerror}; choose another", _REFUSED)
        async with anyio.create_task_group() as group:
            group.start_soon(self._drain_on_signal)
            group.start_soon(self._keep_status)
            with self._trying:
                while not (parting := await self._once()).is_final and not self._leaving:
                    self._tell(f"{parting.reason}; trying again until that changes")
                    await anyio.sleep(_RETRY_SECONDS)
            group.cancel()
        if self._arguments.status_file:
            with suppress(OSError):
                await anyio.Path(self._arguments.status_file).unlink()
        return _say("drained") if self._leaving else _say(parting.reason, _REFUSED)

    async def _once(self) -> Parting:
        arguments, identity = self._arguments, os.urandom(16).hex().encode()
        try:
            # Read each time: the orchestrator may not have written the file yet, or may have a new secret.
            secret, hidden = await anyio.to_thread.run_sync(self._read_secret)
        except OSError as error:
            return Parting(f"can't read the join secret: {error}", is_final=not isinstance(error, FileNotFoundError))
        if len(secret) < SHORTEST_SECRET or "\ufffd" in secret:
            fault = f"the join secret is missing, under {SHORTEST_SECRET} characters or not UTF-8"
            return Parting(f"{fault}; pass --secret-file, or set RETINUE_JOIN_SECRET", is_final=True)
        if absence := await _absence_at(arguments.connect):
            self._failed_handshakes = 0
            return Parting(f"no orchestrator answers at {arguments.connect} ({absence})")
        name = f"{arguments.name or socket.gethostname()}-{identity[:4].decode()}"
        try:
            with dial(arguments.connect, identity, secret) as link:
                self._worker = Worker(link, self._providers, hidden, on_welcome=lambda: self._joined(name))
                parting = await self._worker.serve(_greeting(arguments, secret, identity, name), give_up=True)
                self._failed_handshakes = self._failed_handshakes + 1 if link.handshake_failed() else 0
        except AddressError as error:
            return Parting(str(error), is_final=True)
        finally:
            self._has_joined = False
        if not self._failed_handshakes:
            return parting
        reason = f"{arguments.connect} answers, but the encrypted handshake fails"
        if self._failed_handshakes < _FAILED_HANDSHAKES:
            return Parting(reason)
        return Parting(f"{reason}: the join secret is wrong; use the one that the orchestrator has", is_final=True)

    def _read_secret(self) -> tuple[str, tuple[str, ...]]:
        """The secret, and the paths to keep from tools."""
        if not (name := self._arguments.secret_file):
            return self._secret.strip(), ()
        path = Path(name).absolute()
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_LONGEST_SECRET_FILE).strip(), (str(path), str(path.resolve()))

    def _joined(self, name: str) -> None:
        self._has_joined = True
        self._tell(f"joined as {name}")

    def _tell(self, text: str) -> None:
        if text != self._said:
            _say(text)
        self._said = text

    async def _write_status(self) -> None:
        if name := self._arguments.status_file:
            state = "draining" if self._leaving else "joined" if self._has_joined else "waiting"
            await anyio.to_thread.run_sync(_replace, Path(name), f"{state}\n")

    async def _keep_status(self) -> None:
        """Timed by the event loop, so that the file goes stale if the loop is stuck."""
        while self._arguments.status_file:
            await anyio.sleep(_STATUS_SECONDS)
            with suppress(OSError):  # a full disk shows as a stale file, too
                await self._write_status()

    async def _drain_on_signal(self) -> None:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async for _ in signals:
                if self._worker and self._has_joined:
                    self._worker.drain(at_once=self._leaving)
                else:
                    self._trying.cancel()
                self._leaving = True


async def _absence_at(address: str) -> str | None:
    """Why there is nothing to join, unless a ZeroMQ socket sends its signature, as it does unasked.

    ZeroMQ would not say. And a tunnel accepts connections while the orchestrator is away, which is no wrong secret.
    """
    host, _, port = address.removeprefix("tcp://").rpartition(":")
    with anyio.move_on_after(_GREETING_SECONDS):
        try:
            async with await anyio.connect_tcp(host.strip("[]"), int(port)) as stream:
                return None if await stream.receive(1) == _ZEROMQ_SIGNATURE else "something else listens there"
        except (socket.gaierror, UnicodeError):
            return "the host's name is unknown"
        except (OSError, anyio.EndOfStream, anyio.BrokenResourceError):
            return "the connection fails"
    return "it is silent; check that this is the port of --listen, and that no firewall is in the way"


def _replace(path: Path, text: str) -> None:
    """A probe must never find it half written."""
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(text)
    draft.replace(path)


def _say(text: str, code: int = 0) -> int:
    print(f"retinue worker: {text}", file=sys.stderr, flush=True)
    return code
