"""The agent loop: ask for a turn, query the model, have its calls answered.

The loop never decides that it is done. The orchestrator checks every limit before it grants a turn,
judges each answer, and stops the attempt.
"""

import re
from collections.abc import Iterator, Sequence

from retinue_protocol import messages as bus
from retinue_protocol.conversation import Call, Entry, Reply, open_calls
from retinue_protocol.endpoint import Endpoint
from retinue_workers.compaction import Window, compact, is_compacted
from retinue_workers.line import Line
from retinue_workers.providers import Encoded, ModelError, Providers, Request, Tools

_ABOUT_IMAGES = re.compile(r"image|multimodal", re.IGNORECASE)
_ABOUT_ROLES = re.compile(r"(must|should) alternate|successive user|role .user. after role", re.IGNORECASE)
_ABOUT_REASONING = re.compile(r"signature|thinking.{0,20}block|encrypted.content|'rs_", re.IGNORECASE)


class Agent:
    _endpoint: Endpoint
    _tools: Tools
    _must_alternate: bool

    def __init__(self, line: Line, providers: Providers, start: bus.Start) -> None:
        self._line = line
        self._providers = providers
        self._system = start.system
        self._window = Window()
        self._replace_history(list(start.history))

    async def run(self) -> None:
        # An earlier attempt may have ended between a reply and its results.
        groups: list[Sequence[Call]] = [[call] for call in open_calls(self._history)]
        while True:
            await self._act(groups)
            request = await self._next_request()
            groups = []
            try:
                if self._window.is_full(request):
                    await self._compact(request)
                else:
                    groups += _independent(await self._query(request), request.tools)
            except ModelError as error:
                self._report(error, request)

    async def _act(self, groups: list[Sequence[Call]]) -> None:
        for calls in groups or [()]:
            answers = [self._line.want_call(call) for call in calls]
            # Asking along with the last calls saves a round trip. The turn is granted once they are answered.
            if not groups or calls is groups[-1]:
                self._line.want_turn()
            self._history += [await answer for answer in answers]

    async def _next_request(self) -> Request:
        granted, tools = await self._line.next_turn()
        if granted.endpoint:
            # What was learnt of one model says nothing of a fallback.
            self._endpoint, self._window, self._must_alternate = granted.endpoint, Window(), False
        if granted.endpoint or tools is not self._tools:
            self._tools, self._encoded = tools, Encoded()
        self._history += granted.prompts
        system = f"{self._system}\n\n{tools.instructions}" if tools.instructions else self._system
        history = self._history
        return Request(
            self._endpoint, system, history, tools, self._encoded, is_compacted(history), self._must_alternate
        )

    async def _query(self, request: Request) -> Reply:
        reply, usage = await self._providers.complete(request, self._line.show)
        warning = self._window.measure(request, usage)
        self._history.append(reply)
        self._line.tell(bus.TurnTaken, reply=reply, usage=usage, warning=warning)
        return reply

    async def _compact(self, request: Request) -> None:
        history, usage = await compact(request, self._window, self._providers, lambda _: self._line.show(""))
        self._replace_history(history)
        self._line.tell(bus.Compacted, history=self._history, usage=usage)

    def _report(self, error: ModelError, request: Request) -> None:
        kind = error.kind
        if kind == "overflow":
            self._window.overflowed(request)
        elif kind in ("rejected", "transient") and self._mend(str(error)):
            kind = "mended"
        self._line.tell(bus.TurnFailed, kind=kind, message=str(error), retry_after=error.retry_after)

    def _mend(self, complaint: str) -> bool:
        """Returns whether the next request will differ."""
        history = _mended(self._history, complaint)
        starts_alternating = not self._must_alternate and bool(_ABOUT_ROLES.search(complaint))
        if history == self._history and not starts_alternating:
            return False
        self._must_alternate |= starts_alternating
        self._replace_history(history)
        return True

    def _replace_history(self, history: list[Entry]) -> None:
        self._history, self._encoded = history, Encoded()
        self._window.recount()


def _mended(history: list[Entry], complaint: str) -> list[Entry]:
    """Leave out what the provider objects to, if the task can do without. It would fail every later request too."""
    if _ABOUT_IMAGES.search(complaint):
        history = [_without_images(entry) for entry in history]
    # Signed reasoning may be bound to all that came before it, which a compaction or a new tool list changes.
    if _ABOUT_REASONING.search(complaint):
        history = [e.model_copy(update={"native": None}) if isinstance(e, Reply) else e for e in history]
    return history


def _without_images(entry: Entry) -> Entry:
    if entry.role != "tool" or not entry.images:
        return entry
    return entry.model_copy(update={"images": (), "text": f"{entry.text}\n[Your model did not accept the image.]"})


def _independent(reply: Reply, tools: Tools) -> Iterator[Sequence[Call]]:
    """Group the calls that may overlap. One that changes something keeps its place in the model's order."""
    group: list[Call] = []
    for call in reply.calls:
        if call.name in tools.ordered:
            if group:
                yield group
            yield [call]
            group = []
        else:
            group.append(call)
    if group:
        yield group
