"""When the command collects garbage. That is a choice for the whole process, so the library never makes it."""

import gc
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from retinue import Event

_AT_START = 400_000


def put_off() -> None:
    """Start-up makes many objects and next to no garbage. Collecting at the usual rate adds a tenth to its time."""
    gc.set_threshold(_AT_START)


def take_up(event: "Event") -> None:
    """A listener. By the first result, what has been loaded is there to stay, and is not looked at again."""
    if event.type in ("call_finished", "task_finished") and gc.get_threshold()[0] == _AT_START:
        gc.freeze()
        gc.set_threshold(20_000, 2, 2)
