import os
import ssl
import sys

import pytest
import trustme
from aiohttp import web

from retinue_workers.providers import ModelError
from support.streams import reply
from support.vendor import serve

API = "chat_completions"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
async def private(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with serve(tls=tls) as vendor:
        yield vendor


async def test_an_unknown_authority_is_refused_with_the_remedy(private):
    with pytest.raises(ModelError, match="SSL_CERT_FILE") as caught:
        await private.ask(API, api_key="k")
    assert (caught.value.kind, private.requests) == ("rejected", [])


@pytest.mark.parametrize("name", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
async def test_a_ca_bundle_from_the_environment_reaches_the_worker(private, world, tmp_path, monkeypatch, name):
    for other in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(other, raising=False)
    monkeypatch.setenv(name, str(tmp_path / "ca.pem"))
    world.config["model"]["base_url"] = private.url
    private.answers.append(reply(API, "trusted"))
    assert (await world.run("hello", toolsets=[])).text == "trusted"


async def test_the_config_names_a_bundle_or_turns_the_check_off(private, tmp_path):
    for verify in (str(tmp_path / "ca.pem"), False):
        assert (await private.ask(API, reply(API, "trusted"), verify=verify))[0].text == "trusted"
    with pytest.raises(ModelError, match=r"can't read the CA bundle .*gone\.pem"):
        await private.ask(API, verify=str(tmp_path / "gone.pem"))


@on_linux
@pytest.mark.parametrize(("bypass", "through"), [("", "proxy"), ("a.example, 127.0.0.2", "direct"), ("*", "direct")])
async def test_a_proxy_is_used_unless_no_proxy_names_the_host(vendor, bypass, through):
    vendor.answers.append(reply(API, "proxy"))
    environment = {"http_proxy": vendor.url.removesuffix("/v1").removeprefix("http://"), "no_proxy": bypass}
    async with serve(host="127.0.0.2") as target:
        assert (await target.ask(API, reply(API, "direct"), environment=environment))[0].text == through


async def test_a_local_server_is_never_reached_through_a_proxy(vendor):
    async with serve() as proxy:
        said, _ = await vendor.ask(API, reply(API, "direct"), environment={"HTTP_PROXY": proxy.url})
    assert (said.text, proxy.requests) == ("direct", [])


@on_linux
async def test_a_proxys_refusal_and_a_socks_proxy_are_named_without_the_password(lookalike):
    lookalike.answers.append(web.Response(status=407))
    proxy = lookalike.url.removesuffix("/v1").replace("//", "//me:hunter2@")
    async with serve(host="127.0.0.2") as target:
        for address, cause in [(proxy, "proxy answered HTTP 407"), (proxy.replace("http", "socks5"), "only http://")]:
            with pytest.raises(ModelError, match=cause) as caught:
                await target.ask(API, base_url=target.url.replace("http", "https"), environment={"ALL_PROXY": address})
            assert "hunter2" not in str(caught.value)
    assert lookalike.requests[0].method == "CONNECT"
