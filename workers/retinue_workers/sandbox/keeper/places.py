"""Finds the file that a call means, in such a way that the command can't swap it afterwards."""

import errno
import os

from . import kernel
from .request import Request

_MOST_LINKS = 40
_OWN_FILES = {"/proc/self/": "/", "/proc/thread-self/": "/", "/dev/fd/": "/fd/"}


class Place:
    """A name in a folder that is held open. Acting on it must not follow a symlink."""

    def __init__(self, request: Request, start: int, address: int, *, follow: bool = False) -> None:
        path = _spelled_out(request, request.descriptor(start), request.text(address))
        for _ in range(_MOST_LINKS):
            folder, _, self.name = path.rstrip("/").rpartition("/")
            self.is_folder = path.endswith("/")
            if self.name in ("", ".", ".."):
                folder, self.name = path, "."
            self.folder = request.hold(os.open(folder or "/", os.O_PATH | os.O_DIRECTORY))
            self.parent = os.readlink(own(self.folder))
            self.path = self.parent if self.name == "." else os.path.join(self.parent, self.name)
            target = self._target() if follow else None
            if target is None:
                return
            path = _spelled_out(request, own(self.folder), target + "/" * self.is_folder)
        raise kernel.failure(errno.ELOOP)

    def _target(self) -> str | None:
        try:
            target = os.readlink(self.name, dir_fd=self.folder)
        except OSError:
            return None
        return None if self.parent.startswith("/proc/") and target.endswith(" (deleted)") else target

    def mode(self) -> int:
        """0 if there is nothing by that name."""
        try:
            return os.lstat(self.name, dir_fd=self.folder).st_mode
        except FileNotFoundError:
            return 0


def pin(request: Request, start: int, address: int | None, *, follow: bool) -> str:
    """A path that leads to that very file for as long as the request lasts. Without an address, to `start` itself."""
    path = request.descriptor(start)
    if address is not None:
        path = _spelled_out(request, path, request.text(address))
    return own(request.hold(os.open(path, os.O_PATH | (0 if follow or address is None else os.O_NOFOLLOW))))


def own(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"


def _spelled_out(request: Request, start: str, path: str) -> str:
    """The path by which the keeper reaches what the caller would."""
    if not path:
        raise kernel.failure(errno.ENOENT)
    for prefix, meaning in _OWN_FILES.items():
        if path.startswith(prefix):
            return request.process + meaning + path.removeprefix(prefix)
    return os.path.join(start, path)
