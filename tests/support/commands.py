"""A real workspace and home in a temporary folder, and a bench on which to run commands there."""

import errno
import os
import shutil
import struct
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
import psutil
import pytest

from retinue_protocol.workspace import Sandbox, Workspace
from retinue_protocol.workspace_tools import ExecuteCode, ProcessManage, Terminal
from retinue_workers.tools.bench import Bench, NeedsApprovalError
from retinue_workers.tools.code import execute_code
from retinue_workers.tools.terminal import process_manage, terminal

BACKENDS = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock", "bubblewrap alone"]


class Site:
    has_landlock = True

    def __init__(self, folder, monkeypatch, backend):
        self.folder, self.backend = folder.resolve(), backend
        self.root, self.home = self.folder / "project", self.folder / "home"
        self.root.mkdir()
        self.home.mkdir()
        monkeypatch.setenv("HOME", str(self.home))
        monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
        monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")  # noqa: PTH120

    def workspace(self, *, network=False, writable=(), **settings):
        for name in {"hidden", "read_only", "extra_folders"} & set(settings):
            settings[name] = tuple(map(str, settings[name]))
        sandbox = Sandbox(backend=self.backend, network=network, writable=tuple(map(str, writable)))
        return Workspace(root=str(self.root), sandbox=sandbox, **settings)

    @asynccontextmanager
    async def attempt(self, call=None, **settings):
        async with AsyncExitStack() as cleanup, anyio.create_task_group() as group:
            yield Attempt(Bench(self.workspace(**settings), group, cleanup, call))
            group.cancel_scope.cancel()

    async def run(self, command, **settings):
        async with self.attempt(**settings) as attempt:
            return await attempt.run(command)

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *identity, *map(str, arguments)], cwd=self.root, text=True)

    def repository(self):
        (self.root / "a.txt").write_text("one\n")
        self.git("init", "-q")
        self.git("add", ".")
        self.git("commit", "-qm", "Start")


class Attempt:
    def __init__(self, bench):
        self.bench = bench

    async def run(self, command, *, approved=False, **arguments):
        return await terminal(Terminal(command=command, **arguments), self.bench, approved)

    async def manage(self, action, session_id="p1", **arguments):
        arguments = ProcessManage(action=action, session_id=session_id, **arguments)
        return (await process_manage(arguments, self.bench, False)).text

    async def script(self, code, *, approved=False):
        return await execute_code(ExecuteCode(code=code), self.bench, approved)


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site(tmp_path, monkeypatch, "auto")


@pytest.fixture(params=BACKENDS)
async def each_site(request, tmp_path, monkeypatch):
    """One for each backend. Bubblewrap can't start in most containers; CI must have at least the other."""
    site = Site(tmp_path, monkeypatch, request.param.split()[0])
    if request.param == "bubblewrap alone":
        without_landlock(site, monkeypatch)
    try:
        await site.run("true")
    except BaseExceptionGroup as group:
        if not group.subgroup(NeedsApprovalError) or (os.environ.get("CI") and site.backend != "bubblewrap"):
            raise
        pytest.skip(str(group.exceptions[0]))
    return site


def without_landlock(site, monkeypatch):
    """As on a kernel that lacks it: bwrap adds a filter by which landlock_create_ruleset fails with ENOSYS."""
    folder = site.folder / "programs"
    folder.mkdir()
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (0x06, 0, 0, 0x50000 | errno.ENOSYS), (0x06, 0, 0, 0x7FFF0000)]
    (folder / "filter").write_bytes(b"".join(struct.pack("HBBI", *step) for step in steps))
    real = shutil.which("bwrap") or "false"
    (folder / "bwrap").write_text(f'#!/bin/bash\nexec {{n}}<{folder}/filter\nexec {real} --seccomp $n "$@"\n')
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    monkeypatch.setattr("retinue_workers.sandbox.keeper.landlock.version", lambda: 0)
    site.has_landlock = False


def sleepers(mark):
    """The live processes that were started as `sleep MARK`."""
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", mark]]


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.02)
