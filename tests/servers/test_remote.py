import ssl

import anyio
import pytest
import trustme

from retinue.servers.transport import MAX_MESSAGE_BYTES
from retinue.tools.source import UNKNOWN_OUTCOME
from support.host import configure, hosting
from support.web_server import WebServer
from support.world import until


@pytest.mark.parametrize("status", [404, 400])
async def test_an_expired_session_is_renewed_once_and_the_refused_calls_run_once(world, web, status):
    web.expired_status = status
    async with hosting(world) as host:
        web.sessions.clear()
        places = await anyio.gather(*(host.text("goto", place="here") for _ in range(5)))
    assert set(places) == {"here"}
    assert (len(world.logged("it", "initialize")), len(world.logged("it", "tools/call"))) == (2, 5)


@pytest.mark.parametrize("failure", ["cut", 502, 504])
async def test_a_call_that_is_cut_off_is_repeated_only_if_it_is_a_read(world, web, failure):
    async with hosting(world) as host:
        web.failures = [failure, failure]
        assert UNKNOWN_OUTCOME in await host.error("goto", place="x")
        assert await host.text("echo", text="again") == "again"
    calls = [message["params"]["name"] for _, message in web.requests if message["method"] == "tools/call"]
    assert calls == ["goto", "echo", "echo"]
    assert len(world.logged("it", "initialize")) == 1


@pytest.mark.parametrize(("status", "told"), [(429, "HTTP 429: Too Many"), (401, "retinue mcp login it")])
async def test_a_refused_call_says_why(world, web, status, told):
    async with hosting(world) as host:
        web.failures = [status]
        assert told in await host.error("echo")
        assert await host.text("echo", text="next") == "next"


async def test_the_old_transport_is_found_and_remembered(world, web):
    configure(world, url=f"{web.origin}/sse", lazy=True)
    for _ in range(2):
        async with hosting(world) as host:
            assert await host.text("echo", text="old") == "old"
    assert [file.read_text() for file in world.home.glob("mcp-cache/*.opening")] == ["sse"]


@pytest.mark.parametrize("failure", [500, "cut"])
async def test_one_failed_post_does_not_wedge_the_old_transport(world, web, failure):
    configure(world, url=f"{web.origin}/sse", transport="sse", timeout=20)
    async with hosting(world) as host:
        web.failures = [failure]
        assert await host.text("echo", text="again") == "again"


async def test_the_old_transport_reconnects_when_its_stream_ends(world, web):
    configure(world, url=f"{web.origin}/sse", type="sse")
    async with hosting(world) as host:
        web.sessions.popitem()[1].put(None)
        await until(lambda: len(world.logged("it", "tools/list")) == 2)
        assert await host.text("goto", place="new") == "new"


@pytest.mark.parametrize("form", ["json", "events", "sse"])
async def test_a_big_answer_arrives_and_one_over_the_limit_is_refused(world, web, form):
    web.as_events = form == "events"
    if form == "sse":
        configure(world, url=f"{web.origin}/sse", transport="sse")
    async with hosting(world) as host:
        assert "over the limit of 32 MiB" in await host.error("echo", text="x", times=MAX_MESSAGE_BYTES + 1)
        assert await host.text("echo", text="x", times=2**21) == "x" * 2**21
    assert len(world.logged("it", "initialize")) == 1


async def test_headers_go_with_every_request(world, web, monkeypatch):
    monkeypatch.setenv("DOCS_TOKEN", "sesame-sesame\n")
    configure(world, url=f"{web.origin}/mcp", headers={"Authorization": "Bearer ${DOCS_TOKEN}"})
    async with hosting(world) as host:
        await host.text("echo", text="x")
    assert {headers["Authorization"] for headers, _ in web.requests} == {"Bearer sesame-sesame"}


@pytest.mark.parametrize("transport", [None, "sse"])
async def test_a_wrong_url_is_reported_without_quoting_it(world, web, transport):
    configure(world, url=f"{web.origin}/sesame/mcp?key=sesame", transport=transport)
    async with hosting(world) as host:
        assert host.status.error == "HTTP 404; check its `url`"


async def test_a_server_that_is_not_listening_is_reported(world, web):
    web.close()
    async with hosting(world) as host:
        assert host.status.error.startswith("can't reach it: ")


async def test_a_private_authority_and_a_client_certificate(world):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(world.workspace / "ca.pem")
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(world.workspace / "client.pem")
    web = WebServer(world.folder / "it.log", tls)
    try:
        configure(world, url=f"{web.origin}/mcp")
        async with hosting(world) as host:
            assert "name its authority's file as `ssl_verify`" in host.status.error
        configure(world, url=f"{web.origin}/mcp", ssl_verify="ca.pem", client_cert="client.pem")
        async with hosting(world) as host:
            assert await host.text("echo", text="private") == "private"
    finally:
        web.close()
