import os
import signal

import anyio
import pytest

from retinue.tools.source import UNKNOWN_OUTCOME
from support.host import Caller, awkward, configure, hosting
from support.world import is_alive, until


def starts(world, name="it"):
    return [entry["pid"] for entry in world.logged(name, "start")]


async def test_a_crash_reconnects_once_for_everybody_who_was_waiting(world):
    awkward(world)
    async with hosting(world) as host, anyio.create_task_group() as group:

        async def crash():
            await until(lambda: len(world.logged("it", "tools/call")) == 5)
            os.kill(starts(world)[0], signal.SIGKILL)

        group.start_soon(crash)
        texts = await anyio.gather(*(host.text("echo", text=str(n), wait=0.5) for n in range(5)))
        assert (list(texts), host.status.state) == (list("01234"), "ready")
    assert len(starts(world)) == len(world.logged("it", "tools/list")) == 2


async def test_a_call_with_effects_is_not_repeated_after_a_crash(world):
    awkward(world)
    async with hosting(world) as host:
        assert UNKNOWN_OUTCOME in await host.error("append_and_die", deaths=5)
        assert await host.text("echo", text="back") == "back"
    assert len(world.logged("it", "death")) == 1


async def test_an_idempotent_write_is_repeated_after_a_crash(world):
    hints = {"readOnlyHint": False, "idempotentHint": True}
    awkward(world, does={"tools": [{"name": "set_and_die", "annotations": hints}]})
    async with hosting(world) as host:
        assert await host.text("set_and_die") == "survived"


async def test_a_read_that_always_crashes_the_server_is_given_up(world):
    awkward(world)
    async with hosting(world) as host:
        assert await host.text("peek_and_die", deaths=1) == "survived"
        assert "tried 3 times" in await host.error("peek_and_die", deaths=99)
        assert await host.text("echo", text="back") == "back"


async def test_a_failed_start_shows_its_stderr_without_secrets_and_the_server_joins_once_mended(world):
    (broken := world.folder / "broken").touch()
    awkward(world, does={"broken_while": str(broken)}, env={"DB_TOKEN": "hunter2hunter2"})
    async with hosting(world) as host:
        assert host.status.state == "failed"
        assert "exited with status 1\n  | cannot open the database with [redacted]" in host.status.error
        broken.unlink()
        await until(lambda: host.status.state == "ready")
        assert await host.text("echo", text="up") == "up"


async def test_a_lazy_server_that_cannot_start_fails_its_call_at_once_and_the_next_call_tries_again(world):
    broken = world.folder / "broken"
    awkward(world, does={"broken_while": str(broken)}, lazy=True, timeout=20)
    async with hosting(world):
        broken.touch()
    async with hosting(world) as host:
        assert "is down" in (error := await host.error("echo")) and "cannot open the database" in error
        broken.unlink()
        assert await host.text("echo", text="up") == "up"


async def test_a_lazy_server_starts_at_its_first_call_unless_its_entry_has_changed(world):
    awkward(world, lazy=True)
    async with hosting(world) as host:
        listed = host.tools
    async with hosting(world) as host:
        assert (host.tools, len(starts(world))) == (listed, 1)
        assert list(await anyio.gather(host.text("echo", text="a"), host.text("echo", text="b"))) == ["a", "b"]
    assert len(starts(world)) == 2
    awkward(world, lazy=True, env={"MODE": "other"})
    async with hosting(world):
        assert len(starts(world)) == 3


async def test_a_damaged_cache_is_only_a_miss(world):
    awkward(world, lazy=True)
    async with hosting(world):
        pass
    for file in (world.home / "mcp-cache").iterdir():
        file.write_bytes(b"\xff{")
    async with hosting(world) as host:
        assert await host.text("echo", text="fine") == "fine"


async def test_errors_from_tools_and_a_time_out_do_not_count_against_a_healthy_server(world):
    awkward(world, timeout=0.5)
    async with hosting(world) as host:
        for _ in range(3):
            assert await host.error("reply", result={"content": [{"type": "text", "text": "no"}], "isError": True})
        assert "did not answer within 0.5 s" in await host.error("hang")
        await until(lambda: len(world.logged("it", "tools/list")) == 2)
        assert await host.text("echo", text="alive") == "alive"
    hung = world.logged("it", "tools/call")[3]["id"]
    assert [entry["params"]["requestId"] for entry in world.logged("it", "notifications/cancelled")] == [hung]
    assert len(starts(world)) == 1


async def test_a_server_that_stops_answering_altogether_is_replaced(world):
    awkward(world, timeout=0.5)
    async with hosting(world) as host:
        assert UNKNOWN_OUTCOME in await host.error("freeze")
        await until(lambda: len(starts(world)) == 2 and host.status.state == "ready")
        assert await host.text("echo", text="fresh") == "fresh"
        assert not is_alive(starts(world)[0])


async def test_a_cancelled_call_is_cancelled_at_the_server_which_lives_on(world):
    awkward(world)
    async with hosting(world) as host:
        async with anyio.create_task_group() as group:
            group.start_soon(host.call, "hang")
            await until(lambda: world.logged("it", "tools/call"))
            group.cancel()
        await until(lambda: world.logged("it", "notifications/cancelled"))
        assert await host.text("echo", text="alive") == "alive"


async def test_one_bad_server_stops_no_other(world, model):
    awkward(world, "good")
    world.server("slow", "--boot", 0.3)
    world.server("silent", "--gate", world.folder / "never", connect_timeout=1)
    configure(world, "dead", command="false")
    model.on("go", lambda request: " ".join(sorted({n.split("__")[1] for n in request.tools if "__" in n})))
    result = await world.run("go", toolsets=["good", "slow", "silent", "dead"])
    assert (result.status, result.text, result.degraded) == ("completed", "good slow", True)


async def test_closing_during_the_handshake_ends_the_server(world):
    world.server("it", "--gate", world.folder / "never", connect_timeout=0.1)
    async with hosting(world) as host:
        (pid,) = await until(lambda: starts(world))
        assert host.status.state == "connecting"
        host.server.stop()  # and again on the way out
    assert not is_alive(pid)


@pytest.mark.parametrize(
    ("settings", "most"),
    [({}, True), ({"sharing": "serial"}, False), ({"supports_parallel_tool_calls": False}, False)],
)
async def test_calls_overlap_unless_the_server_is_serial(world, settings, most):
    awkward(world, **settings)
    async with hosting(world) as host:
        together = await anyio.gather(*(host.text("overlap") for _ in range(10)))
    assert (set(together) != {"1"}) == most


async def test_each_task_has_its_own_instance_which_ends_with_it(world):
    awkward(world, sharing="per_task")
    a, b = Caller(task_id="a"), Caller(task_id="b")
    async with hosting(world) as host:
        await host.text("goto", a, place="first")
        await host.text("goto", b, place="second")
        assert await host.text("read", a) == "first"
        lister, of_a, of_b = starts(world)
        a.cleanup.close()
        await until(lambda: not is_alive(of_a) and not is_alive(lister))
        assert await host.text("read", b) == "second"
    assert not is_alive(of_b)
