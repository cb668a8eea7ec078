import anyio
import pytest

from retinue.servers.transport import MAX_MESSAGE_BYTES
from support.host import awkward, hosting


@pytest.mark.parametrize("banner", ["Starting up\n\n{not json}\n", "Listening... ", '{"level": "info"}\r\n'])
async def test_a_banner_and_a_flood_on_stderr_do_no_harm(world, banner):
    awkward(world, does={"banner": banner, "noise": 2**18}, connect_timeout=5)
    async with hosting(world) as host:
        assert await host.text("echo", text="é", times=2**19) == "é" * 2**19


async def test_an_answer_over_the_limit_fails_its_own_call_and_no_other(world):
    awkward(world)
    async with hosting(world) as host:
        error, text = await anyio.gather(
            host.error("echo", text="x", times=MAX_MESSAGE_BYTES + 1), host.text("echo", text="small", wait=0.2)
        )
        assert ("over the limit of 32 MiB" in error, text) == (True, "small")
    assert len(world.logged("it", "start")) == 1


async def test_half_an_emoji_costs_one_character(world):
    awkward(world)
    async with hosting(world) as host:
        line = '{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"é cut \\ud83d"}]}}'
        assert await host.text("raw", line=line) == "é cut ?"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"jsonrpc":"2.0","id":ID,"result":{"content":[', "not valid JSON-RPC"),
        ('{"result":[oops],"jsonrpc":"2.0","id":ID}', "not valid JSON-RPC"),
        ('{"jsonrpc":"2.0","id":ID,"result":{"answer":42}}', "not valid MCP"),
        (
            '{"jsonrpc":"2.0","id":ID,"error":{"code":-32000,"message":"No luck","data":"disk full"}}',
            "No luck disk full",
        ),
    ],
)
async def test_a_bad_answer_fails_its_call_at_once_and_the_connection_lives_on(world, line, cause):
    awkward(world, timeout=20)
    async with hosting(world) as host:
        assert cause in await host.error("raw", line=line)
        assert await host.text("echo", text="alive") == "alive"
    assert len(world.logged("it", "start")) == 1
