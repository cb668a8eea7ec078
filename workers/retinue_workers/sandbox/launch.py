"""Starts a command under a keeper, in one of the backends or in none."""

import marshal
import os
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from retinue_workers.sandbox import bubblewrap, seatbelt
from retinue_workers.sandbox.keeper.plan import Access

# -I and -S: nothing is imported from the workspace, nor from a virtual environment that may lie in it.
_KEEPER = ("-I", "-S", "-c", "import sys; sys.path.append(sys.argv[1]); from keeper.main import main; main()")
_KEEPER_VARIABLES = ("RETINUE_OWNER", "LD_LIBRARY_PATH", "LANG", "LC_ALL", "LC_CTYPE")


@dataclass(frozen=True)
class Started:
    process: subprocess.Popen[bytes]
    lifeline: socket.socket
    """Shutting it ends the command, and so does the worker's death. It reads as closed once the keeper is gone."""


@dataclass(frozen=True)
class Enclosure:
    backend: str
    access: Access
    temporary: Path
    network: bool = False
    bwrap: str | None = None
    tracked: frozenset[str] = frozenset()
    """The hidden files that git tracks."""

    def start(
        self,
        argv: list[str],
        folder: str,
        environment: dict[str, str],
        *,
        with_input: bool = False,
        descriptors: tuple[int, ...] = (),
    ) -> Started:
        """Blocks."""
        keeper = [os.path.realpath(sys.executable), *_KEEPER, os.path.realpath(Path(__file__).parent)]
        if self.backend == "bubblewrap":
            if not self.bwrap:
                raise FileNotFoundError("bwrap is not installed")
            keeper = [self.bwrap, *bubblewrap.options(self.access, self.network, self.tracked), *keeper]
        elif self.backend == "seatbelt":
            argv = [*seatbelt.prefix(self.access, self.temporary, self.network), *argv]
        plan = {"argv": argv, "folder": folder, "environment": environment, "backend": self.backend}
        rules = {"network": self.network, "rules": self.access.rules, "git_names": self.access.git_names}
        ours, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile(dir=self.temporary.parent) as file:
            file.write(marshal.dumps(plan | rules))
            file.seek(0)
            try:
                process = subprocess.Popen(
                    [*keeper, str(file.fileno()), str(theirs.fileno())],
                    bufsize=0,
                    stdin=subprocess.PIPE if with_input else subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    cwd="/",
                    env={name: os.environ[name] for name in _KEEPER_VARIABLES if name in os.environ},
                    pass_fds=(file.fileno(), theirs.fileno(), *descriptors),
                    start_new_session=True,
                )
            except OSError:
                ours.close()
                raise
        return Started(process, ours)
