"""Runs git outside the sandbox, on files that agents wrote, without running anything of theirs."""

import fcntl
import os
import re
import shutil
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import DEVNULL, CompletedProcess
from typing import Self

import anyio
import anyio.to_thread

from retinue_protocol.arguments import ToolError

_SECONDS = 600
_OLDEST = (2, 38)  # for merge-tree --write-tree
_INHERITED = ("HOME", "XDG_CONFIG_HOME", "TMPDIR", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_VARIABLES = {
    "LC_ALL": "C",
    "GIT_ALLOW_PROTOCOL": "",
    **{f"GIT_{who}_NAME": "Retinue" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "retinue@localhost" for who in ("AUTHOR", "COMMITTER")},
}
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.ignoreStat": "false",
    "core.safecrlf": "false",
    "core.splitIndex": "false",
    "core.untrackedCache": "false",
    "index.sparse": "false",
    "submodule.recurse": "false",
}
# An agent picks these with .gitattributes, and the user's config may point them at a script in the tree.
_DRIVERS = r"^(filter\..*\.(clean|smudge|process|required)|merge\..*\.driver)$"
_STAND_INS = {"required": "false", "driver": "git merge-file %A %O %B"}


@dataclass(frozen=True)
class Git:
    program: str
    top: Path
    git_dir: Path
    environment: dict[str, str]

    @classmethod
    async def at(cls, top: Path, git_dir: Path | None) -> Self:
        """With `git_dir` given, the `.git` in `top` is never read."""
        program, search_path = await anyio.to_thread.run_sync(_program)
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        git = cls(program, top, top / ".git", environment | _VARIABLES | {"PATH": search_path} | _config(_SETTINGS))
        git_dir = git_dir or Path(await git.line("rev-parse", "--absolute-git-dir"))
        git = replace(git, git_dir=git_dir).given(GIT_DIR=str(git_dir), GIT_WORK_TREE=str(top))
        drivers = await git.names("config", "-z", "--name-only", "--get-regexp", _DRIVERS, allow=1)
        off = {key: _STAND_INS.get(key.rpartition(".")[2], "") for key in drivers}
        # Newer git also takes hooks from the config, whatever core.hooksPath says.
        hooks = await git.names("config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.command$", allow=1)
        off |= {f"{key.removesuffix('command')}enabled": "false" for key in hooks}
        return git.given(**_config(_SETTINGS | off))

    def given(self, **variables: str) -> Self:
        return replace(self, environment=self.environment | variables)

    async def run(self, *arguments: str, feed: Iterable[str] = (), allow: int = 0) -> CompletedProcess[bytes]:
        """`feed` is names for its input. `allow` is an exit status that is an answer, not a failure."""
        data = b"".join(os.fsencode(name) + b"\0" for name in feed)
        with anyio.move_on_after(_SECONDS):
            done = await anyio.run_process(
                [self.program, *arguments],
                input=data or None,
                stdin=None if data else DEVNULL,
                cwd=self.top,
                env=self.environment,
                check=False,
                start_new_session=True,
            )
            if done.returncode in (0, allow):
                return done
            raise ToolError(f"git {arguments[0]} failed in {self.top}: {done.stderr.decode(errors='replace')[-1000:]}")
        raise ToolError(f"git {arguments[0]} took over {_SECONDS} s in {self.top}")

    async def line(self, *arguments: str, allow: int = 0) -> str:
        return os.fsdecode((await self.run(*arguments, allow=allow)).stdout).removesuffix("\n")

    async def names(self, *arguments: str, allow: int = 0) -> list[str]:
        return os.fsdecode((await self.run(*arguments, allow=allow)).stdout).split("\0")[:-1]

    async def find(self, revision: str) -> str:
        """Its hash, or nothing if there is no such revision."""
        return await self.line("rev-parse", "--quiet", "--verify", revision, allow=1)

    async def commit(self, tree: str, parent: str, message: str) -> str:
        """The parent itself, if it has this tree already."""
        if parent and await self.find(f"{parent}^{{tree}}") == tree:
            return parent
        return await self.line("commit-tree", "--no-gpg-sign", "-m", message, *(["-p", parent] if parent else []), tree)

    async def differing(self, old: str, new: str) -> list[str]:
        return await self.names("diff-tree", "-r", "-z", "--name-only", old, new)

    async def stat(self, old: str, new: str) -> str:
        return (await self.line("diff-tree", "-r", "--shortstat", old, new)).strip()

    async def check_version(self) -> None:
        version = await self.line("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
            raise ToolError(f"worktrees need git {_OLDEST[0]}.{_OLDEST[1]} or later, and this is {version}")


@asynccontextmanager
async def locked(folder: Path) -> AsyncIterator[None]:
    """Against other tasks and other orchestrators. The lock ends with its process, so a crash leaves none behind."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        for _ in range(_SECONDS * 50):
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await anyio.sleep(1 / 50)
        else:
            raise ToolError(f"another process keeps {folder} locked")
        yield
    finally:
        os.close(descriptor)


@contextmanager
def explained(failure: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ToolError) as error:
        raise ToolError(f"{failure}: {printable(str(error)).strip()}") from None


def printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _program() -> tuple[str, str]:
    """Folders on the PATH that are in a checkout, such as .venv/bin, are passed over: an agent may write there."""
    places = (Path(os.path.realpath(place)) for place in os.get_exec_path() if place.startswith("/"))
    safe = (str(place) for place in places if not any(os.path.lexists(up / ".git") for up in (place, *place.parents)))
    search_path = os.pathsep.join([*safe, os.defpath])
    if program := shutil.which("git", path=search_path):
        return program, search_path
    raise ToolError("git is not installed")


def _config(settings: dict[str, str]) -> dict[str, str]:
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for n, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{n}": key, f"GIT_CONFIG_VALUE_{n}": value}
    return variables
