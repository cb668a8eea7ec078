"""Decides which task runs where, and when. Events go in and instructions come out; it does no I/O."""

from collections import OrderedDict
from dataclasses import dataclass, field
from enum import Enum, auto

from retinue.bus.needs import Needs, Offer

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
    """The task's attempt is over, and it will get another."""

    task: str
    reason: str


@dataclass(frozen=True, slots=True)
class Blame:
    """The task keeps killing workers, and is no longer scheduled."""

    task: str
    reason: str


Instruction = Begin | Wake | Interrupt | Blame


class State(Enum):
    QUEUED = auto()
    RUNNING = auto()
    WAITING = auto()


@dataclass(slots=True, eq=False)
class Lane:
    """Tasks that share a limit."""

    name: str
    limit: float
    running: int = 0
    members: int = 0
    queues: "dict[Needs | None, Queue]" = field(default_factory=dict)
    """One for each kind of need, so that a task which can run nowhere holds up no other. None is for waking."""


@dataclass(slots=True, eq=False)
class Queue:
    """Queues take turns, so a wide run does not starve a small one."""

    lane: Lane
    entries: "OrderedDict[str, Entry]" = field(default_factory=OrderedDict)


@dataclass(slots=True, eq=False)
class Seat:
    name: str
    offer: Offer
    tasks: "dict[str, Entry]" = field(default_factory=dict)
    running: int = 0
    suspects: "set[Entry]" = field(default_factory=set)
    draining: bool = False

    def suits(self, entry: "Entry") -> bool:
        return not self.draining and self.offer.meets(entry.needs)

    def has_room_for(self, entry: "Entry") -> bool:
        capacity = self.offer.capacity
        company = (_COMPANY_AFTER_DEATHS.get(other.deaths, capacity) for other in (entry, *self.suspects))
        return self.running < min(capacity, *company)


@dataclass(slots=True, eq=False)
class Entry:
    task: str
    lane: Lane
    needs: Needs
    state: State = State.WAITING
    seat: Seat | None = None
    queue: Queue | None = None
    deaths: int = 0


