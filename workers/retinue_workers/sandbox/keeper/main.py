"""Starts the command, and ends all its processes once it exits or the worker lets go of the lifeline."""

import _signal as signal  # type: ignore[import-not-found]
import marshal
import os
import select
import sys

from .plan import Plan

_LINUX = sys.platform == "linux"
_COULD_NOT_START = 126


def main() -> None:
    plan_descriptor, inherited = map(int, sys.argv[-2:])
    with os.fdopen(plan_descriptor, "rb") as file:
        plan = Plan(**marshal.load(file))
    lifeline = os.dup(inherited)  # a busy worker's descriptors have numbers too high for select
    os.close(inherited)
    wakeups, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    try:
        command = _start(plan)
    except OSError as error:
        _give_up(error)
    status = None
    while status is None and lifeline not in select.select([lifeline, wakeups], [], [])[0]:
        os.read(wakeups, 4096)
        status = _reap()[0].get(command)
    _end_all(command)
    code = -signal.SIGKILL if status is None else os.waitstatus_to_exitcode(status)
    os._exit(code if code >= 0 else 128 - code)


def _start(plan: Plan) -> int:
    confinement = None
    if _LINUX:
        from . import kernel

        kernel.adopt_orphans()
    if plan.backend in ("bubblewrap", "landlock"):
        from .confinement import Confinement

        confinement = Confinement(plan)
    if command := os.fork():
        if confinement:
            confinement.serve()
        return command
    try:
        os.setsid()
        os.chdir(plan.folder)
        # Python ignores these, and the command would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        if confinement:
            confinement.enter()
        os.execve(plan.argv[0], plan.argv, plan.environment)
    except BaseException as error:
        _give_up(error)
    return 0


def _give_up(error: BaseException) -> None:
    os.write(2, f"The command could not be started: {error}\n".encode(errors="replace"))
    os._exit(_COULD_NOT_START)


def _reap() -> tuple[dict[int, int], bool]:
    """The status of each child that has ended, and whether any is left."""
    ended = {}
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = child[1]
    except ChildProcessError:
        return ended, False
    return ended, True


def _end_all(command: int) -> None:
    """On Linux, a process that left the group becomes our child when its parent dies, so each round gets a layer."""
    _kill(-command)
    while _reap()[1]:
        if not any([_kill(child) for child in (_children() if _LINUX else [command])]):  # noqa: C419
            return
        select.select([], [], [], 0.002)


def _kill(target: int) -> bool:
    try:
        os.kill(target, signal.SIGKILL)
    except OSError:
        return False
    return True


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue
    return found
