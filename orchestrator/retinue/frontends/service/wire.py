"""The client's requests. Each is tried again while the service is away, so a restart is only a pause."""

import io
import json
from collections.abc import AsyncGenerator, Mapping
from typing import Any
from urllib.parse import quote

import aiohttp
import anyio

from retinue import Event, RetinueError, UsageError, events
from retinue.frontends.service.bodies import Failure

PATIENCE_SECONDS = 300
# The service sends a comment every 15 s on a stream that is quiet.
TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=60)
_LONGEST_EVENT = 2**30
_NOT_THERE = (502, 503, 504)  # what a proxy says for a service that is restarting
_AWAY = (aiohttp.ClientError, TimeoutError)


class NotFoundError(UsageError):
    """The service has no such run, or no such question."""


class _Absence:
    """How long the service has been away."""

    def __init__(self, url: str, patience: float) -> None:
        self._url, self._patience = url, patience
        self._since: float | None = None

    def end(self) -> None:
        self._since = None

    async def sit_out(self, error: Exception) -> None:
        self._since = self._since or anyio.current_time()
        waited = anyio.current_time() - self._since
        if waited >= self._patience:
            cause = str(error) or "it does not answer"
            raise RetinueError(f"can't reach {self._url} ({cause}); check that `retinue serve` runs there") from None
        await anyio.sleep(min(0.05 + waited / 4, 2))


class Wire:
    def __init__(self, url: str, session: aiohttp.ClientSession) -> None:
        self._url = url
        self._session = session

    async def call(
        self,
        path: str,
        *,
        query: Mapping[str, object] | None = None,
        body: str | None = None,
        key: str = "",
        once: bool = False,
        patience: float = PATIENCE_SECONDS,
    ) -> Any:
        """A POST if it has a body. With `once`, it is not sent again if it may have arrived."""
        absence = _Absence(self._url, patience)
        while True:
            try:
                async with await self._send(path, query or {}, body, key) as response:
                    return await response.json() if response.status != 204 else None
            except (aiohttp.ContentTypeError, json.JSONDecodeError):
                raise self._stranger(response.status) from None
            except _AWAY as error:
                if once and not isinstance(error, aiohttp.ClientConnectorError):
                    raise RetinueError(f"the service went away, and may not have got the request: {error}") from None
                await absence.sit_out(error)

    async def events(
        self, run_id: str, after: int = 0, text: bool = False, types: tuple[str, ...] = (), *, follow: bool = True
    ) -> AsyncGenerator[Event]:
        """Until the service ends the stream. One that breaks is picked up after the last event that came."""
        absence = _Absence(self._url, PATIENCE_SECONDS)
        while True:
            try:
                query = {"after": after, "text": text, "type": types, "follow": follow}
                async with await self._send(path_of(run_id, "events"), query, None, "") as response:
                    while line := await response.content.readline(max_line_length=_LONGEST_EVENT):
                        absence.end()
                        if line.startswith(b"data:") and line.endswith(b"\n"):
                            fields = json.loads(line[5:])
                            after = fields["seq"] or after
                            # A newer service may have kinds of event that this client does not know.
                            if kind := events.BY_TYPE.get(fields["type"]):
                                yield kind.model_validate(fields)
                return
            except _AWAY as error:
                await absence.sit_out(error)

    async def _send(self, path: str, query: Mapping[str, object], body: str | None, key: str) -> aiohttp.ClientResponse:
        pairs = [
            (name, str(item))
            for name, value in query.items()
            for item in (value if isinstance(value, tuple) else [value])
            if item is not None
        ]
        response = await self._session.request(
            "GET" if body is None else "POST",
            f"{self._url}/v1/{path}",
            params=pairs,
            data=None if body is None else io.BytesIO(body.encode()),
            headers={"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {}),
            allow_redirects=False,
        )
        if response.status < 300:
            return response
        async with response:
            raise await self._refusal(response)

    async def _refusal(self, response: aiohttp.ClientResponse) -> Exception:
        if response.status in _NOT_THERE:
            return aiohttp.ClientError(f"HTTP {response.status}")
        if response.status == 401:
            return UsageError(f"{self._url} refuses the token; set RETINUE_TOKEN to the service's own")
        if response.status == 413:
            return UsageError("the request is too large for the service; raise its serve.max_request_bytes")
        try:
            failure = Failure.model_validate_json(await response.read())
        except ValueError:
            return self._stranger(response.status)
        return NotFoundError(failure.detail) if response.status == 404 else error_of(failure)

    def _stranger(self, status: int) -> RetinueError:
        return RetinueError(f"{self._url} answers with HTTP {status}, and not as `retinue serve` does; check the URL")


def path_of(run_id: str, *rest: str) -> str:
    return "/".join(["runs", *(quote(part, safe="") for part in (run_id, *rest))])


def error_of(failure: Failure) -> RetinueError:
    return UsageError(failure.detail) if failure.usage else RetinueError(failure.detail)
