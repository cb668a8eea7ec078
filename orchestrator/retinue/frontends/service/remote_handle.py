"""A hold on a run that goes on in a service."""

import logging
import os
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable
from contextlib import aclosing, suppress
from typing import Any, Generic, TypeVar

import anyio

from retinue import Ask, Event, Question, RetinueError, UsageError
from retinue.errors import for_the_caller
from retinue.frontends.service.bodies import Cancelling, Outcome, Steering, Submission
from retinue.frontends.service.wire import NotFoundError, Wire, error_of, path_of

T = TypeVar("T")
_OF_QUESTIONS = ("question_asked", "question_answered", "run_resumed")
_FOLLOWED = (*_OF_QUESTIONS, "noticed", "attempt_started", "task_finished", "run_finished")
Observe = Callable[[Event], Awaitable[None]]


class RemoteHandle(Generic[T]):
    """Like `Handle`. Its `id` is empty until the service has accepted the run, and a refusal comes with the outcome."""

    def __init__(self, wire: Wire, ask: Ask | None) -> None:
        self.id = ""
        self.is_cancelled = False
        self._wire = wire
        self._ask = ask
        self._runs: list[str] = []
        self._orders: deque[Steering | Cancelling] = deque()
        self._outcome: list[T] = []
        self._error: RetinueError | None = None
        self._done = anyio.Event()
        self._changed = anyio.Event()

    @property
    def done(self) -> bool:
        return self._done.is_set()

    def __await__(self) -> Generator[Any, None, T]:
        return self.result().__await__()

    async def wait(self) -> None:
        await self._done.wait()

    async def result(self) -> T:
        await self.wait()
        if self._error:
            raise self._error
        return self._outcome[0]

    async def events(self, *, after: int = 0, text: bool = False) -> AsyncGenerator[Event]:
        followed = 0
        while followed < len(self._runs) or not self.done:
            if followed == len(self._runs):
                await self._changed.wait()
                continue
            async with aclosing(self._wire.events(self._runs[followed], after, text)) as events:
                async for event in events:
                    yield event
            followed, after = followed + 1, 0

    def steer(self, message: str, task_id: str = "1") -> None:
        if not message.strip():
            raise UsageError("the message is empty")
        if self.done:
            raise UsageError(f"the run {self.id} has no task {task_id} that is still going")
        self._orders.append(Steering(message=message, task_id=task_id))
        self._announce()

    def cancel(self, task_id: str | None = None) -> None:
        self.is_cancelled |= task_id is None
        self._orders.append(Cancelling(task_id=task_id))
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    # The rest is for the client.

    async def drive(self, work: Callable[[], Awaitable[T]]) -> None:
        try:
            self._outcome.append(await work())
        except Exception as error:
            self._error = for_the_caller(error)
        except BaseException:
            self._error = RetinueError(f"the client was closed before the run {self.id} ended")
            raise
        finally:
            self._done.set()
            self._announce()

    async def see_through(self, submission: Submission, observe: Observe | None) -> Outcome:
        """Submit a run, answer its questions and pass on the caller's orders until it ends."""
        accepted = await self._wire.call("runs", body=submission.model_dump_json(), key=os.urandom(16).hex())
        return await self._attend(accepted["id"], observe)

    async def rejoin(self, run_id: str) -> Outcome:
        """The same for a run that is under way. Of its earlier questions, only the open ones are asked."""
        waiting: dict[str, Question] = {}
        after = 0
        async for event in self._wire.events(run_id, types=_OF_QUESTIONS, follow=False):
            after = event.seq
            if event.type == "question_asked":
                waiting[event.question.id] = event.question
            elif event.type == "question_answered":
                waiting.pop(event.question_id, None)
            else:
                waiting.clear()
        return await self._attend(run_id, None, after, waiting.values())

    async def _attend(
        self, run_id: str, observe: Observe | None, after: int = 0, waiting: Iterable[Question] = ()
    ) -> Outcome:
        self.id = run_id
        self._runs.append(run_id)
        self._announce()
        asking: dict[str, anyio.CancelScope] = {}

        def put(question: Question) -> None:
            if self._ask:
                asking[question.id] = anyio.CancelScope()
                group.start_soon(self._relay, self._ask, question, asking[question.id])

        events = self._wire.events(run_id, after, types=_FOLLOWED)
        async with anyio.create_task_group() as group, aclosing(events):
            group.start_soon(self._keep_sending_orders)
            for question in waiting:
                put(question)
            async for event in events:
                if event.type == "question_asked":
                    put(event.question)
                elif event.type == "question_answered" and event.question_id in asking:
                    asking.pop(event.question_id).cancel()
                elif event.type == "run_resumed":  # it asks again what is still open
                    while asking:
                        asking.popitem()[1].cancel()
                elif observe:
                    await observe(event)
            group.cancel()
        outcome = Outcome.model_validate(await self._wire.call(path_of(self.id, "results")))
        if outcome.failure:
            raise error_of(outcome.failure)
        if outcome.run.status in ("running", "interrupted"):
            raise RetinueError(f"the run {self.id} has not ended, and the service no longer runs it")
        return outcome

    async def send_orders(self) -> None:
        while self._orders and self.id:
            order = self._orders[0]
            verb = "steer" if isinstance(order, Steering) else "cancel"
            try:
                await self._wire.call(path_of(self.id, verb), body=order.model_dump_json(), once=verb == "steer")
            except RetinueError as error:
                logging.getLogger("retinue").warning("could not %s the run %s: %s", verb, self.id, error)
            self._orders.popleft()

    async def _keep_sending_orders(self) -> None:
        while True:
            await self.send_orders()
            await self._changed.wait()

    async def _relay(self, ask: Ask, question: Question, scope: anyio.CancelScope) -> None:
        with scope, suppress(NotFoundError):  # somebody else was quicker
            answer = question.answered(await ask(question))
            await self._wire.call(path_of(question.run_id, "questions", question.id), body=answer.model_dump_json())
