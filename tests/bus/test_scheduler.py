from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from retinue.bus.needs import Needs, Offer
from retinue.bus.scheduler import Begin, Blame, Interrupt, Scheduler, State, Wake

ANY = Needs()
GPU = Needs(frozenset({"gpu"}))
LIMITS = {"narrow": 1, "wide": 3}


def begun(instructions):
    return [instruction.task for instruction in instructions if isinstance(instruction, Begin)]


def test_a_waiting_parent_gives_its_slot_to_its_child_and_gets_it_back():
    scheduler = Scheduler()
    scheduler.worker_joined("w", Offer(10))
    assert scheduler.submitted("parent", "run", 1, ANY) == [Begin("parent", "w")]
    assert scheduler.submitted("child", "run", 1, ANY) == []
    assert scheduler.waits("parent") == [Begin("child", "w")]
    assert scheduler.wakes("parent") == []
    assert scheduler.finished("child") == [Wake("parent")]


def test_a_wide_run_does_not_starve_a_small_one():
    scheduler = Scheduler()
    for n in range(100):
        scheduler.submitted(f"wide {n}", "wide", 100, ANY)
    scheduler.submitted("small", "small", 100, ANY)
    assert begun(scheduler.worker_joined("w", Offer(2))) == ["wide 0", "small"]


def test_a_task_that_can_run_nowhere_holds_up_no_other():
    scheduler = Scheduler()
    scheduler.worker_joined("plain", Offer(5, workspaces=("/srv/app",)))
    assert scheduler.submitted("gpu", "run", 5, GPU) == []
    assert scheduler.submitted("elsewhere", "run", 5, Needs(workspace="/srv/apple")) == []
    assert begun(scheduler.submitted("inside", "run", 5, Needs(workspace="/srv/app/src"))) == ["inside"]
    assert scheduler.worker_joined("big", Offer(5, GPU.labels, ())) == [Begin("gpu", "big")]


def test_a_task_that_kills_every_worker_is_blamed_alone():
    scheduler = Scheduler()
    for name in [*map(str, range(20)), "poison", *map(str, range(20, 40))]:
        scheduler.submitted(name, "run", 100, ANY)
    blamed, finished = [], []
    for worker in map(str, range(20)):
        running = begun(scheduler.worker_joined(worker, Offer(100)))
        while running and "poison" not in running:
            finished.append(running.pop())
            running += begun(scheduler.finished(finished[-1]))
        blamed += [i.task for i in scheduler.worker_lost(worker, "died") if isinstance(i, Blame)]
    assert (blamed, len(finished)) == (["poison"], 40)


class Cluster(RuleBasedStateMachine):
    """Any event may name any task or worker at any time, so each is also repeated, late or never sent."""

    tasks = st.integers(0, 7).map(str)
    workers = st.sampled_from("abc")

    def __init__(self):
        super().__init__()
        self.scheduler = Scheduler()
        self.accepted = {}
        self.ended = Counter()
        self.attempt_on = {}
        self.offers = {}

    def follow(self, instructions):
        for instruction in instructions:
            assert instruction.task in self.accepted and not self.ended[instruction.task]
            match instruction:
                case Begin(task, worker):
                    assert task not in self.attempt_on, "two attempts at once"
                    assert self.offers[worker].meets(self.accepted[task])
                    assert not self.scheduler.seats[worker].draining
                    self.attempt_on[task] = worker
                case Wake(task):
                    assert task in self.attempt_on
                case Interrupt(task):
                    del self.attempt_on[task]
                case Blame(task):
                    self.ended[task] += 1

    @rule(lane=st.sampled_from(list(LIMITS)), needs=st.sampled_from([ANY, ANY, GPU]))
    def submit(self, lane, needs):
        task = str(len(self.accepted))
        self.accepted[task] = needs
        self.follow(self.scheduler.submitted(task, lane, LIMITS[lane], needs))

    @rule(task=tasks, event=st.sampled_from(["waits", "wakes", "progressed"]))
    def hear(self, task, event):
        self.follow(getattr(self.scheduler, event)(task))

    @rule(task=tasks)
    def move(self, task):
        self.follow(self.scheduler.moves(task, "asked"))

    @rule(task=tasks)
    def finish(self, task):
        if task in self.accepted and not self.ended[task]:
            self.ended[task] += 1
        self.attempt_on.pop(task, None)
        self.follow(self.scheduler.finished(task))

    @rule(worker=workers, capacity=st.integers(1, 3), labels=st.sampled_from([ANY.labels, GPU.labels]))
    def join(self, worker, capacity, labels):
        self.offers.setdefault(worker, Offer(capacity, labels))
        self.follow(self.scheduler.worker_joined(worker, Offer(capacity, labels)))

    @rule(worker=workers)
    def drain(self, worker):
        self.follow(self.scheduler.worker_drains(worker))

    @rule(worker=workers, times=st.integers(1, 6))
    def crash(self, worker, times):
        for again in range(times):
            if again:
                self.join(worker, 3, ANY.labels)
            self.offers.pop(worker, None)
            self.follow(self.scheduler.worker_lost(worker, "died"))
            assert worker not in self.attempt_on.values()

    @invariant()
    def no_task_is_lost(self):
        assert set(self.scheduler.tasks) == {task for task in self.accepted if not self.ended[task]}
        assert {task: e.seat.name for task, e in self.scheduler.tasks.items() if e.seat} == self.attempt_on

    @invariant()
    def slots_are_counted_right(self):
        running = [entry for entry in self.scheduler.tasks.values() if entry.state is State.RUNNING]
        for lane in self.scheduler.lanes.values():
            assert lane.running == sum(entry.lane is lane for entry in running) <= lane.limit
        for seat in self.scheduler.seats.values():
            assert seat.running == sum(entry.seat is seat for entry in running)

    @invariant()
    def nothing_waits_that_could_run(self):
        entries = self.scheduler.tasks.values()
        if all(entry.deaths < 2 for entry in entries):
            for entry in entries:
                if entry.state is State.QUEUED and entry.lane.running < entry.lane.limit:
                    assert not entry.seat
                    assert not any(s.suits(entry) and s.has_room_for(entry) for s in self.scheduler.seats.values())

    def teardown(self):
        """Given one healthy worker, every task ends, once, and nothing is left behind."""
        for worker in list(self.offers):
            self.crash(worker, 1)
        self.join("healthy", 2, GPU.labels)
        while self.attempt_on:
            self.finish(next(iter(self.attempt_on)))
        assert self.ended == Counter(self.accepted.keys())
        assert not self.scheduler.tasks and not self.scheduler.lanes


TestCluster = Cluster.TestCase
TestCluster.settings = settings(max_examples=150, stateful_step_count=40)
