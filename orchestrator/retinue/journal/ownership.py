"""One process at a time owns a run, or has a turn in a conversation. The kernel ends a dead process's claims."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from retinue.errors import JournalError, UsageError


def claim_run(home: Path, run_id: str) -> AbstractContextManager[None]:
    return _claim(home, run_id, f"the run {run_id} is still going on in another process; wait for it, or stop it")


def claim_turn(home: Path, conversation: str) -> AbstractContextManager[None]:
    name = f"turn-{hashlib.sha256(conversation.encode()).hexdigest()}"
    return _claim(home, name, "the conversation's last turn is still going, here or in another process; wait for it")


@contextmanager
def _claim(home: Path, name: str, refusal: str) -> Iterator[None]:
    path = home / "locks" / name
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise JournalError(f"can't write in {home} ({error.strerror}); make it writable, or set RETINUE_HOME") from None
    try:
        # Whoever lists the runs holds a shared lock for an instant, and is no owner.
        while not _locks(descriptor, fcntl.LOCK_EX):
            if is_owned(home, name):
                raise BlockingIOError
        # The last owner may have removed the file after we opened it, and a third process made it anew.
        if not os.path.samestat(os.fstat(descriptor), path.stat()):
            raise BlockingIOError
    except OSError:
        os.close(descriptor)
        raise UsageError(refusal) from None
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)


def is_owned(home: Path, name: str) -> bool:
    try:
        with (home / "locks" / name).open("rb") as file:
            return not _locks(file.fileno(), fcntl.LOCK_SH)
    except OSError:
        return False


def _locks(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
