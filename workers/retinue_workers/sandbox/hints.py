"""Tells the model of the sandbox when a command seems to have failed on it. A program's own message never does."""

import re

from retinue_workers.sandbox.keeper.plan import HIDDEN
from retinue_workers.sandbox.launch import Enclosure

_REFUSALS = re.compile(
    "permission denied|read-only file system|not permitted|cross-device|out of pty|unreachable|resolve host|"
    "name resolution|connection refused|(could not|couldn't|failed to) connect|ECONNREFUSED|ENETUNREACH|EAI_AGAIN",
    re.IGNORECASE,
)


def hint_for(output: str, enclosure: Enclosure) -> str:
    """A line to add to a failed command's output, or nothing."""
    if enclosure.backend == "none" or not _REFUSALS.search(output):
        return ""
    facts = [
        "A command writes only in the workspace, less .git, hooks and Retinue's own Python, and in $TMPDIR.",
        "Those two count as different devices. It can't read credentials.",
    ]
    if not enclosure.network:
        facts.append("It reaches only servers that the same command started.")
    if _delays_new_programs(enclosure):
        facts.append("A program that it has just built may start only from the next command on.")
    return f"\n[The sandbox may be the cause. {' '.join(facts)} If you need more, use terminal's outside_sandbox.]"


def _delays_new_programs(enclosure: Enclosure) -> bool:
    """Landlock hides a file by naming its neighbours, and can name only those that exist as a command starts."""
    if enclosure.backend != "landlock":
        return enclosure.backend == "bubblewrap" and bool(enclosure.tracked)
    access = enclosure.access
    return any(level == HIDDEN and access.is_brokered(path) for path, level in access.rules.items())
