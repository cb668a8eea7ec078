"""`retinue serve`."""

import signal
import warnings
from argparse import Namespace

from pydantic.warnings import UnsupportedFieldAttributeWarning

from retinue import UsageError
from retinue.cli import exits, loop
from retinue.cli.text import complain, show
from retinue.frontends.cron import Job
from retinue.frontends.service import credentials, listening, serving


def serve(arguments: Namespace) -> int:
    # FastAPI hides this warning about its own fields as it defines a route, but our schemas are built at first use.
    warnings.simplefilter("ignore", UnsupportedFieldAttributeWarning)
    code = loop.run(_serve(arguments))
    # SIGTERM is how a service is meant to end, and supervisors take any other code for a crash.
    return exits.COMPLETED if code == 128 + signal.SIGTERM else code


async def _serve(arguments: Namespace) -> int:
    orchestrator = loop.orchestrator_for(arguments)
    settings = orchestrator.config.serve
    workers = orchestrator.config.workers.count if arguments.workers is None else arguments.workers
    join_at = arguments.listen or settings.listen
    if workers == 0 and not join_at:
        raise UsageError("with no worker of its own, the service needs --listen tcp://HOST:PORT for remote ones")
    for name in () if arguments.workspace else orchestrator.config.cron:
        Job(orchestrator, name).refuse_home()
    host, port = arguments.host or settings.host, settings.port if arguments.port is None else arguments.port
    with listening.bind(host, port) as listener:
        async with orchestrator:
            token, source = credentials.obtain(orchestrator, arguments.token_file, "RETINUE_TOKEN", "token")
            lines = [f"Serving on {listening.url_of(listener)} with the token in {source}"]
            if join_at:
                secret, source = credentials.obtain(
                    orchestrator, arguments.secret_file, "RETINUE_JOIN_SECRET", "join-secret"
                )
                lines.append(
                    f"Workers join at {orchestrator.admit_workers(join_at, secret)} with the secret in {source}"
                )
            run_arguments = loop.run_arguments(arguments) | {"front_end": "api"}
            orchestrator.check(**run_arguments)  # or it would report ready, and refuse every run
            show("\n".join(lines))
            await serving.serve(orchestrator, run_arguments, listener, token, has_workers=workers != 0, log=complain)
    return exits.COMPLETED
