"""The progress bar of `retinue map`, for a terminal only."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from retinue import Answer, Ask, Question
from retinue.cli.display.wording import spent
from retinue.frontends.rows.running import Tally


class Bar:
    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
        self._progress = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
        self._task = self._progress.add_task("", total=tally.due)
        self._questions = 0

    def __enter__(self) -> None:
        self._progress.start()

    def __exit__(self, *_: object) -> None:
        self._progress.stop()

    def making_way_for(self, ask: Ask) -> Ask:
        async def asking(question: Question) -> Answer | bool | str:
            self._questions += 1
            self._progress.stop()
            try:
                return await ask(question)
            finally:
                self._questions -= 1
                if not self._questions:
                    self._progress.start()

        return asking

    def update(self) -> None:
        tally = self._tally
        description = f"{tally.failed:,} failed, {spent(tally.usage)}"
        self._progress.update(self._task, completed=tally.statuses.total(), description=description)
