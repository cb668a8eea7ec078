"""One system call that the command is waiting in, and the ways to answer it."""

import _thread
import ctypes
import errno
import os
import struct
from collections.abc import Callable

from . import kernel

_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_CONTINUE, _REPLACE, _SAME_CPU = 1, 1, 1
_PATH_MAX = 4096
HERE = -100
"""AT_FDCWD"""

PASS, LATER = -1, -2
"""In place of a result: the kernel is to run the call under its own rules; a thread will answer."""


def hasten(listener: int) -> None:
    try:
        kernel.call("ioctl", listener, _SET_FLAGS, _SAME_CPU)
    except OSError:
        return  # before Linux 6.6


def signed(argument: int) -> int:
    return ctypes.c_int(argument).value


class Request:
    def __init__(self, listener: int) -> None:
        """Waits for the next call."""
        notice = ctypes.create_string_buffer(80)
        kernel.call("ioctl", listener, _RECEIVE, notice)
        self._listener = listener
        self._id, thread, _, self.number, _, _, *self.arguments = struct.unpack("QIIiIQ6Q", notice)
        self.process = f"/proc/{thread}"
        self._held: list[int] = []

    def answer(self, handler: Callable[[], int | None]) -> None:
        error = 0
        try:
            result = handler() or 0
        except Exception as failure:
            result, error = 0, getattr(failure, "errno", None) or errno.EINVAL
        if result == LATER:
            return
        while self._held:
            os.close(self._held.pop())
        reply = struct.pack("QqiI", self._id, max(result, 0), -error, _CONTINUE if result == PASS else 0)
        try:
            kernel.call("ioctl", self._listener, _SEND, reply)
        except OSError:
            return  # the caller was killed

    def answer_later(self, handler: Callable[[], int | None]) -> int:
        """For a call that waits for another of the command's processes, which may need the keeper first."""
        _thread.start_new_thread(self.answer, (handler,))
        return LATER

    def hold(self, descriptor: int) -> int:
        """Keeps it open until the answer."""
        self._held.append(descriptor)
        return descriptor

    def give(self, descriptor: int, close_on_exec: bool, replacing: int | None = None) -> int:
        """Puts a copy into the caller, and returns its number there."""
        how = (0, descriptor, 0) if replacing is None else (_REPLACE, descriptor, replacing)
        order = struct.pack("QIIII", self._id, *how, os.O_CLOEXEC if close_on_exec else 0)
        return kernel.call("ioctl", self._listener, _ADD_DESCRIPTOR, order)

    def memory(self, address: int, size: int) -> bytes:
        return os.pread(self.hold(os.open(f"{self.process}/mem", os.O_RDONLY)), size, address)

    def text(self, address: int) -> str:
        text, end, _ = self.memory(address, _PATH_MAX).partition(b"\0")
        if not end:
            raise kernel.failure(errno.ENAMETOOLONG)
        return os.fsdecode(text)

    def octal(self, file: str, field: str) -> int:
        """A field of one of the caller's files in /proc."""
        content = os.read(self.hold(os.open(f"{self.process}/{file}", os.O_RDONLY)), 4096)
        return int(content.partition(f"\n{field}:".encode())[2].split()[0], 8)

    def descriptor(self, number: int) -> str:
        return f"{self.process}/cwd" if signed(number) == HERE else f"{self.process}/fd/{signed(number)}"
