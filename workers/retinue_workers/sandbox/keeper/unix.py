"""Lets the command use Unix sockets in its temporary folder, where Landlock is too old to tell them from the host's.

The command never holds a socket that could still be connected. It gets one end of a pair, which the keeper replaces
with a socket that is listening or connected already. So a call that is passed back to the kernel can reach nothing.
"""

import _socket
import errno
import os
import struct
from collections.abc import Callable

from . import kernel, landlock
from .files import Handler
from .places import own
from .request import HERE, PASS, Request, signed

_LONGEST_ADDRESS = 110
_Act = Callable[[int], object]


class UnixSockets:
    def __init__(self, temporary: str, others: dict[str, Handler]) -> None:
        """`others` handle the same calls for the other families."""
        self._temporary = temporary
        self._others = dict(others)

    def handlers(self) -> dict[str, Handler]:
        return {
            "socket": self._socket,
            "bind": lambda r, a: self._addressed("bind", self._bind, r, a),
            "connect": lambda r, a: self._addressed("connect", self._connect, r, a),
        }

    def _other(self, name: str, request: Request, arguments: list[int]) -> int | None:
        return self._others[name](request, arguments) if name in self._others else PASS

    def _socket(self, request: Request, arguments: list[int]) -> int | None:
        family, kind = map(signed, arguments[:2])
        if family != _socket.AF_UNIX:
            return self._other("socket", request, arguments)
        if kind & 0xF != _socket.SOCK_STREAM:
            raise kernel.failure(errno.EACCES)
        ends = [request.hold(end.detach()) for end in _socket.socketpair()]
        os.set_blocking(ends[0], not kind & os.O_NONBLOCK)
        return request.give(ends[0], bool(kind & os.O_CLOEXEC))

    def _addressed(
        self,
        name: str,
        prepare: Callable[[Request, str], _Act],
        request: Request,
        arguments: list[int],
    ) -> int | None:
        number, pointer, length = signed(arguments[0]), arguments[1], signed(arguments[2])
        address = request.memory(pointer, min(length, _LONGEST_ADDRESS)) if length > 0 else b""
        if address[:2] != struct.pack("H", _socket.AF_UNIX):
            return self._other(name, request, arguments)
        if not (path := os.fsdecode(address[2:].partition(b"\0")[0])):
            raise kernel.failure(errno.EACCES)  # an abstract name
        flags = request.octal(f"fdinfo/{number}", "flags")
        act = prepare(request, os.path.join(request.descriptor(HERE), path))

        def replace() -> None:
            made = request.hold(_socket.socket(_socket.AF_UNIX).detach())
            os.set_blocking(made, not flags & os.O_NONBLOCK)
            act(made)
            request.give(made, bool(flags & os.O_CLOEXEC), replacing=number)

        return request.answer_later(replace)

    def _bind(self, request: Request, path: str) -> _Act:
        # By its real path, since programs ask the socket for its name.
        path = os.path.realpath(path)
        self._check(path)

        def bind(made: int) -> None:
            # The command may have put a symlink on the path since. This thread ends with the call.
            landlock.make_sockets_only_in(self._temporary)
            kernel.call("bind", made, *_address(path))
            kernel.call("listen", made, _socket.SOMAXCONN)

        return bind

    def _connect(self, request: Request, path: str) -> _Act:
        pinned = own(request.hold(os.open(path, os.O_PATH)))
        self._check(os.readlink(pinned))
        return lambda made: kernel.call("connect", made, *_address(pinned))

    def _check(self, path: str) -> None:
        if not path.startswith(f"{self._temporary}/"):
            raise kernel.failure(errno.EACCES)


def _address(path: str) -> tuple[bytes, int]:
    address = struct.pack("H", _socket.AF_UNIX) + os.fsencode(path)
    return address, len(address)
