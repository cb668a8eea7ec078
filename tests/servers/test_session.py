import json
import sys
from importlib.metadata import version

import pytest

from support.host import awkward, configure, hosting
from support.world import SCRIPTS

RETINUE = {"name": "retinue", "version": version("retinue")}


def names_given(messages):
    """The clientInfo of each request that has to carry one."""
    return [
        params.get("clientInfo") or params["_meta"].get("io.modelcontextprotocol/clientInfo")
        for params in (message.get("params") or {} for message in messages)
        if "protocolVersion" in json.dumps(params)
    ]


async def test_the_probe_and_the_handshake_name_retinue_also_in_mcp_test(world):
    awkward(world)
    assert world.cli("mcp", "test", "it").returncode == 0
    async with hosting(world):
        pass
    sent = world.logged("it", "server/discover") + world.logged("it", "initialize")
    assert names_given(sent) == [RETINUE] * 3


async def test_every_stateless_request_names_retinue(world):
    wire = world.folder / "wire"
    configure(world, command="sh", args=["-c", f'tee "{wire}" | "{SCRIPTS}/mcp-server-time"'])
    async with hosting(world) as host:
        assert json.loads(await host.text("get_current_time", timezone="Asia/Tokyo"))["datetime"].endswith("+09:00")
        assert host.status.protocol == "2026-07-28"
    requests = [message for message in map(json.loads, wire.read_text().splitlines()) if "id" in message]
    assert {"server/discover", "tools/list", "tools/call"} <= {request["method"] for request in requests}
    assert names_given(requests) == [RETINUE] * len(requests)


@pytest.mark.parametrize("reaction", ["exit", "ignore"])
async def test_a_server_that_fails_the_probe_gets_the_handshake_and_is_not_probed_again_anywhere(world, reaction):
    awkward(world, does={"unknown": reaction})
    for _ in range(2):
        async with hosting(world) as host:
            assert await host.text("echo", text="hi") == "hi"
        world.workspace = world.folder
    assert len(world.logged("it", "server/discover")) == 1


async def test_a_server_that_ignores_the_probe_need_not_be_sent_one(world):
    awkward(world, does={"unknown": "ignore"}, protocol="legacy")
    async with hosting(world) as host:
        assert host.status.protocol == "2025-11-25"
    assert not world.logged("it", "server/discover")


async def test_a_server_that_has_dropped_the_handshake_since_is_probed_again(world):
    awkward(world)
    (script := world.folder / "server.sh").write_text(
        " ".join([sys.executable, *world.config["mcp_servers"]["it"]["args"]])
    )
    configure(world, command="sh", args=[str(script)])
    async with hosting(world) as host:
        assert host.status.protocol == "2025-11-25"
    refusal = """s/"method".*/"error": {"code": -32600, "message": "No handshakes"}}/"""
    script.write_text(
        f"""read -r first
        case $first in *'"initialize"'*) echo "$first" | sed '{refusal}'; exec cat >/dev/null; esac
        (echo "$first"; cat) | "{SCRIPTS}/mcp-server-time" """
    )
    async with hosting(world) as host:
        assert (host.status.error, host.status.protocol) == (None, "2026-07-28")


async def test_a_server_gets_a_small_environment_plus_its_own(world, monkeypatch):
    for name, value in {"OPENAI_API_KEY": "k", "LANG": "C.UTF-8", "HTTPS_PROXY": "p", "SOURCE": "mine"}.items():
        monkeypatch.setenv(name, value)
    world.server("it", env={"OWN": "${SOURCE}"})
    async with hosting(world) as host:
        seen = json.loads(await host.text("environment"))
    assert (seen["OWN"], seen["LANG"], seen["HTTPS_PROXY"]) == ("mine", "C.UTF-8", "p")
    assert {"PATH", "HOME"} <= seen.keys()
    assert not seen.keys() & {"OPENAI_API_KEY", "SOURCE", "PYTEST_CURRENT_TEST"}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "no-such-program"}, "'no-such-program' was not found; install it"),
        ({"command": "npx -y thing --token sesame"}, "'npx …' was not found; put its arguments under `args`"),
        ({"command": "sh", "cwd": "nowhere"}, "nowhere does not exist"),
        ({"command": "sh", "env": {"A": "${RETINUE_UNSET}"}}, "RETINUE_UNSET is not set"),
        ({"command": "sh", "env": {"A=B": "c"}}, "illegal environment variable name"),
        ({"url": "127.0.0.1/mcp"}, "has to start with http://"),
        ({"url": "http://127.0.0.1:1", "headers": {"X-Key": "a\nb"}}, "holds a line break"),
        ({"url": "https://127.0.0.1:1", "ssl_verify": "missing.pem"}, "can't load `ssl_verify`"),
    ],
)
async def test_a_bad_entry_names_its_cause(world, entry, cause):
    configure(world, **entry)
    async with hosting(world) as host:
        assert host.status.state == "failed"
        assert cause in host.status.error


def test_a_local_server_loads_nothing_of_oauth(world):
    awkward(world)
    imports = world.cli("mcp", "test", "it", env=world.environment | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "retinue.servers.discovery" in imports
    assert "mcp.client.oauth" not in imports
