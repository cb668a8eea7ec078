"""The MCP front end over streamable HTTP. The SDK is slow to import, so the first request loads it."""

from importlib import import_module

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup, TaskStatus
from starlette.types import ASGIApp, Receive, Scope, Send

from retinue import RunArguments
from retinue.frontends.service.marks import Mark
from retinue.frontends.service.runs import Runs


class McpEndpoint:
    def __init__(self, runs: Runs, group: TaskGroup) -> None:
        self._runs = runs
        self._group = group
        self._loading = anyio.Lock()
        self._sessions: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._loading:
            sessions = self._sessions = self._sessions or await self._group.start(self._keep_sessions)
        await sessions(scope, receive, send)

    async def _keep_sessions(self, *, task_status: TaskStatus[ASGIApp]) -> None:
        # Another thread may be loading the SDK for a server. Starting from a part of it would deadlock with that.
        for module in ("mcp", "retinue.frontends.mcp"):
            await anyio.to_thread.run_sync(import_module, module)
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        from retinue.frontends.mcp import build_server

        orchestrator = self._runs.orchestrator
        sessions = StreamableHTTPSessionManager(
            build_server(orchestrator, self._arguments()),
            max_request_body_size=orchestrator.config.serve.max_request_bytes,
        )
        async with sessions.run():
            task_status.started(sessions.handle_request)
            await anyio.sleep_forever()

    def _arguments(self) -> RunArguments:
        """One token opens both doors, so both have the service's selection. `platform_toolsets.mcp` may be wider."""
        choices = (self._runs.arguments.get("toolsets"), self._runs.orchestrator.config.platform_toolsets.api)
        selection = next((choice for choice in choices if choice is not None), "connected")
        return {**self._runs.arguments, "toolsets": selection, "label": str(Mark(attended=False))}
