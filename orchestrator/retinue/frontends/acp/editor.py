"""The other end of the connection, and what it can show."""

from contextlib import suppress
from typing import Any

from acp import Client, schema

Update = tuple[str, Any]
"""The id of a session or of a sub-agent, and one of the SDK's session updates."""


class Editor:
    def __init__(self, client: Client, capabilities: schema.ClientCapabilities | None = None) -> None:
        can = capabilities or schema.ClientCapabilities()
        self.client = client
        self.shows_subagents = can.subagents is not None
        self.shows_notices = bool(can.session and can.session.notices)
        self.shows_forms = bool(can.elicitation and can.elicitation.form)
        self.opens_links = bool(can.elicitation and can.elicitation.url)

    async def show(self, updates: list[Update]) -> None:
        # An editor that has gone closes our input too, and that ends every session.
        with suppress(ConnectionError):
            for session_id, update in updates:
                await self.client.session_update(session_id=session_id, update=update)
