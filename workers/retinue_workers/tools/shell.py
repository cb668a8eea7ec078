"""An attempt's means of starting commands: its temporary folder and its sandbox."""

import os
import shutil
import stat
import tempfile
from dataclasses import replace
from pathlib import Path

import anyio
from anyio import to_thread

from retinue_protocol.arguments import ToolError
from retinue_workers.sandbox.choice import NoSandboxError, choose
from retinue_workers.sandbox.keeper.plan import HIDDEN
from retinue_workers.sandbox.launch import Enclosure
from retinue_workers.sandbox.rules import access_for
from retinue_workers.tools.bench import Bench, NeedsApprovalError
from retinue_workers.tools.command import Command
from retinue_workers.tools.environment import environment_for
from retinue_workers.tools.paths import ReadOnly
from retinue_workers.tools.protection import tracked_hidden_files, trusted_program

BASH = shutil.which("bash", path=os.defpath) or "/bin/sh"


class Shell:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._workspace = bench.workspace
        self._preparing = anyio.Lock()
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._wanted: Enclosure | None = None

    async def enclosure(self, *, outside: bool, approved: bool) -> Enclosure:
        """Approval lifts the sandbox only if that is what was asked for, or if there is none."""
        if outside and not approved:
            raise NeedsApprovalError("it would run outside the sandbox")
        async with self._preparing:
            if not self._folder:
                self._bench.cleanup.push_async_callback(to_thread.run_sync, self._remove_folder)
            wanted = self._wanted = self._wanted or await to_thread.run_sync(self._prepare)
        if outside or wanted.backend == "none":
            reason = "the sandbox is turned off"
        elif wanted.access.level(self._workspace.root) == HIDDEN:
            reason = "the workspace is itself a folder that the sandbox hides"
        else:
            try:
                return await to_thread.run_sync(choose, wanted)
            except NoSandboxError as error:
                reason = f"no sandbox works here ({error})"
        if not approved:
            raise NeedsApprovalError(reason)
        return replace(wanted, backend="none", network=True)

    async def start(
        self,
        enclosure: Enclosure,
        argv: list[str],
        folder: str,
        *,
        with_input: bool = False,
        descriptors: tuple[int, ...] = (),
    ) -> Command:
        environment = await to_thread.run_sync(environment_for, self._workspace, enclosure)
        try:
            started = await to_thread.run_sync(
                lambda: enclosure.start(argv, folder, environment, with_input=with_input, descriptors=descriptors)
            )
        except OSError as error:
            raise ToolError(f"The command could not be started: {error}") from None
        return Command(started, enclosure, self._workspace.output_chars)

    def _prepare(self) -> Enclosure:
        try:
            self._folder = tempfile.TemporaryDirectory(prefix="", dir=_all_tasks(), ignore_cleanup_errors=True)
        except OSError as error:
            raise ToolError(f"Commands need a temporary folder: {error}. Set TMPDIR for the worker.") from None
        temporary, settings = Path(self._folder.name), self._workspace.sandbox
        bwrap = trusted_program("bwrap", self._workspace)
        access = access_for(self._workspace, temporary, self._bench.own(ReadOnly).paths)
        tracked = tracked_hidden_files(self._workspace)
        return Enclosure(settings.backend, access, temporary, settings.network, bwrap, tracked)

    def _remove_folder(self) -> None:
        if self._folder:
            self._folder.cleanup()


def _all_tasks() -> Path:
    """One folder holds the temporary folders of all this user's tasks, so that one rule hides them from each other."""
    folder = Path(tempfile.gettempdir()).resolve() / f"retinue-tasks-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is not private to this user")
    return folder
