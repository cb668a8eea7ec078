"""The worker's entry point. The orchestrator starts it with --local, and `retinue worker` with --connect."""

import argparse
import gc
import os
import resource
from contextlib import suppress


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "retinue worker",
        description="Run agents for an orchestrator on another machine. It needs no config and no keys.",
        epilog="example: retinue worker --connect tcp://lead:7411 --secret-file /run/join --workspace /srv/repo",
    )
    add = parser.add_argument
    add("--connect", metavar="tcp://HOST:PORT", help="the address that the orchestrator listens on")
    add("--secret-file", metavar="FILE", help="holds the join secret (default: the variable RETINUE_JOIN_SECRET)")
    add("--name", help="how it is shown (default: the host's name)")
    add("--capacity", type=int, default=1024, metavar="N", help="how many tasks it runs at once (default: 1024)")
    add("--label", action="append", default=[], help="something that tasks may ask for, such as gpu; repeatable")
    add(
        "--workspace",
        action="append",
        default=[],
        metavar="FOLDER",
        help="a folder that it shares with the orchestrator, under the same path; repeatable",
    )
    add("--status-file", metavar="FILE", help="for health checks: rewritten each second as waiting, joined or draining")
    add("--local", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.local and not _is_address(arguments.connect or ""):
        parser.error("--connect needs an address such as tcp://orchestrator:7411")
    if arguments.capacity < 1:
        parser.error("--capacity has to be at least 1")
    arguments.label = [name.strip() for names in arguments.label for name in names.split(",") if name.strip()]
    return arguments


def _is_address(text: str) -> bool:
    host, _, port = text.removeprefix("tcp://").rpartition(":")
    return text.startswith("tcp://") and bool(host) and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 2**16


def main() -> None:
    arguments = _arguments()
    # Imports make no garbage, and collecting during them takes a tenth of the start-up time.
    gc.disable()
    # aiohttp loads the system's certificates twice as it is imported. We load them when an endpoint needs them.
    bundle, os.environ["SSL_CERT_FILE"] = os.environ.get("SSL_CERT_FILE"), os.devnull
    import anyio

    from retinue_workers.joining import join

    del os.environ["SSL_CERT_FILE"]
    os.environ.update({"SSL_CERT_FILE": bundle} if bundle else {})
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()

    # Each task holds a connection to its model, and the usual soft limit is 256 or 1,024 descriptors.
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 10_240), hard))

    anyio.run(join, arguments, backend_options={"use_uvloop": True})


if __name__ == "__main__":
    main()
