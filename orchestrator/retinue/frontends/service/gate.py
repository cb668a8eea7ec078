"""What every request passes first: the token is checked before any body is read."""

import hmac

import anyio
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_OPEN_PATHS = ("/", "/healthz", "/readyz")
_PAGE_FILES = "/page/"
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self';"
    " img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}
_REFUSAL = {"detail": "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`", "usage": True}


class Gate:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()
        self._requests: set[anyio.CancelScope] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app if self._admits(scope) else JSONResponse(_REFUSAL, 401, {"www-authenticate": "Bearer"})
        with anyio.CancelScope() as request:
            self._requests.add(request)
            try:
                await app(scope, receive, send_guarded)
            finally:
                self._requests.discard(request)

    def _admits(self, scope: Scope) -> bool:
        if scope["path"] in _OPEN_PATHS or scope["path"].startswith(_PAGE_FILES):
            return True
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), self._token)

    def cancel_requests(self) -> None:
        for request in self._requests:
            request.cancel()
