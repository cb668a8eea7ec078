"""Signing in to a server. The SDK runs the flow, stores the tokens and refreshes them once for everybody."""

import ssl
from dataclasses import replace
from functools import partial

import anyio
import httpx2
from mcp.client.oauth import FileOAuthStore, OAuthApp, RegisteredClient, ServerSettings, UserAuth, authorize_in_browser

from retinue.errors import ConfigError
from retinue.servers.address import Address


def sign_in_needed(key: str) -> ConfigError:
    return ConfigError(f"it wants a sign-in; run `retinue mcp login {key}`, or check the key in its `headers`")


async def authorization(key: str, address: Address, tls: ssl.SSLContext | bool) -> UserAuth | None:
    oauth, sign_in = address.oauth, address.sign_in
    if oauth is None:
        return None

    def user(settings: ServerSettings) -> UserAuth:
        return OAuthApp(
            oauth.client_name,
            store=FileOAuthStore(address.tokens, encryption_key=None),
            authorization_handler=partial(authorize_in_browser, open_url=sign_in.open_url) if sign_in else None,
            client_metadata_url=oauth.client_metadata_url,
            server_settings={address.url: settings},
            http_client_factory=lambda: httpx2.AsyncClient(verify=tls),
        ).auth(address.url, user_id="local")

    folder = anyio.Path(address.tokens)
    for private in (folder.parent.parent, folder.parent, folder):
        await private.mkdir(mode=0o700, parents=True, exist_ok=True)
    redirect = oauth.redirect_uri or (
        f"http://127.0.0.1:{oauth.redirect_port}/callback" if oauth.redirect_port else None
    )
    settings = ServerSettings(
        scopes=oauth.scope.split() if oauth.scope else None,
        redirect_uri=redirect,
        allow_fixed_redirect_uri=redirect is not None,
    )
    if not oauth.client_id:
        return user(settings)
    # A client's secret goes to one issuer only: the one in the config, or the one found at the first sign-in.
    pin = folder / "issuer"
    if not oauth.issuer and not await pin.exists():
        if not sign_in:
            raise sign_in_needed(key)
        await pin.write_text((await user(settings).discover()).authorization_server.issuer)
    issuer = oauth.issuer or await pin.read_text()
    client = RegisteredClient(issuer=issuer, client_id=oauth.client_id, client_secret=oauth.client_secret)
    return user(replace(settings, client=client))
