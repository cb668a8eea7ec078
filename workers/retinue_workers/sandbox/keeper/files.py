"""Changes files in the workspace on the command's behalf, since only a check by name can make exceptions there.

A call that is carried out here uses the keeper's copy of its arguments. One that is passed back to the kernel gains
nothing by changing them in the meantime, as Landlock lets it write nothing there. Without Landlock, none is passed.
"""

import errno
import os
import stat
import struct
from collections.abc import Callable

from . import kernel
from .places import Place, pin
from .plan import HIDDEN, WORKSPACE, Access
from .request import HERE, PASS, Request, signed
from .seccomp import NUMBERS, WRITING

_NO_FOLLOW, _REMOVE_FOLDER, _FOLLOW, _EMPTY_PATH = 0x100, 0x200, 0x400, 0x1000
_PERMISSIONS = 0o7777

Handler = Callable[[Request, list[int]], int | None]


class Files:
    def __init__(self, access: Access, has_landlock: bool, temporary: str | None) -> None:
        self._temporary = temporary
        self._access = access
        self._may_pass = has_landlock

    def handlers(self) -> dict[str, Handler]:
        """Each older call is a case of a newer one."""
        return {
            "open": lambda r, a: self._open(r, HERE, *a[:3]),
            "creat": lambda r, a: self._open(r, HERE, a[0], os.O_CREAT | os.O_WRONLY | os.O_TRUNC, a[1]),
            "openat": lambda r, a: self._open(r, *a[:4]),
            "truncate": lambda r, a: self._truncate(r, *a[:2]),
            "mkdir": lambda r, a: self._make(r, HERE, a[0], stat.S_IFDIR | a[1] & _PERMISSIONS),
            "mkdirat": lambda r, a: self._make(r, a[0], a[1], stat.S_IFDIR | a[2] & _PERMISSIONS),
            "mknod": lambda r, a: self._make(r, HERE, *a[:2]),
            "mknodat": lambda r, a: self._make(r, *a[:3]),
            "rmdir": lambda r, a: self._remove(r, HERE, a[0], _REMOVE_FOLDER),
            "unlink": lambda r, a: self._remove(r, HERE, a[0], 0),
            "unlinkat": lambda r, a: self._remove(r, *a[:3]),
            "symlink": lambda r, a: self._symlink(r, a[0], HERE, a[1]),
            "symlinkat": lambda r, a: self._symlink(r, *a[:3]),
            "link": lambda r, a: self._link(r, HERE, a[0], HERE, a[1], 0),
            "linkat": lambda r, a: self._link(r, *a[:5]),
            "rename": lambda r, a: self._rename(r, HERE, a[0], HERE, a[1], 0),
            "renameat": lambda r, a: self._rename(r, a[0], a[1], a[2], a[3], 0),
            "renameat2": lambda r, a: self._rename(r, *a[:5]),
            # Landlock has no say in the rest, so none of them is ever passed back.
            "chmod": lambda r, a: os.chmod(self._owned(r, HERE, a[0]), a[1] & _PERMISSIONS),
            "fchmod": lambda r, a: os.chmod(self._owned(r, a[0], None), a[1] & _PERMISSIONS),
            "fchmodat": lambda r, a: os.chmod(self._owned(r, a[0], a[1]), a[2] & _PERMISSIONS),
            "chown": lambda r, a: os.chown(self._owned(r, HERE, a[0]), *map(signed, a[1:3])),
            "lchown": lambda r, a: os.chown(self._owned(r, HERE, a[0], _NO_FOLLOW), *map(signed, a[1:3])),
            "fchown": lambda r, a: os.chown(self._owned(r, a[0], None), *map(signed, a[1:3])),
            "fchownat": lambda r, a: os.chown(self._owned(r, a[0], a[1], a[4]), *map(signed, a[2:4])),
            "utime": lambda r, a: _set_times(self._owned(r, HERE, a[0]), _times(r, a[1], 0)),
            "utimes": lambda r, a: _set_times(self._owned(r, HERE, a[0]), _times(r, a[1], 1000)),
            "futimesat": lambda r, a: _set_times(self._owned(r, a[0], a[1] or None), _times(r, a[2], 1000)),
            "utimensat": lambda r, a: _set_times(self._owned(r, a[0], a[1] or None, a[3]), _times(r, a[2], 1)),
        }

    def _open(self, request: Request, start: int, address: int, flags: int, mode: int) -> int:
        flags = signed(flags)
        if flags & os.O_PATH:
            return PASS
        exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        try:
            place = Place(request, start, address, follow=not (exclusive or flags & os.O_NOFOLLOW))
        except PermissionError:
            if self._may_pass:
                return PASS
            raise
        nameless = flags & os.O_TMPFILE == os.O_TMPFILE
        if nameless and place.path == "/tmp" and self._temporary:
            # C's tmpfile takes no notice of TMPDIR.
            opened = request.hold(os.open(self._temporary, flags | os.O_EXCL | os.O_NOFOLLOW, 0o600))
            return request.give(opened, bool(flags & os.O_CLOEXEC))
        if not self._access.is_brokered(place.path):
            if self._may_pass:
                return PASS
            if place.parent.startswith(("/proc/", "/dev/pts")) or place.parent == "/dev":
                return _open_stream(request, pin(request, start, address, follow=True), flags)
        level = self._access.level(place.path)
        if level == HIDDEN or (flags & WRITING and level < WORKSPACE):
            raise kernel.failure(errno.EACCES)
        if nameless:
            raise kernel.failure(errno.EOPNOTSUPP)
        if flags & os.O_CREAT:
            os.umask(request.octal("status", "Umask"))

        def open_it() -> int:
            strictly = flags | os.O_NOFOLLOW | os.O_NOCTTY | (os.O_DIRECTORY if place.is_folder else 0)
            opened = request.hold(os.open(place.name, strictly, mode & _PERMISSIONS, dir_fd=place.folder))
            return request.give(opened, bool(flags & os.O_CLOEXEC))

        return request.answer_later(open_it) if stat.S_ISFIFO(place.mode()) else open_it()

    def _truncate(self, request: Request, address: int, length: int) -> None:
        os.truncate(self._owned(request, HERE, address), length)

    def _make(self, request: Request, start: int, address: int, mode: int) -> int | None:
        place = _vacant(request, start, address)
        if not self._is_ours(place, may_be_fixed=stat.S_ISDIR(mode & 0xFFFF)):
            return PASS
        os.umask(request.octal("status", "Umask"))
        if stat.S_ISDIR(mode & 0xFFFF):
            os.mkdir(place.name, mode & _PERMISSIONS, dir_fd=place.folder)
        else:
            os.mknod(place.name, mode & 0xFFFF, dir_fd=place.folder)
        return None

    def _remove(self, request: Request, start: int, address: int, flags: int) -> int:
        place = Place(request, start, address)
        if not place.mode():
            raise kernel.failure(errno.ENOENT)
        return kernel.call("unlinkat", *_at(place), flags) if self._is_ours(place) else PASS

    def _symlink(self, request: Request, target: int, start: int, address: int) -> int:
        place = _vacant(request, start, address)
        if not self._is_ours(place):
            return PASS
        return kernel.call("symlinkat", os.fsencode(request.text(target)), *_at(place))

    def _link(self, request: Request, start: int, address: int, new_start: int, new_address: int, flags: int) -> int:
        old = Place(request, start, address, follow=bool(flags & _FOLLOW))
        new = _vacant(request, new_start, new_address)
        if self._access.level(old.path) < WORKSPACE:
            raise kernel.failure(errno.EXDEV)  # on which installers copy instead
        return kernel.call("linkat", *_at(old), *_at(new), 0) if self._are_ours(old, new) else PASS

    def _rename(self, request: Request, start: int, address: int, new_start: int, new_address: int, flags: int) -> int:
        old, new = Place(request, start, address), Place(request, new_start, new_address)
        if not self._are_ours(old, new):
            return PASS
        return kernel.call("syscall", NUMBERS["renameat2"], *_at(old), *_at(new), flags)

    def _is_ours(self, place: Place, *, may_be_fixed: bool = False) -> bool:
        """Whether the keeper is the one to add or remove this name. Raises if nobody is to."""
        if self._may_pass and not self._access.is_brokered(place.path):
            return False
        writable = min(self._access.level(place.path), self._access.level(place.parent)) >= WORKSPACE
        if not writable or (self._access.is_fixed(place.path) and not may_be_fixed):
            raise kernel.failure(errno.EACCES)
        return True

    def _are_ours(self, old: Place, new: Place) -> bool:
        """A folder from elsewhere may hold a `.git`. Told that it is another device, `mv` copies it name by name."""
        ours = self._is_ours(old)
        if ours != self._is_ours(new) or (ours and self._access.level(old.path) != self._access.level(new.path)):
            raise kernel.failure(errno.EXDEV)
        return ours

    def _owned(self, request: Request, start: int, address: int | None, flags: int = 0) -> str:
        if address is not None and flags & _EMPTY_PATH and not request.text(address):
            address = None
        pinned = pin(request, start, address, follow=not flags & _NO_FOLLOW)
        if self._access.level(os.readlink(pinned)) < WORKSPACE:
            raise kernel.failure(errno.EACCES)
        return pinned


