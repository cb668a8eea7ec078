"""A file that one process at a time appends to or replaces whole. The lock goes with the process, however it ends."""

import fcntl
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from retinue import RetinueError, UsageError


class OutFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._fault: RetinueError | None = None
        while True:
            self._is_new = not path.exists()
            self._file = path.open("ab", buffering=0)
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._file.close()
                raise UsageError(
                    f"another `retinue map` is writing {path}; wait for it, or choose another --out"
                ) from None
            # Its last holder may have replaced it between our open and our lock.
            if self._is_in_place():
                self._size = self._file.tell()
                break
            self._file.close()

    def append(self, line: bytes) -> None:
        # Only the last record may be cut short, so nothing is written after a failure.
        if self._fault:
            raise self._fault
        try:
            while line:
                written = self._file.write(line)
                self._size += written
                line = line[written:]
        except OSError as error:
            self._fault = self._failure(error)
            raise self._fault from None

    def replace(self, lines: Iterable[bytes]) -> None:
        """All at once or not at all."""
        is_taken = self.path.exists() and not self._is_as_we_left_it()
        target = self.path.with_stem(f"{self.path.stem}.{os.urandom(4).hex()}") if is_taken else self.path
        draft = target.with_name(f".{target.name}.draft")
        try:
            draft.unlink(missing_ok=True)
            draft.touch(0o600, exist_ok=False)
            with draft.open("ab") as file:
                file.writelines(lines)
                file.flush()
                os.fsync(file.fileno())
            successor = draft.open("ab", buffering=0)
            fcntl.flock(successor, fcntl.LOCK_EX)
            draft.chmod(stat.S_IMODE(os.fstat(self._file.fileno()).st_mode))
            draft.replace(target)
        except BaseException as error:
            with suppress(OSError):
                draft.unlink()
            if isinstance(error, OSError):
                raise self._failure(error) from None
            raise
        self._file.close()
        self._file, self._size = successor, successor.tell()
        if is_taken:
            raise RetinueError(f"another program wrote to {self.path}, so the results are in {target}")

    def close(self, *, has_records: bool) -> None:
        if self._is_new and not has_records and self._is_as_we_left_it():
            self.path.unlink()
        self._file.close()

    def _is_as_we_left_it(self) -> bool:
        return self._is_in_place() and os.fstat(self._file.fileno()).st_size == self._size

    def _is_in_place(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._file.fileno()), self.path.stat())
        except FileNotFoundError:
            return False

    def _failure(self, error: OSError) -> RetinueError:
        return RetinueError(
            f"can't write {self.path}: {error.strerror}; put that right, and run the same command again"
        )
