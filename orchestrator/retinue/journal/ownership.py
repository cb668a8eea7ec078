"""One process at a time owns a run. The kernel lets go of the claim when that process dies."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from retinue.errors import JournalError, UsageError


class Claim:
    def __init__(self, home: Path, run_id: str) -> None:
        self._path = home / "locks" / run_id
        try:
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            self._descriptor = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            raise JournalError(
                f"can't write in {home} ({error.strerror}); make it writable, or set RETINUE_HOME"
            ) from None
        try:
            # Whoever lists the runs holds a shared lock for an instant, and is no owner.
            while not _locks(self._descriptor, fcntl.LOCK_EX):
                if is_owned(home, run_id):
                    raise BlockingIOError
            # The last owner may have removed the file after we opened it, and a third process made it anew.
            if not os.path.samestat(os.fstat(self._descriptor), self._path.stat()):
                raise BlockingIOError
        except OSError:
            os.close(self._descriptor)
            raise UsageError(
                f"the run {run_id} is still going on in another process; wait for it, or stop it"
            ) from None

    def release(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        os.close(self._descriptor)


def is_owned(home: Path, run_id: str) -> bool:
    try:
        with (home / "locks" / run_id).open("rb") as file:
            return not _locks(file.fileno(), fcntl.LOCK_SH)
    except OSError:
        return False


def _locks(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
