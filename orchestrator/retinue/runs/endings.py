"""Why a task or a run stops."""

from retinue.tasks import Status


class Ending(Exception):
    """Raised inside a task to end it, or handed to one from outside."""

    def __init__(self, status: Status, reason: str | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason
