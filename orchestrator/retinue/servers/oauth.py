"""Signing in to a server. The SDK runs the flow, stores the tokens and refreshes them once for everybody."""

import json
import ssl
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    FileOAuthStore,
    OAuthApp,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)
from mcp_types import CLIENT_INFO_META_KEY

from retinue.config.server import OAuth
from retinue.errors import ConfigError
from retinue.servers.address import Address
from retinue.servers.identity import CLIENT_INFO


def sign_in_needed(key: str) -> str:
    return f"it wants a sign-in; run `retinue mcp login {key}`, or check the key in its `headers`"


class Authorization:
    def __init__(self, key: str, address: Address) -> None:
        self._key = key
        self._address = address
        self._folder = anyio.Path(address.tokens)
        self._refusal = self._folder / "refusal.json"

    async def open(self, tls: ssl.SSLContext | bool) -> UserAuth | None:
        """With leave to sign in, it does so now: a server may list its tools to anybody, and refuse only calls."""
        oauth, sign_in = self._address.oauth, self._address.sign_in
        if oauth is None:
            return None
        for private in (self._folder.parent.parent, self._folder.parent, self._folder):
            await private.mkdir(mode=0o700, parents=True, exist_ok=True)
        user = self._user(oauth, await self._settings(oauth, tls), tls)
        if sign_in:
            await authorize_in_browser(user, await self._last_refusal(), open_url=sign_in.open_url)
            await self._refusal.unlink(missing_ok=True)
        return user

    async def note_refusal(self, error: Exception) -> None:
        """A call needed more scopes. The next sign-in asks for them."""
        if isinstance(error, AuthorizationRequiredError) and error.challenge and error.challenge.insufficient_scope:
            await self._refusal.write_text(json.dumps(error.challenge.params))

    async def _last_refusal(self) -> Challenge | None:
        try:
            return Challenge(server_url=self._address.url, params=json.loads(await self._refusal.read_text()))
        except (OSError, ValueError):
            return None

    async def _settings(self, oauth: OAuth, tls: ssl.SSLContext | bool) -> ServerSettings:
        port = oauth.redirect_port
        redirect = oauth.redirect_uri or (f"http://127.0.0.1:{port}/callback" if port else None)
        settings = ServerSettings(
            issuer=oauth.issuer,
            scopes=oauth.scope.split() if oauth.scope else None,
            redirect_uri=redirect,
            allow_fixed_redirect_uri=redirect is not None,
        )
        if not oauth.client_id:
            return settings
        # A client's secret goes to one issuer only: the one in the config, or the one found at the first sign-in.
        pin = self._folder / "issuer"
        if not oauth.issuer and not await pin.exists():
            if not self._address.sign_in:
                raise ConfigError(sign_in_needed(self._key))
            await pin.write_text((await self._user(oauth, settings, tls).discover()).authorization_server.issuer)
        issuer = oauth.issuer or await pin.read_text()
        client = RegisteredClient(issuer=issuer, client_id=oauth.client_id, client_secret=oauth.client_secret)
        return replace(settings, client=client)

    def _user(self, oauth: OAuth, settings: ServerSettings, tls: ssl.SSLContext | bool) -> UserAuth:
        url, sign_in = self._address.url, self._address.sign_in
        return OAuthApp(
            oauth.client_name,
            store=FileOAuthStore(self._address.tokens, encryption_key=None),
            authorization_handler=partial(authorize_in_browser, open_url=sign_in.open_url) if sign_in else None,
            client_metadata_url=oauth.client_metadata_url,
            server_settings={url: settings},
            http_client_factory=lambda: _Named(verify=tls),
        ).auth(url, user_id="local")


class _Named(httpx2.AsyncClient):
    """The SDK's own probe for a server's challenge would not say who is asking."""

    def build_request(self, *arguments: Any, **options: Any) -> httpx2.Request:
        match options.get("json"):
            case {"jsonrpc": _, "params": {"_meta": dict(meta)}}:
                meta[CLIENT_INFO_META_KEY] = CLIENT_INFO
        return super().build_request(*arguments, **options)