class Scheduler:
    def __init__(self) -> None:
        self.tasks: dict[str, Entry] = {}
        self.seats: dict[str, Seat] = {}
        self.lanes: dict[str, Lane] = {}
        self.unplaced: list[Entry] = []
        """The first of each queue that could run, but that no worker suits or has room for."""
        self._turns: OrderedDict[Queue, None] = OrderedDict()

    def submitted(self, task: str, lane_name: str, limit: float, needs: Needs) -> list[Instruction]:
        lane = self.lanes.setdefault(lane_name, Lane(lane_name, limit))
        lane.members += 1
        entry = self.tasks[task] = Entry(task, lane, needs)
        self._enqueue(entry, first=False)
        return self._place()

    def waits(self, task: str) -> list[Instruction]:
        """It waits for children or a person, and holds no slot meanwhile."""
        if (entry := self.tasks.get(task)) and entry.state is State.RUNNING:
            self._stand_aside(entry)
        return self._place()

    def wakes(self, task: str) -> list[Instruction]:
        if (entry := self.tasks.get(task)) and entry.state is State.WAITING:
            self._enqueue(entry, first=False)
        return self._place()

    def progressed(self, task: str) -> list[Instruction]:
        entry = self.tasks.get(task)
        if not entry or not entry.deaths:
            return []
        entry.deaths = 0
        if entry.seat:
            entry.seat.suspects.discard(entry)
        return self._place()

    def moves(self, task: str, reason: str) -> list[Instruction]:
        """It leaves its worker through no fault of its own."""
        if not (entry := self.tasks.get(task)) or not entry.seat:
            return []
        self._unseat(entry)
        self._enqueue(entry, first=True)
        return [Interrupt(task, reason), *self._place()]

    def finished(self, task: str) -> list[Instruction]:
        if entry := self.tasks.get(task):
            self._remove(entry)
        return self._place()

    def worker_joined(self, worker: str, offer: Offer) -> list[Instruction]:
        self.seats.setdefault(worker, Seat(worker, offer))
        return self._place()

    def worker_drains(self, worker: str) -> list[Instruction]:
        if seat := self.seats.get(worker):
            seat.draining = True
        return self._place()

    def worker_lost(self, worker: str, reason: str) -> list[Instruction]:
        seat = self.seats.pop(worker, None)
        if seat is None:
            return []
        instructions: list[Instruction] = []
        alone = seat.running == 1
        for entry in reversed(list(seat.tasks.values())):
            instructions.append(Interrupt(entry.task, reason))
            if entry.state is State.RUNNING:
                entry.deaths = min(entry.deaths + 1, _DEATHS_TO_BLAME - (not alone))
            if entry.deaths == _DEATHS_TO_BLAME:
                self._remove(entry)
                instructions.append(Blame(entry.task, reason))
            else:
                self._unseat(entry)
                self._enqueue(entry, first=True)
        return instructions + self._place()

    def _enqueue(self, entry: Entry, *, first: bool) -> None:
        queue = entry.lane.queues.setdefault(None if entry.seat else entry.needs, Queue(entry.lane))
        entry.state, entry.queue = State.QUEUED, queue
        queue.entries[entry.task] = entry
        queue.entries.move_to_end(entry.task, last=not first)
        self._turns[queue] = None

    def _stand_aside(self, entry: Entry) -> None:
        if entry.queue:
            del entry.queue.entries[entry.task]
        elif entry.seat and entry.state is State.RUNNING:
            entry.seat.running -= 1
            entry.seat.suspects.discard(entry)
            entry.lane.running -= 1
            self._turns.update((queue, None) for queue in entry.lane.queues.values() if queue.entries)
        entry.state, entry.queue = State.WAITING, None

    def _unseat(self, entry: Entry) -> None:
        self._stand_aside(entry)
        if entry.seat:
            del entry.seat.tasks[entry.task]
        entry.seat = None

    def _remove(self, entry: Entry) -> None:
        self._unseat(entry)
        del self.tasks[entry.task]
        entry.lane.members -= 1
        if not entry.lane.members:
            del self.lanes[entry.lane.name]

    def _place(self) -> list[Instruction]:
        instructions: list[Instruction] = []
        passed: dict[Queue, Entry] = {}
        # Workers that a suspect is waiting for take nothing new, or they would never empty out.
        held: set[Seat] = set()
        while self._turns:
            queue, _ = self._turns.popitem(last=False)
            if not queue.entries or queue.lane.running >= queue.lane.limit:
                continue
            entry = next(iter(queue.entries.values()))
            # A task that wakes has its conversation on its own worker, so it goes on there however full that is.
            if seat := entry.seat or self._roomiest(entry, held):
                instructions.append(Wake(entry.task) if entry.seat else Begin(entry.task, seat.name))
                self._seat(entry, seat)
                self._turns[queue] = None
            else:
                passed[queue] = entry
        self._turns = OrderedDict.fromkeys(passed)
        self.unplaced = [entry for entry in passed.values() if entry.lane.running < entry.lane.limit]
        return instructions

    def _roomiest(self, entry: Entry, held: set[Seat]) -> Seat | None:
        suited = sorted((s for s in self.seats.values() if s.suits(entry)), key=lambda s: s.running / s.offer.capacity)
        seat = next((seat for seat in suited if seat not in held and seat.has_room_for(entry)), None)
        if seat is None and entry.deaths in _COMPANY_AFTER_DEATHS:
            held.update(suited[:1])
        return seat

    def _seat(self, entry: Entry, seat: Seat) -> None:
        self._stand_aside(entry)
        entry.state, entry.seat = State.RUNNING, seat
        entry.lane.running += 1
        seat.tasks[entry.task] = entry
        seat.running += 1
        if entry.deaths in _COMPANY_AFTER_DEATHS:
            seat.suspects.add(entry)