def _vacant(request: Request, start: int, address: int) -> Place:
    """Checked before any right, as the kernel does: it is how `ln` and `mkdir -p` learn that a name is a folder."""
    place = Place(request, start, address)
    if place.mode():
        raise kernel.failure(errno.EEXIST)
    return place


def _open_stream(request: Request, pinned: str, flags: int) -> int:
    """For the likes of /dev/null and /dev/stderr."""
    if not stat.S_ISCHR(os.stat(pinned).st_mode) and not os.readlink(pinned).startswith("pipe:"):
        raise kernel.failure(errno.EACCES)
    opened = request.hold(os.open(pinned, flags & ~os.O_NOFOLLOW | os.O_NOCTTY))
    return request.give(opened, bool(flags & os.O_CLOEXEC))


def _at(place: Place) -> tuple[int, bytes]:
    return place.folder, os.fsencode(place.name + "/" * place.is_folder)


def _times(request: Request, address: int, nanoseconds: int) -> bytes | None:
    """Two timespecs, from two times whose fractions count that many nanoseconds. With 0, they have no fraction."""
    if not address:
        return None
    if nanoseconds:
        accessed, first, modified, second = struct.unpack("4q", request.memory(address, 32))
        return struct.pack("4q", accessed, first * nanoseconds, modified, second * nanoseconds)
    return struct.pack("q8xq8x", *struct.unpack("2q", request.memory(address, 16)))


def _set_times(path: str, times: bytes | None) -> int:
    return kernel.call("utimensat", HERE, os.fsencode(path), times, 0)
