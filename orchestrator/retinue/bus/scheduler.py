"""Decides which task runs where, and when. Events go in and instructions come out; it does no I/O."""

from collections import OrderedDict
from dataclasses import dataclass, field
from enum import Enum, auto

# A task that was on workers as they died may be what kills them. With each death it gets less company,
# until it is alone and can be blamed. Any progress clears its record.
_COMPANY_AFTER_DEATHS = {2: 16, 3: 4, 4: 1, 5: 1}
_DEATHS_TO_BLAME = 6


@dataclass(frozen=True, slots=True)
class Begin:
    task: str
    worker: str


@dataclass(frozen=True, slots=True)
class Wake:
    task: str


@dataclass(frozen=True, slots=True)
class Interrupt:
    """The task's attempt went with its worker."""

    task: str
    worker: str


@dataclass(frozen=True, slots=True)
class Blame:
    """The task keeps killing workers, and is no longer scheduled."""

    task: str


Instruction = Begin | Wake | Interrupt | Blame


class State(Enum):
    QUEUED = auto()
    RUNNING = auto()
    WAITING = auto()


@dataclass(slots=True, eq=False)
class Lane:
    """Tasks that share a limit. Lanes take turns, so a wide run does not starve a small one."""

    limit: float
    running: int = 0
    members: int = 0
    queue: "OrderedDict[str, Entry]" = field(default_factory=OrderedDict)


@dataclass(slots=True, eq=False)
class Seat:
    name: str
    capacity: int
    tasks: "dict[str, Entry]" = field(default_factory=dict)
    running: int = 0
    suspects: "set[Entry]" = field(default_factory=set)

    def admits(self, entry: "Entry") -> bool:
        company = (_COMPANY_AFTER_DEATHS.get(other.deaths, self.capacity) for other in (entry, *self.suspects))
        return self.running < min(self.capacity, *company)


@dataclass(slots=True, eq=False)
class Entry:
    task: str
    lane_name: str
    lane: Lane
    state: State = State.QUEUED
    seat: Seat | None = None
    deaths: int = 0


class Scheduler:
    def __init__(self) -> None:
        self.tasks: dict[str, Entry] = {}
        self.seats: dict[str, Seat] = {}
        self.lanes: dict[str, Lane] = {}
        self._turns: OrderedDict[Lane, None] = OrderedDict()
        self.starved = False
        """A task could run, but no worker has room for it."""

    def submitted(self, task: str, lane_name: str, limit: float) -> list[Instruction]:
        lane = self.lanes.setdefault(lane_name, Lane(limit))
        lane.members += 1
        entry = self.tasks[task] = Entry(task, lane_name, lane)
        self._enqueue(entry)
        return self._place()

    def waits(self, task: str) -> list[Instruction]:
        """It waits for children or a person, and holds no slot meanwhile."""
        if (entry := self.tasks.get(task)) and entry.state is State.RUNNING:
            self._vacate(entry)
            entry.state = State.WAITING
        return self._place()

    def wakes(self, task: str) -> list[Instruction]:
        if (entry := self.tasks.get(task)) and entry.state is State.WAITING:
            self._enqueue(entry, first=True)
        return self._place()

    def progressed(self, task: str) -> list[Instruction]:
        entry = self.tasks.get(task)
        if not entry or not entry.deaths:
            return []
        entry.deaths = 0
        if entry.seat:
            entry.seat.suspects.discard(entry)
        return self._place()

    def finished(self, task: str) -> list[Instruction]:
        if entry := self.tasks.get(task):
            self._remove(entry)
        return self._place()

    def worker_joined(self, worker: str, capacity: int) -> list[Instruction]:
        self.seats.setdefault(worker, Seat(worker, capacity))
        return self._place()

    def worker_lost(self, worker: str) -> list[Instruction]:
        seat = self.seats.pop(worker, None)
        if seat is None:
            return []
        instructions: list[Instruction] = []
        alone = seat.running == 1
        for entry in reversed(list(seat.tasks.values())):
            instructions.append(Interrupt(entry.task, worker))
            if entry.state is State.RUNNING:
                self._vacate(entry)
                entry.deaths = min(entry.deaths + 1, _DEATHS_TO_BLAME - (not alone))
            entry.seat = None
            self._enqueue(entry, first=True)
            if entry.deaths == _DEATHS_TO_BLAME:
                self._remove(entry)
                instructions.append(Blame(entry.task))
        return instructions + self._place()

    def _enqueue(self, entry: Entry, *, first: bool = False) -> None:
        entry.state = State.QUEUED
        entry.lane.queue[entry.task] = entry
        entry.lane.queue.move_to_end(entry.task, last=not first)
        self._turns[entry.lane] = None

    def _vacate(self, entry: Entry) -> None:
        assert entry.seat
        entry.seat.running -= 1
        entry.seat.suspects.discard(entry)
        entry.lane.running -= 1
        self._turns[entry.lane] = None

    def _remove(self, entry: Entry) -> None:
        if entry.state is State.RUNNING:
            self._vacate(entry)
        if entry.seat:
            del entry.seat.tasks[entry.task]
        del self.tasks[entry.task]
        entry.lane.queue.pop(entry.task, None)
        entry.lane.members -= 1
        if not entry.lane.members:
            del self.lanes[entry.lane_name]

    def _place(self) -> list[Instruction]:
        instructions: list[Instruction] = []
        self.starved = False
        while self._turns:
            lane = next(iter(self._turns))
            if not lane.queue or lane.running >= lane.limit:
                del self._turns[lane]
                continue
            entry = next(iter(lane.queue.values()))
            # A task that wakes has its conversation on its own worker, so it goes on there however full that is.
            seat = entry.seat or self._roomiest(entry)
            if seat is None:
                self.starved = True
                break
            instructions.append(Wake(entry.task) if entry.seat else Begin(entry.task, seat.name))
            self._seat(entry, seat)
            self._turns.move_to_end(lane)
        return instructions

    def _roomiest(self, entry: Entry) -> Seat | None:
        seats = (seat for seat in self.seats.values() if seat.admits(entry))
        return min(seats, key=lambda seat: seat.running / seat.capacity, default=None)

    def _seat(self, entry: Entry, seat: Seat) -> None:
        del entry.lane.queue[entry.task]
        entry.state, entry.seat = State.RUNNING, seat
        entry.lane.running += 1
        seat.tasks[entry.task] = entry
        seat.running += 1
        if entry.deaths in _COMPANY_AFTER_DEATHS:
            seat.suspects.add(entry)
