import sys

import anyio
import httpx2
import pytest

from support.host import configure, hosting
from support.model import call, echo

EVERYTHING = ("server/discover", "initialize", "tools/list", "tools/call")


async def browse(url):
    async with httpx2.AsyncClient(follow_redirects=True, verify=False, trust_env=False) as browser:
        await browser.get(url)


async def log_in(world):
    async with world.orchestrator() as orchestrator:
        probe = await orchestrator.probe_server("it", sign_in=True, open_url=browse)
    assert probe.error is None
    assert "mcp__it__echo" in probe.tools


@pytest.mark.parametrize("auth", [None, "oauth"])
async def test_a_run_never_waits_for_a_browser_and_says_how_to_sign_in(world, web, auth):
    web.guarded = EVERYTHING
    configure(world, url=f"{web.origin}/mcp", auth=auth)
    async with hosting(world) as host:
        assert "run `retinue mcp login it`" in host.status.error


async def test_the_login_command_stores_tokens_privately_and_prints_none(world, web, model):
    web.guarded = EVERYTHING
    (browser := world.folder / "browser").write_text(
        f"#!{sys.executable}\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1])"
    )
    browser.chmod(0o700)
    done = world.cli("mcp", "login", "it", env=world.environment | {"BROWSER": str(browser)})
    assert done.returncode == 0, done.stderr
    model.on("go", call("mcp__it__echo", text="signed in"), echo)
    assert (await world.run("go", toolsets=["it"])).text == "signed in"
    (token,) = (header.split()[1] for header in web.tokens)
    (holder,) = (path for path in world.home.rglob("*") if path.is_file() and token.encode() in path.read_bytes())
    assert [path.stat().st_mode & 0o077 for path in (holder, holder.parent, holder.parent.parent)] == [0, 0, 0]
    assert token not in done.stdout + done.stderr


async def test_the_probe_for_a_challenge_names_retinue(world, web):
    web.guarded = EVERYTHING
    await log_in(world)
    probes = [message["params"]["_meta"] for _, message in web.requests if message["method"] == "server/discover"]
    assert len(probes) > 1
    assert {meta["io.modelcontextprotocol/clientInfo"]["name"] for meta in probes} == {"retinue"}


async def test_many_agents_on_two_connections_share_one_refresh(world, web):
    web.guarded = EVERYTHING
    await log_in(world)
    async with hosting(world) as first, hosting(world) as second:
        web.tokens.clear()
        texts = await anyio.gather(*(host.text("echo", text="ok") for host in [first, second] * 10))
    assert set(texts) == {"ok"}
    assert [grant["grant_type"] for grant in web.grants] == ["authorization_code", "refresh_token"]


async def test_signing_in_mends_a_live_connection_to_a_server_that_guards_only_its_calls(world, web, model):
    web.guarded = ("tools/call",)
    model.on("go", call("mcp__it__echo", text="allowed"), echo)
    async with world.orchestrator() as orchestrator:
        assert "retinue mcp login it" in (await orchestrator.run("go", toolsets=["it"])).text
        assert (await orchestrator.probe_server("it", sign_in=True, open_url=browse)).error is None
        assert (await orchestrator.run("go", toolsets=["it"])).text == "allowed"


async def test_the_next_sign_in_asks_for_the_scope_that_a_call_lacked(world, web):
    web.guarded, web.scope_for_calls = EVERYTHING, "write"
    await log_in(world)
    async with hosting(world) as host:
        assert "retinue mcp login it" in await host.error("goto", place="x")
        await log_in(world)
        assert await host.text("goto", place="x") == "x"


async def test_a_key_in_the_headers_wins_over_an_old_sign_in(world, web):
    await log_in(world)
    configure(world, url=f"{web.origin}/mcp", headers={"authorization": "Bearer mine"})
    async with hosting(world):
        assert web.requests[-1][0]["Authorization"] == "Bearer mine"


async def test_a_sign_in_that_fails_says_so(world, web):
    web.close()
    async with world.orchestrator() as orchestrator:
        probe = await orchestrator.probe_server("it", sign_in=True, open_url=browse)
    assert probe.error.startswith("the sign-in failed: ")
