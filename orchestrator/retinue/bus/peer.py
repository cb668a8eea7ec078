"""A worker that has joined, as the orchestrator sees it."""

from collections import OrderedDict
from dataclasses import dataclass, field

from retinue_protocol import messages as bus
from retinue_protocol.link import Link

_TOOL_LISTS_HELD = 128


@dataclass(eq=False)
class Peer:
    name: str
    identity: bytes
    link: Link
    is_remote: bool
    is_draining: bool = False
    load: float = 0.0
    silent_ticks: int = 0
    _tool_lists: OrderedDict[str, None] = field(default_factory=OrderedDict)

    def send(self, message: bus.FromOrchestrator) -> None:
        self.link.send(message, self.identity)

    def share(self, tools: bus.ToolList) -> None:
        """Schemas cross the bus once for each worker."""
        if tools.digest in self._tool_lists:
            self._tool_lists.move_to_end(tools.digest)
            return
        self.send(tools)
        self._tool_lists[tools.digest] = None
        if len(self._tool_lists) > _TOOL_LISTS_HELD:
            self.send(bus.ForgetTools(digest=self._tool_lists.popitem(last=False)[0]))
