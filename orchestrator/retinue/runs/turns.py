"""Grants a task its model turns: limits first, then the provider's pace, then what to do about a failure."""

import random
import time
from typing import TYPE_CHECKING

import anyio

from retinue import events
from retinue.models.limiter import Permit
from retinue.models.registry import Model
from retinue.runs.attempt import Attempt
from retinue.runs.endings import Ending
from retinue.toolsets.report import Notice
from retinue_protocol import messages as bus
from retinue_protocol.conversation import Reply

if TYPE_CHECKING:
    from retinue.runs.task import LiveTask

_LONGEST_RETRY_AFTER = 300
_MOST_OVERFLOWS = 4


class Turns:
    def __init__(self, task: "LiveTask", chain: list[Model], limit: int | None, setting: str) -> None:
        self._task = task
        self._run = task.run
        self._whole_chain = chain
        self._chain = list(chain)
        self._limit = limit
        self._setting = setting
        self._failures = 0
        self._overflows = 0

    @property
    def model(self) -> Model:
        while len(self._chain) > 1 and self._chain[0] in self._run.routes.down:
            del self._chain[0]
            self._failures = self._overflows = 0
        return self._chain[0]

    async def take(self, attempt: Attempt) -> Reply | None:
        """Returns None if the turn gave no reply, and the worker will ask for another."""
        if self._limit and self._task.tally.turns >= self._limit:
            raise Ending("over_budget", f"it used all its {self._limit} turns; raise {self._setting}")
        await self._task.placement.regain_slot(attempt)
        model, permit = await self._permit()
        try:
            started = time.monotonic()
            await self._grant(attempt, model)
            outcome = await self._outcome(attempt)
            self._tell_limiter(model, permit, outcome)
        finally:
            model.limiter.release()
        if isinstance(outcome, bus.TurnFailed):
            await self._recover(model, outcome)
            return None
        return self._record(model, outcome, time.monotonic() - started)

    async def _permit(self) -> tuple[Model, Permit]:
        while True:
            model = self.model
            permit = await model.limiter.acquire()
            if model is self.model:
                return model, permit
            model.limiter.release()  # it went down while this task waited

    async def _grant(self, attempt: Attempt, model: Model) -> None:
        self._run.services.journal.check(self._run.id)
        self._run.budget.admit_request()
        prompts = await self._task.take_prompts()
        tools = self._task.view.shown
        endpoint = None if attempt.endpoint is model.endpoint else model.endpoint
        attempt.endpoint, attempt.heard_at = model.endpoint, time.monotonic()
        attempt.peer.share(tools)
        stream = self._run.feed.wants_text
        attempt.tell(bus.TurnGranted, tools=tools.digest, endpoint=endpoint, prompts=prompts, stream=stream)

    async def _outcome(self, attempt: Attempt) -> bus.TurnTaken | bus.Compacted | bus.TurnFailed:
        """The worker watches for a stalled stream. This deadline holds even if the worker does not."""
        patience = self._run.config.agent.idle_timeout_seconds
        if await attempt.falls_silent(patience):
            raise Ending("timed_out", f"the model was silent for {patience:g} s; see agent.idle_timeout_seconds")
        if isinstance(message := await attempt.hear(), bus.TurnTaken | bus.Compacted | bus.TurnFailed):
            return message
        raise unexpected(message)

    def _tell_limiter(self, model: Model, permit: Permit, outcome: bus.AttemptMessage) -> None:
        if not isinstance(outcome, bus.TurnFailed):
            model.limiter.answered()
        elif outcome.kind == "throttled":
            self._run.budget.refund_request()
            # A wait that we will not sit through must not hold up later runs either.
            model.limiter.refused(permit, 0 if _is_too_long(outcome) else outcome.retry_after)

    def _record(self, model: Model, outcome: bus.TurnTaken | bus.Compacted, seconds: float) -> Reply | None:
        usage = model.priced(outcome.usage)
        self._run.budget.spend(usage)
        self._failures = 0
        if isinstance(outcome, bus.Compacted):
            self._task.emit(events.Compacted(history=outcome.history, usage=usage))
            return None
        self._overflows = 0
        self._task.placement.progressed()
        if outcome.warning:
            self._run.notify(Notice(level="warning", text=outcome.warning))
        self._task.emit(
            events.TurnFinished(
                model=model.endpoint.model,
                provider=model.endpoint.provider,
                reply=outcome.reply,
                usage=usage,
                seconds=seconds,
                context_length=model.endpoint.context_length,
            )
        )
        return outcome.reply

    async def _recover(self, model: Model, failure: bus.TurnFailed) -> None:
        message = self._run.services.setup.variables.hide_all(failure.message)
        self._task.emit(events.TurnFailed(model=model.endpoint.model, kind=failure.kind, message=message))
        if model is not self.model:
            return  # another task has given it up meanwhile, and this failure is not the fallback's
        match failure.kind:
            case "mended":
                return
            case "throttled" if _is_too_long(failure):
                message += f"; it asks for a wait of {failure.retry_after:.0f} s"
            case "throttled" if not model.limiter.is_exhausted:
                return
            case "overflow" if self._overflows < _MOST_OVERFLOWS and self._task.has_history:
                self._overflows += 1
                return
            case "transient" if self._failures < model.config.max_retries:
                self._failures += 1
                pause = min(0.25 * 2 ** (self._failures - 1), 30) * random.uniform(0.75, 1.25)
                await anyio.sleep(min(failure.retry_after or pause, _LONGEST_RETRY_AFTER))
                return
            case "denied":
                message += "; check the key and the account's credit"
            case "overflow":
                message += "; shorten the goal, select fewer tools, or use a model with a larger context window"
        self._give_up(model, failure, f"{model.name}: {message}")

    def _give_up(self, model: Model, failure: bus.TurnFailed, cause: str) -> None:
        self._failures = self._overflows = 0
        routes = self._run.routes
        # A request that was rejected or too long says nothing about other tasks' requests.
        if failure.kind in ("denied", "throttled", "transient"):
            routes.down.add(model)
        if failure.kind == "denied":
            routes.denied.add(model)
        if others := [other for other in self._chain if other is not model and other not in routes.denied]:
            self._chain = others
            self._run.notify(Notice(level="warning", text=f"{cause}. Falling back to {self.model.name}"))
            return
        # A fallback's bad key is no reason to stop the tasks that the first model still serves.
        if failure.kind == "denied" and routes.down.issuperset(self._whole_chain):
            self._run.stop(Ending("failed", cause))
        raise Ending("failed", cause)


def _is_too_long(failure: bus.TurnFailed) -> bool:
    return (failure.retry_after or 0) > _LONGEST_RETRY_AFTER


def unexpected(message: bus.AttemptMessage) -> Ending:
    if isinstance(message, bus.Crashed):
        return Ending("failed", f"its agent loop failed: {message.message}")
    return Ending("failed", f"its worker broke the protocol by sending {type(message).__name__} out of turn")
