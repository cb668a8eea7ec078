"""The agent loop: ask for a turn, query the model, have its calls answered.

The loop never decides that it is done. The orchestrator checks every limit before it grants a turn,
judges each answer, and stops the attempt.
"""

from collections.abc import Iterator, Sequence

from retinue_protocol import messages as bus
from retinue_protocol.conversation import Call, Entry, Reply, open_calls
from retinue_protocol.endpoint import Endpoint
from retinue_workers.compaction import Window, compact
from retinue_workers.line import Line
from retinue_workers.providers import ModelError, Providers, Request, Tools


class Agent:
    _endpoint: Endpoint

    def __init__(self, line: Line, providers: Providers, start: bus.Start) -> None:
        self._line = line
        self._providers = providers
        self._system = start.system
        self._history: list[Entry] = list(start.history)
        self._window = Window()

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
        self._endpoint = granted.endpoint or self._endpoint
        self._history += granted.prompts
        system = f"{self._system}\n\n{tools.instructions}" if tools.instructions else self._system
        return Request(self._endpoint, system, self._history, tools)

    async def _query(self, request: Request) -> Reply:
        reply, usage = await self._providers.complete(request, self._line.show)
        warning = self._window.measure(request, usage)
        self._history.append(reply)
        self._line.tell(bus.TurnTaken, reply=reply, usage=usage, warning=warning)
        return reply

    async def _compact(self, request: Request) -> None:
        self._history, usage = await compact(request, self._window, self._providers, lambda _: self._line.show(""))
        self._line.tell(bus.Compacted, history=self._history, usage=usage)

    def _report(self, error: ModelError, request: Request) -> None:
        kind = error.kind
        if kind == "overflow":
            self._window.overflowed(request)
        elif "image" in str(error).lower() and any(entry.role == "tool" and entry.images for entry in self._history):
            # One image from a tool would otherwise fail every later request to a model that can't see.
            self._history, kind = [_without_images(entry) for entry in self._history], "transient"
        self._line.tell(bus.TurnFailed, kind=kind, message=str(error), retry_after=error.retry_after)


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
