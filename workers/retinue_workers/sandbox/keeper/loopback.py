"""Without a network namespace: lets the command connect to its own servers, and to nothing else.

The keeper makes each TCP socket, tied to the loopback device, and keeps a copy with which to connect it. A container's
default profile forbids fetching one out of the command later.
"""

import _socket
import errno
import os
import struct

from . import kernel
from .files import Handler
from .request import PASS, Request, signed

_MOST_COPIES = 256
_LONGEST_ADDRESS = 128
_MAPPED = bytes(10) + b"\xff\xff"
_LISTENING = "0A"


class Loopback:
    def __init__(self, unix_sockets: bool) -> None:
        self._unix_sockets = unix_sockets
        self._copies: dict[int, _socket.socket] = {}
        self._bound: set[int] = set()

    def handlers(self) -> dict[str, Handler]:
        return {
            "socket": lambda r, a: self._socket(r, *map(signed, a[:3])),
            "bind": lambda r, a: self._let_go(_inode(r, a[0])),
            "listen": lambda r, a: self._let_go(_inode(r, a[0])),
            "connect": lambda r, a: self._connect(r, *a[:3]),
        }

    def _socket(self, request: Request, family: int, kind: int, protocol: int) -> int:
        if kind & 0xF != _socket.SOCK_STREAM or protocol not in (0, _socket.IPPROTO_TCP):
            raise kernel.failure(errno.EACCES)
        made = _tcp(family, kind)
        self._copies[os.fstat(made.fileno()).st_ino] = made
        if len(self._copies) > _MOST_COPIES:
            self._let_go(next(iter(self._copies)))
        return request.give(made.fileno(), bool(kind & os.O_CLOEXEC))

    def _let_go(self, inode: int) -> int:
        """A copy would hold on to the port after the command has closed the socket."""
        if copy := self._copies.pop(inode, None):
            copy.close()
            self._bound.add(inode)
        return PASS

    def _connect(self, request: Request, number: int, pointer: int, length: int) -> int:
        address = request.memory(pointer, min(signed(length), _LONGEST_ADDRESS))
        family = struct.unpack_from("H", address)[0]
        if family == _socket.AF_UNIX and self._unix_sockets:
            return PASS  # Landlock judges it, and refuses it if it has become a TCP call by then
        if family not in (_socket.AF_INET, _socket.AF_INET6) or not _is_local(family, address):
            raise kernel.failure(errno.ENETUNREACH)
        listeners = _listeners(int.from_bytes(address[2:4]))
        if not listeners or not listeners <= self._bound:
            raise kernel.failure(errno.ECONNREFUSED)
        inode = _inode(request, number)
        if inode in self._bound:
            flags = request.octal(f"fdinfo/{signed(number)}", "flags")
            copy = _tcp(family, flags)
            request.give(copy.fileno(), bool(flags & os.O_CLOEXEC), replacing=signed(number))
        elif inode in self._copies:
            copy = self._copies.pop(inode)
        else:
            raise kernel.failure(errno.EISCONN)
        held = request.hold(copy.detach())
        return request.answer_later(lambda: kernel.call("connect", held, address, len(address)))


def _tcp(family: int, flags: int) -> _socket.socket:
    made = _socket.socket(family, _socket.SOCK_STREAM | flags & os.O_NONBLOCK)
    made.setsockopt(_socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo")
    return made


def _inode(request: Request, number: int) -> int:
    return os.stat(request.descriptor(number)).st_ino


def _is_local(family: int, address: bytes) -> bool:
    host = address[4:8] if family == _socket.AF_INET else address[8:24].removeprefix(_MAPPED)
    return not any(host) or (host[0] == 127 if len(host) == 4 else int.from_bytes(host) == 1)


def _listeners(port: int) -> set[int]:
    found = set()
    for table in filter(os.path.exists, ("/proc/net/tcp", "/proc/net/tcp6")):
        with open(table) as rows:
            next(rows)
            for row in map(str.split, rows):
                if row[3] != _LISTENING:
                    break  # they come first
                if row[1].endswith(f":{port:04X}"):
                    found.add(int(row[9]))
    return found
