"""`python -m retinue_workers ADDRESS NAME`, with the join secret as the first line of standard input."""

import gc
import os
import resource
import sys
from contextlib import suppress


def main() -> None:
    # Imports make no garbage, and collecting during them takes a tenth of the start-up time.
    gc.disable()
    # aiohttp loads the system's certificates twice as it is imported. We load them when an endpoint needs them.
    bundle, os.environ["SSL_CERT_FILE"] = os.environ.get("SSL_CERT_FILE"), os.devnull
    import anyio

    from retinue_workers.worker import RefusedError, work

    del os.environ["SSL_CERT_FILE"]
    os.environ.update({"SSL_CERT_FILE": bundle} if bundle else {})
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()

    # Each task holds a connection to its model, and the usual soft limit is 256 or 1,024 descriptors.
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 10_240), hard))

    address, name = sys.argv[1:]
    try:
        anyio.run(work, address, name, sys.stdin.readline().strip(), backend_options={"use_uvloop": True})
    except* RefusedError as refusals:
        sys.exit(f"the orchestrator refused this worker: {refusals.exceptions[0]}")
    # The orchestrator is waiting, and there is nothing left for the interpreter to tidy.
    os._exit(0)


if __name__ == "__main__":
    main()
