"""Reads and replaces files whose paths have been checked.

A command may swap a folder for a symlink after the check, and the worker is in no sandbox. So each step down from the
workspace is opened by descriptor, and none may be a link.
"""

import fcntl
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import anyio.from_thread

from retinue_protocol.arguments import ToolError
from retinue_protocol.workspace import Workspace
from retinue_workers.tools.paths import folder_of, shown

LARGEST_FILE = 32 * 2**20
_LOCK_SECONDS = 30
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(frozen=True)
class Entry:
    """A name in an open folder. The file need not exist."""

    path: Path
    label: str
    folder: int

    def open(self) -> BinaryIO:
        # Without O_NONBLOCK, opening a named pipe waits for a writer.
        descriptor = os.open(self.path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self.folder)
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISREG(mode):
            return os.fdopen(descriptor, "rb")
        os.close(descriptor)
        raise _not_a_file(self.label) if stat.S_ISDIR(mode) else ToolError(f"{self.label} is not a regular file")

    def read(self) -> bytes:
        with self.open() as file:
            if os.fstat(file.fileno()).st_size > LARGEST_FILE:
                raise ToolError(f"{self.label} is over {LARGEST_FILE >> 20} MB. Use search_files or a command on it.")
            return file.read()

    def lock(self) -> None:
        """Until the folder is closed. It is on the folder, since the file gets replaced and lock files would litter."""
        deadline = time.monotonic() + _LOCK_SECONDS
        while time.monotonic() < deadline:
            anyio.from_thread.check_cancelled()
            with suppress(BlockingIOError):
                return fcntl.flock(self.folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.005)
        raise ToolError(f"another process keeps the folder of {self.label} locked; nothing was written")

    def replace(self, data: bytes) -> None:
        """Readers see all of the old file or all of the new, which has the same mode and owner."""
        old = None
        with suppress(FileNotFoundError):
            old = os.stat(self.path.name, dir_fd=self.folder, follow_symlinks=False)
        if old and not old.st_mode & 0o222:
            raise ToolError(f"{self.label} is marked read-only. If it is meant to be changed, chmod it first.")
        draft = f".retinue-{os.urandom(6).hex()}.tmp"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666, dir_fd=self.folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                if old:
                    with suppress(PermissionError):
                        os.fchown(descriptor, old.st_uid, old.st_gid)
                    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
                os.fsync(descriptor)
            os.replace(draft, self.path.name, src_dir_fd=self.folder, dst_dir_fd=self.folder)
        except BaseException:
            os.unlink(draft, dir_fd=self.folder)
            raise


@contextmanager
def reach(workspace: Workspace, path: Path, *, make_folders: bool = False) -> Iterator[Entry]:
    """Whatever the system refuses, here or in the block, becomes an error for the model."""
    label, top = shown(workspace, path), folder_of(workspace, path)
    if not top or path == top:
        raise _not_a_file(label)
    try:
        folder = os.open(top, _FOLDER)
        try:
            for name in path.parent.relative_to(top).parts:
                if make_folders:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                outer, folder = folder, os.open(name, _FOLDER, dir_fd=folder)
                os.close(outer)
            yield Entry(path, label, folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise ToolError(f"{label}: {error.strerror}") from None


def check_size(size: int) -> None:
    if size > LARGEST_FILE:
        raise ToolError(f"the file would be over {LARGEST_FILE >> 20} MB; nothing was written")


def _not_a_file(label: str) -> ToolError:
    return ToolError(f'{label} is a folder. List it with search_files(target="files", pattern="*", path=…).')
