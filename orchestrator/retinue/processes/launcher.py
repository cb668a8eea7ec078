"""Starts processes under a guard. It imports little, so that a command can use it before its slow imports."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Self

from retinue.errors import UsageError

_BASE_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LANGUAGE", "TZ", "TMPDIR")
_BASE_PREFIXES = ("LC_", "XDG_")
_TRUST_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_PYTHON_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONPYCACHEPREFIX", "LD_LIBRARY_PATH")
# A socket's path may have about 103 bytes on macOS and 107 on Linux.
_LONGEST_TEMPORARY_FOLDER = 70


def network_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name.upper() in _TRUST_VARIABLES + _PROXY_VARIABLES}


def base_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """What any program needs to find its files and the network, and none of our keys."""
    base = {n: value for n, value in environment.items() if n in _BASE_VARIABLES or n.startswith(_BASE_PREFIXES)}
    return base | network_variables(environment)


class Launcher:
    """Owns the guard and the bus's private folder. With `head_start`, the first worker starts at once."""

    def __init__(self, *, head_start: bool = False) -> None:
        self.secret = os.urandom(32).hex()
        self.is_closing = False
        """Its orchestrator is ending everything. Escapees are then looked for once, at its exit."""
        self._mark = os.urandom(8).hex()
        self._numbers = count(1)
        self._number_of: dict[int, int] = {}
        self._workers = count(1)
        self._head_start = head_start
        self._early: tuple[str, subprocess.Popen[bytes]] | None = None

    def __enter__(self) -> Self:
        try:
            short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_FOLDER
            self.folder = Path(tempfile.mkdtemp(prefix="retinue-", dir=None if short else "/tmp"))
        except OSError as error:
            raise UsageError(f"can't make a temporary folder ({error}); set TMPDIR to a writable one") from None
        self.address = f"ipc://{self.folder}/bus"
        self._guard = subprocess.Popen(
            ["/bin/sh", Path(__file__).with_name("guard.sh"), self._mark, self.folder],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.defpath, "LC_ALL": "C"},
            start_new_session=True,
        )
        if self._head_start:
            self._early = self.start_worker()
        return self

    def __exit__(self, *_: object) -> None:
        if self._early:
            with self._early[1] as unused:
                unused.kill()
            self.release(unused.pid)
        self._guard.communicate()

    def start(self, command: Sequence[str], environment: Mapping[str, str], cwd: Path) -> subprocess.Popen[bytes]:
        """Start a process in a group of its own, with pipes for all its streams."""
        number = next(self._numbers)
        process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=cwd,
            env={**environment, "RETINUE_OWNER": f"{self._mark}.{number}"},
            start_new_session=True,
        )
        self._number_of[process.pid] = number
        self._tell_guard(f"watch {process.pid}")
        return process

    def release(self, pid: int) -> None:
        """The process has ended. The guard forgets its group and ends whatever escaped from it."""
        number = self._number_of.pop(pid)
        self._tell_guard(f"end {pid}" if self.is_closing else f"end {pid} {number}")

    def start_worker(self) -> tuple[str, subprocess.Popen[bytes]]:
        if early := self._early:
            self._early = None
            return early
        name = f"worker-{next(self._workers)}"
        environment = base_environment(os.environ) | {n: os.environ[n] for n in _PYTHON_VARIABLES if n in os.environ}
        environment["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
        # -P and the folder: nothing may be imported from a repository that an agent works in.
        process = self.start(
            [sys.executable, "-P", "-m", "retinue_workers", "--local", self.address, "--name", name],
            environment,
            Path("/"),
        )
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(f"{self.secret}\n".encode())
        return name, process

    def _tell_guard(self, line: str) -> None:
        assert self._guard.stdin
        with suppress(BrokenPipeError):
            self._guard.stdin.write(f"{line}\n".encode())
