"""Bubblewrap: mounts, processes and a network of the command's own. The keeper runs inside."""

from pathlib import Path

from retinue_workers.sandbox.keeper.plan import HIDDEN, READ, WORKSPACE, Access


def options(access: Access, network: bool, tracked: frozenset[str]) -> list[str]:
    """Blocks. A mount on a missing path would leave litter in the workspace, so the keeper alone guards those."""
    found = ["--unshare-pid", "--as-pid-1", "--unshare-ipc", *([] if network else ["--unshare-net"])]
    found += ["--ro-bind", "/", "/"]
    git = {str(Path(path, ".git")): READ for path, level in access.rules.items() if level == WORKSPACE}
    rules = git | access.rules
    own = {"/dev": "--dev", "/proc": "--proc"}
    covers = []
    for name in sorted({*rules, *own} - {"/dev/shm"}):
        path = Path(name)
        if name in own:
            found += [own[name], name]
        elif not _is_there(path):
            continue
        elif rules[name] != HIDDEN:
            found += ["--ro-bind-try" if rules[name] == READ else "--bind-try", name, name]
        elif access.level(str(path.parent)) == HIDDEN:
            continue
        elif path.is_dir():
            found += ["--tmpfs", name]
            covers += ["--remount-ro", name]
        else:
            # Git gives up on a tracked file that has become a device, so Landlock hides that one instead.
            found += ["--ro-bind", name if name in tracked and _has_landlock() else "/dev/null", name]
    return [*found, *covers, "--chdir", "/", "--"]


def _has_landlock() -> bool:
    from retinue_workers.sandbox.keeper import landlock

    return landlock.version() >= landlock.MOVES


def _is_there(path: Path) -> bool:
    try:
        return path.exists() and not path.is_symlink()
    except PermissionError:
        return False
