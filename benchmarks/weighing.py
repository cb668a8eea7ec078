"""Memory as the proportional set size, which counts pages that processes share only once. Linux only."""

from contextlib import suppress

import psutil

from benchmarks.workloads import ECHO_SERVER


def megabytes(pid):
    """Of a process and its descendants, less the MCP servers, which are the same for everybody."""
    total = 0
    with suppress(psutil.Error):
        top = psutil.Process(pid)
        for process in (top, *top.children(recursive=True)):
            with suppress(psutil.Error):
                total += 0 if str(ECHO_SERVER) in process.cmdline() else process.memory_full_info().pss
    return total / 2**20
