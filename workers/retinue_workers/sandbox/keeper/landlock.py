"""Landlock: what the kernel lets the command do by itself. A rule opens a whole tree, and none can close part of it."""

import os
import stat
import struct

from . import kernel
from .plan import HIDDEN, Access, Plan, lineage

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES, _MAKE_SOCKET, _TRUNCATE, _RESOLVE_UNIX = 1 << 6 | 1 << 11, 1 << 9, 1 << 14, 1 << 16
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_CONNECT_TCP, _SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 0b10, 0b11

# The versions of Landlock that brought each of these.
MOVES, TRUNCATION, TCP, SCOPES, UNIX_SOCKETS = 2, 3, 4, 6, 9

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")


def version() -> int:
    try:
        return kernel.call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict(plan: Plan, *, no_connections: bool) -> None:
    abi = version()
    handled = (_TRUNCATE - 1) | (_TRUNCATE if abi >= TRUNCATION else 0) | (_RESOLVE_UNIX if abi >= UNIX_SOCKETS else 0)
    network = _CONNECT_TCP if no_connections and abi >= TCP else 0
    attributes = struct.pack("3Q", handled, network, _SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if abi >= SCOPES else 0)
    ruleset = kernel.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    # With bubblewrap, /dev is the command's own. The host's has disks, and other people's terminals.
    mounted = plan.backend == "bubblewrap"
    _allow(ruleset, "/", _READ_DIR)
    for path in _readable(plan.access, plan.uncovered() + ([] if mounted else ["/dev"])):
        _allow(ruleset, path, _READ_FILE | _EXECUTE)
    for path in (*plan.access.open_folders, *(["/dev"] if mounted else _DEVICES)):
        # Sockets that the command makes itself need no right, and no others are to be reached.
        _allow(ruleset, path, handled & ~_MAKE_DEVICES & ~_RESOLVE_UNIX)
    kernel.call("syscall", _RESTRICT_SELF, ruleset, 0)


def make_sockets_only_in(folder: str) -> None:
    """For the calling thread, for good."""
    ruleset = kernel.call("syscall", _CREATE_RULESET, struct.pack("Q", _MAKE_SOCKET), 8, 0)
    try:
        _allow(ruleset, folder, _MAKE_SOCKET)
        kernel.call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _readable(access: Access, closed: list[str]) -> list[str]:
    """Trees that together cover everything else."""
    divided = {folder for path in closed for folder in lineage(path)[1:]}
    trees = {"/", *(path for path in access.rules if access.level(path) != HIDDEN)}
    for folder in divided:
        if access.level(folder) != HIDDEN and "/dev" not in lineage(folder):
            try:
                trees.update(os.path.join(folder, name) for name in os.listdir(folder))
            except OSError:
                continue
    return list(trees.difference(divided, closed))


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISLNK(mode):
        rule = struct.pack("=Qi", rights if stat.S_ISDIR(mode) else rights & _FILE_RIGHTS, descriptor)
        kernel.call("syscall", _ADD_RULE, ruleset, 1, rule, 0)
    os.close(descriptor)
