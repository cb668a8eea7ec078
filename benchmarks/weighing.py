"""Memory as the proportional set size, which counts pages that processes share only once. Linux only."""

from contextlib import suppress

import psutil

from benchmarks.workloads import ECHO_SERVER


def megabytes(pid):
    """Of a process and its descendants, less the MCP servers and a scripted model among them."""
    total = 0
    with suppress(psutil.Error):
        top = psutil.Process(pid)
        for process in (top, *top.children(recursive=True)):
            with suppress(psutil.Error):
                words = " ".join(process.cmdline())
                is_scenery = process != top and (str(ECHO_SERVER) in words or "from multiprocessing" in words)
                total += 0 if is_scenery else process.memory_full_info().pss
    return total / 2**20
