"""The protocol's methods. The SDK finds each by its name, and passes a request's fields as keywords."""

import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import anyio
import anyio.to_thread
from acp import PROTOCOL_VERSION, Client, RequestError, schema

from retinue import RetinueError, RunArguments, UsageError, __version__
from retinue.frontends.acp.editor import Editor
from retinue.frontends.acp.inputs import Block, Server, entries_of, task_of
from retinue.frontends.acp.markdown import one_line
from retinue.frontends.acp.projects import Projects
from retinue.frontends.acp.session import Session

P = ParamSpec("P")
T = TypeVar("T")
_PAGE = 100


def _method(function: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    """Editors show an error's message, so that is where the cause and the remedy go."""

    @wraps(function)
    async def method(*arguments: P.args, **fields: P.kwargs) -> T:
        try:
            return await function(*arguments, **fields)
        except RetinueError as error:
            raise RequestError(-32602 if isinstance(error, UsageError) else -32603, str(error)) from None

    return method


class Agent:
    def __init__(self, projects: Projects, arguments: RunArguments) -> None:
        self._projects = projects
        self._orchestrator = projects.first
        # --yolo only picks the first mode, so that the editor can still leave it.
        self._mode = "dont_ask" if arguments.get("yolo") else "default"
        self._arguments: RunArguments = {**arguments, "front_end": "acp", "yolo": False}
        self._sessions: dict[str, tuple[Session, AsyncExitStack]] = {}
        self._opening = anyio.Lock()

    def on_connect(self, client: Client) -> None:
        self._editor = Editor(client)

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None, **_: Any
    ) -> schema.InitializeResponse:
        self._editor = Editor(self._editor.client, client_capabilities)
        capabilities = {
            "loadSession": True,
            "promptCapabilities": {"image": True, "embeddedContext": True},
            "mcpCapabilities": {"http": True, "sse": True},
            "sessionCapabilities": {"list": {}, "resume": {}, "close": {}, "additionalDirectories": {}},
        }
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities.model_validate(capabilities),
            agent_info=schema.Implementation(name="retinue", title="Retinue", version=__version__),
            auth_methods=[],
        )

    @_method
    async def new_session(self, **fields: Any) -> schema.NewSessionResponse:
        fields["session_id"] = None
        session = await self._open(**fields)
        return schema.NewSessionResponse(session_id=session.id, modes=session.asker.modes)

    @_method
    async def load_session(self, **fields: Any) -> schema.LoadSessionResponse:
        session = await self._open(**fields)
        await session.recall(show=True)
        return schema.LoadSessionResponse(modes=session.asker.modes)

    @_method
    async def resume_session(self, **fields: Any) -> schema.ResumeSessionResponse:
        session = await self._open(**fields)
        await session.recall(show=False)
        return schema.ResumeSessionResponse(modes=session.asker.modes)

    @_method
    async def list_sessions(self, cwd: str | None, cursor: str | None, **_: Any) -> schema.ListSessionsResponse:
        if "\0" in (cwd or ""):
            raise UsageError("cwd holds a NUL character; give the folder's path")
        folder = cwd and await anyio.to_thread.run_sync(os.path.realpath, cwd)
        found: dict[str, schema.SessionInfo] = {}
        for run in await self._orchestrator.runs(-1):
            if run.front_end == "acp" and run.conversation and folder in (None, run.workspace):
                at = datetime.fromtimestamp(run.started_at + (run.seconds or 0), UTC).isoformat(timespec="seconds")
                latest = schema.SessionInfo(session_id=run.conversation, cwd=cwd or run.workspace, updated_at=at)
                found.setdefault(run.conversation, latest).title = one_line(run.title)
        if cursor and cursor not in found:
            raise UsageError("that cursor is not in use; list the sessions from the start")
        rest = list(found.values())[list(found).index(cursor) if cursor else 0 :]
        after = rest[_PAGE].session_id if len(rest) > _PAGE else None
        return schema.ListSessionsResponse(sessions=rest[:_PAGE], next_cursor=after)

    @_method
    async def prompt(self, session_id: str, prompt: list[Block], **_: Any) -> schema.PromptResponse:
        return schema.PromptResponse(stop_reason=await self._session(session_id).prompt(task_of(prompt)))

    @_method
    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        await self._session(session_id).set_mode(mode_id)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if opened := self._sessions.get(session_id.partition("/")[0]):
            opened[0].cancel(session_id)

    @_method
    async def close_session(self, session_id: str, **_: Any) -> None:
        async with self._opening:
            await self._close(self._session(session_id).id)

    async def close(self) -> None:
        async with self._opening:
            await anyio.gather(*map(self._close, list(self._sessions)))

    async def _open(
        self,
        session_id: str | None,
        cwd: str,
        mcp_servers: Sequence[Server] | None,
        additional_directories: Sequence[str] | None,
        **_: Any,
    ) -> Session:
        more = additional_directories or ()
        arguments = self._arguments | {"workspace": cwd, "add_dirs": [*self._arguments.get("add_dirs", ()), *more]}
        async with self._opening:
            for folder in map(anyio.Path, (cwd, *more)):
                if not folder.is_absolute() or not await folder.is_dir():
                    raise UsageError(f"{folder} is not the absolute path of a folder that exists")
            if session_id in self._sessions:
                # It is opened again, since the editor may now have other servers.
                await self._close(session_id)
            elif session_id is not None:
                runs = await self._orchestrator.runs(1, conversation=session_id)
                if not runs or runs[0].front_end != "acp":
                    raise RequestError.session_not_found(session_id)
            async with AsyncExitStack() as stack:
                orchestrator = await stack.enter_async_context(self._projects.at(cwd))
                entries, warnings = entries_of(mcp_servers or (), orchestrator.config.mcp_servers)
                opening = orchestrator.conversation(session_id, servers=entries, **arguments)
                session = Session(await stack.enter_async_context(opening), self._editor, self._mode, warnings)
                self._sessions[session.id] = session, stack.pop_all()
        return session

    async def _close(self, session_id: str) -> None:
        session, stack = self._sessions.pop(session_id)
        async with stack:
            await session.settle()

    def _session(self, session_id: str) -> Session:
        if session_id not in self._sessions:
            raise RequestError.session_not_found(session_id)
        return self._sessions[session_id][0]
