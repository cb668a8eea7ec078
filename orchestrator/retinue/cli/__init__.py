"""The `retinue` command. Like every front end, it uses only the public API."""

import os
import sys
from contextlib import ExitStack
from importlib import import_module

from retinue import Launcher, RetinueError, UsageError
from retinue.cli import exits, garbage, imports
from retinue.cli.grammar import parse
from retinue.cli.text import complain


def main() -> None:
    garbage.put_off()
    for name in ("stdin", "stdout", "stderr"):
        # Otherwise the next file that we open would take a closed stream's place.
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), "r" if name == "stdin" else "w"))
    arguments = parse(sys.argv[1:])
    try:
        with ExitStack() as stack:
            if arguments.workers_needed and not getattr(arguments, "url", None):
                # The first worker boots while this process does its own imports.
                arguments.launcher = stack.enter_context(Launcher(head_start=True))
            imports.defer_schemas()
            if not getattr(arguments, "serves_mcp", False):
                imports.leave_out_mcp_server()
            module, _, function = arguments.command.partition(":")
            code = getattr(import_module(f"retinue.cli.{module}"), function)(arguments)
            if not isinstance(code, int):
                code = import_module("retinue.cli.loop").run(code)
        sys.stdout.flush()
    except RetinueError as error:
        complain(str(error))
        code = exits.USAGE if isinstance(error, UsageError) else exits.FAILED
    except KeyboardInterrupt:
        code = exits.INTERRUPTED
    except BrokenPipeError:
        code = exits.FAILED
    sys.stderr.flush()
    # Everything of ours is closed. Tearing the interpreter down would only take time.
    os._exit(code)
