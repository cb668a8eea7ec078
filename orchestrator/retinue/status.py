"""An orchestrator's state at one moment."""

from retinue.runs.services import Services
from retinue_protocol.record import Record


class ServerState(Record):
    name: str
    state: str
    tools: int
    error: str | None


class WorkerState(Record):
    name: str
    remote: bool
    draining: bool
    running: int
    capacity: int
    load: float
    labels: tuple[str, ...]


class Status(Record):
    runs: tuple[str, ...]
    tasks_running: int
    tasks_waiting: int
    """For children or a person."""
    tasks_queued: int
    servers: tuple[ServerState, ...]
    workers: tuple[WorkerState, ...]


def status_of(services: Services) -> Status:
    scheduler, catalogue = services.dispatcher.scheduler, services.toolbox.catalogue
    states = [entry.state.name for entry in scheduler.tasks.values()]
    owners = [tool.server for tool in catalogue.tools.values()]
    return Status(
        runs=tuple(services.runs),
        tasks_running=states.count("RUNNING"),
        tasks_waiting=states.count("WAITING"),
        tasks_queued=states.count("QUEUED"),
        servers=tuple(
            ServerState(name=key, state=server.state, tools=owners.count(key), error=server.error)
            for key, server in catalogue.servers.items()
        ),
        workers=tuple(
            WorkerState(
                name=name,
                remote=peer.is_remote,
                draining=peer.is_draining,
                running=scheduler.seats[name].running,
                capacity=scheduler.seats[name].offer.capacity,
                load=round(peer.load, 3),
                labels=tuple(sorted(scheduler.seats[name].offer.labels)),
            )
            for name, peer in services.dispatcher.peers.items()
        ),
    )
