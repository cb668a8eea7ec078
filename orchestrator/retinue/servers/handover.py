"""Lets the SDK open a session that a head start has already begun, and notes the steps for the next head start."""

from typing import Any

import anyio
import mcp_types as types

from retinue.servers.head_start import FIRST_ID, digest_of
from retinue.servers.transport import Step

# A session has one handshake. Any other step of its opening can simply be repeated.
_HANDSHAKE = ("initialize", "notifications/initialized")
# A trace is over by the next start.
_TRACE_KEYS = ("traceparent", "tracestate", "baggage")


class Handover:
    def __init__(self, sent_early: set[str]) -> None:
        self.is_over = False
        self._done_early = sent_early.intersection(_HANDSHAKE)
        self._handshake_id = anyio.Future[types.RequestId]() if self._done_early else None
        self._steps: list[Step] = []
        self._unanswered: dict[str, int] = {}
        """The place of each open request among the steps. Ids are compared as text, as some servers return them."""

    def finish(self) -> tuple[Step, ...]:
        self.is_over = True
        return () if self._unanswered else tuple(self._steps)

    def lets_out(self, message: types.JSONRPCMessage) -> bool:
        if not isinstance(message, types.JSONRPCRequest | types.JSONRPCNotification):
            return True
        if message.method in ("initialize", "server/discover"):
            self._steps, self._unanswered = [], {}  # an opening that failed is not tried again
        if isinstance(message, types.JSONRPCRequest):
            self._unanswered[str(message.id)] = len(self._steps)
        self._steps.append(Step(method=message.method, params=_untraced(message.params), answer=None))
        if message.method not in self._done_early:
            return True
        if self._handshake_id and isinstance(message, types.JSONRPCRequest):
            self._handshake_id.return_value = message.id
        return False

    async def lets_in(self, message: types.JSONRPCMessage) -> bool:
        if not isinstance(message, types.JSONRPCResponse | types.JSONRPCError) or message.id is None:
            return True
        if str(message.id) == str(FIRST_ID) and self._handshake_id:
            message.id = await self._handshake_id
        if (at := self._unanswered.pop(str(message.id), None)) is None:
            return False
        self._steps[at] = self._steps[at].model_copy(update={"answer": digest_of(message.model_dump())})
        return True


def _untraced(params: dict[str, Any] | None) -> dict[str, Any] | None:
    if not params or "_meta" not in params:
        return params
    return params | {"_meta": {key: value for key, value in params["_meta"].items() if key not in _TRACE_KEYS}}
