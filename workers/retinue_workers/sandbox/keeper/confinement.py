"""Puts Landlock and the seccomp filter on the command, and answers the calls that the filter holds back."""

import _socket
import _thread
import errno
import struct
from functools import partial

from . import kernel, landlock, seccomp
from .files import Files
from .loopback import Loopback
from .plan import Plan
from .request import Request, hasten
from .unix import UnixSockets


class Confinement:
    """Made before the fork. Then the command calls `enter`, and the keeper `serve`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._abi = landlock.version()
        self._has_namespaces = plan.backend == "bubblewrap"
        if not self._has_namespaces and self._abi < landlock.TRUNCATION:
            raise OSError("it needs Linux 6.2 or later, with Landlock enabled")
        self._unix_sockets = self._abi >= landlock.UNIX_SOCKETS
        self._loopback = not self._has_namespaces and not plan.network
        temporary = plan.environment.get("TMPDIR")
        self._handlers = Files(plan.access, self._abi >= landlock.MOVES, temporary).handlers()
        if self._loopback:
            self._handlers |= Loopback(self._unix_sockets).handlers()
        self._makes_unix_sockets = False
        if temporary and landlock.MOVES <= self._abi < landlock.UNIX_SOCKETS:
            self._handlers |= UnixSockets(temporary, self._handlers).handlers()
            self._makes_unix_sockets = True
        self._keeper_end, self._command_end = _socket.socketpair()
        kernel.drop_privileges()

    def enter(self) -> None:
        if self._abi >= landlock.MOVES:
            landlock.restrict(self._plan, no_connections=self._loopback)
        elif uncovered := self._plan.uncovered():
            raise OSError(f"nothing hides {uncovered[0]}")
        # A file made beside a hidden one has no Landlock rule to read it by.
        reads = any(map(self._plan.access.is_brokered, self._plan.uncovered()))
        unix = "allowed" if self._unix_sockets else "brokered" if self._makes_unix_sockets else "refused"
        listener = seccomp.install(list(self._handlers), reads=reads, loopback=self._loopback, unix=unix)
        self._command_end.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])

    def serve(self) -> None:
        self._command_end.close()
        for _, _, listener in self._keeper_end.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
            _thread.start_new_thread(self._answer_calls, struct.unpack("i", listener))

    def _answer_calls(self, listener: int) -> None:
        handlers = {number: self._handlers.get(name) for name, number in seccomp.NUMBERS.items()}
        hasten(listener)
        while True:
            try:
                request = Request(listener)
            except OSError as error:
                if error.errno in (errno.EINTR, errno.ENOENT):
                    continue
                raise
            if handler := handlers[request.number]:
                request.answer(partial(handler, request, request.arguments))
