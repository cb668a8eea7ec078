"""The variables that a command gets. In a worktree they lead to the task's files, and not to its parent's."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from retinue_protocol.workspace import Workspace
from retinue_workers.sandbox.keeper.plan import WORKSPACE, WRITE
from retinue_workers.sandbox.launch import Enclosure
from retinue_workers.tools.paths import own

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ")
_INHERITED_PREFIXES = ("LC_", "XDG_")
_FOR_THE_NETWORK = ("_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_UNATTENDED = {"TERM": "dumb", "PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "PYTHONUNBUFFERED": "1"}
_MAPPING = re.compile(r"^MAPPING\b.*", re.MULTILINE)
_PACKAGE = re.compile(r": '(/[^']+)'")
_LONGEST_RECORD = 1 << 16


def environment_for(workspace: Workspace, enclosure: Enclosure) -> dict[str, str]:
    """Blocks."""
    found = {
        name: value
        for name, value in os.environ.items()
        if name in _INHERITED
        or name.startswith(_INHERITED_PREFIXES)
        or (enclosure.network and name.upper().endswith(_FOR_THE_NETWORK))
    }
    found |= _UNATTENDED | workspace.environment
    if workspace.aliases:
        found |= _for_a_worktree(workspace, {"PATH": found.get("PATH", os.defpath)} | workspace.environment)
    if enclosure.backend != "none":
        found |= _spare_caches(found, workspace.root, enclosure)
    found["TMPDIR"] = str(enclosure.temporary)
    return found | {name: os.environ[name] for name in ["RETINUE_OWNER"] if name in os.environ}


def _spare_caches(given: dict[str, str], root: str, enclosure: Enclosure) -> dict[str, str]:
    """These tools fail outright when they can't write their cache. uv puts a `.git` in its own."""
    shared = Path(given.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    caches = (
        ("UV_CACHE_DIR", shared / "uv", WRITE),
        ("GOCACHE", shared / "go-build", WORKSPACE),
        ("npm_config_cache", Path.home() / ".npm", WORKSPACE),
    )
    return {
        name: str(enclosure.temporary / ".cache" / usual.name)
        for name, usual, needed in caches
        if enclosure.access.level(os.path.realpath(Path(root, given.get(name) or usual))) < needed
    }


def _for_a_worktree(workspace: Workspace, given: dict[str, str]) -> dict[str, str]:
    found = {
        name: os.pathsep.join(_copy_of(workspace, entry) or entry for entry in value.split(os.pathsep))
        for name, value in given.items()
    }
    run_folder = next(iter(workspace.aliases))
    # An editable install names the parent's sources, so its tests would pass or fail on the wrong code.
    prefixes = [Path(entry).parent for entry in given["PATH"].split(os.pathsep) if entry.startswith("/")]
    sources = (source for prefix in (*prefixes, Path(run_folder, ".venv")) for source in _editable_sources(prefix))
    if copies := [copy for source in sources if (copy := _copy_of(workspace, source))]:
        found["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, [found.get("PYTHONPATH"), *copies])))
    return found | {"RETINUE_RUN_DIR": run_folder}


def _copy_of(workspace: Workspace, entry: str) -> str | None:
    """The worktree's own version of a path in the parent's folder, if it has one."""
    if not entry.startswith("/") or "\0" in entry:
        return None
    # Not the last step: a virtual environment's python is a link to one outside it.
    path = Path(os.path.realpath(Path(entry).parent), Path(entry).name)
    copy = own(workspace, path)
    return str(copy) if copy != path and os.access(copy, os.F_OK) else None


def _editable_sources(prefix: Path) -> Iterator[str]:
    """The folders that a Python environment imports from: a line each in .pth files, or a map from setuptools."""
    with suppress(OSError):
        for packages in prefix.glob("lib/python*/site-packages"):
            for file in sorted(packages.glob("*.pth")):
                yield from _text_of(file).splitlines()
            for file in sorted(packages.glob("__editable___*_finder.py")):
                for package in _PACKAGE.findall("".join(_MAPPING.findall(_text_of(file)))):
                    yield str(Path(package).parent)


def _text_of(file: Path) -> str:
    try:
        # An agent may have put a named pipe there.
        with os.fdopen(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as stream:
            return os.fsdecode(stream.read(_LONGEST_RECORD) or b"")
    except OSError:
        return ""
