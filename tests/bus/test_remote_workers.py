import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import anyio
import pytest

from retinue import Task
from support.model import call, echo, pause, say
from support.world import is_alive, until

SECRET = "a join secret for this test only"


@pytest.fixture
def join(world):
    def join(address, *flags, secret=SECRET):
        # No config and no home: a worker needs only the address and the secret.
        environment = {"PATH": world.environment["PATH"], "HOME": str(world.folder), "RETINUE_JOIN_SECRET": secret}
        return world.start("worker", "--connect", address, *flags, env=environment)

    return join


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"


class Relay:
    """Stands between a worker and the orchestrator, keeps a copy of the traffic, and can go silent."""

    def __init__(self):
        self.seen = bytearray()
        self.is_cut = False
        self.dead_ends = 0

    @asynccontextmanager
    async def to(self, address):
        async def pump(source, sink, group):
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for chunk in source:
                    self.seen += chunk
                    await until(lambda: not self.is_cut)
                    await sink.send(chunk)
            group.cancel()

        async def relay(near):
            try:
                far = await anyio.connect_tcp("127.0.0.1", int(address.rpartition(":")[2]))
            except OSError:
                self.dead_ends += 1
                await near.aclose()
                return
            async with near, far, anyio.create_task_group() as both:
                both.start_soon(pump, near, far, both)
                both.start_soon(pump, far, near, both)

        async with (
            await anyio.create_tcp_listener(local_host="127.0.0.1") as listener,
            anyio.create_task_group() as group,
        ):
            group.start_soon(listener.serve, relay)
            yield f"tcp://127.0.0.1:{listener.extra(anyio.abc.SocketAttribute.local_port)}"
            group.cancel()


async def test_nothing_is_readable_on_the_wire(world, model, join):
    world.server("git")
    world.config["model"]["api_key"] = "the-models-own-key"
    model.on("a confidential prompt", call("mcp__git__echo", text="a confidential result"), echo)
    relay = Relay()
    async with world.orchestrator(workers=0) as orchestrator:
        async with relay.to(orchestrator.admit_workers("tcp://127.0.0.1:0", SECRET)) as address:
            join(address)
            result = await orchestrator.run("a confidential prompt", toolsets=["git"])
    assert result.text == "a confidential result"
    assert len(relay.seen) > 1000
    assert not [word for word in (b"confidential", b"own-key", SECRET.encode(), b"mcp__git") if word in relay.seen]


async def test_a_wrong_secret_gets_nothing_but_a_clear_message(world, model, join):
    async with world.orchestrator(workers=0) as orchestrator:
        worker = join(orchestrator.admit_workers("tcp://127.0.0.1:0", SECRET), secret="another secret, just as long")
        orchestrator.submit("go", toolsets=[])
        await until(lambda: worker.poll() is not None)
        assert not orchestrator.status().workers
    assert (worker.returncode, model.requests) == (2, [])
    assert "the join secret is wrong" in worker.stderr.read()


async def test_a_worker_may_start_first_and_rejoins_after_a_restart(world, model, join):
    model.on("go", "done")
    join(address := free_address())
    await anyio.sleep(1)
    for _ in range(2):
        async with world.orchestrator(workers=0) as orchestrator:
            orchestrator.admit_workers(address, SECRET)
            assert (await orchestrator.run("go", toolsets=[])).text == "done"


async def test_a_tunnel_with_no_orchestrator_behind_it_is_not_taken_for_a_wrong_secret(world, model, join):
    model.on("go", "done")
    relay = Relay()
    async with relay.to(behind := free_address()) as address:
        worker = join(address)
        await until(lambda: relay.dead_ends > 12 or worker.poll())
        assert worker.poll() is None
        async with world.orchestrator(workers=0) as orchestrator:
            orchestrator.admit_workers(behind, SECRET)
            assert (await orchestrator.run("go", toolsets=[])).text == "done"


async def test_another_version_is_refused_with_the_remedy(world):
    older = (
        "from retinue_protocol import messages; messages.VERSION -= 1; import retinue_workers.__main__ as m; m.main()"
    )
    async with world.orchestrator(workers=0) as orchestrator:
        command = [sys.executable, "-c", older, "--connect", orchestrator.admit_workers("tcp://127.0.0.1:0", SECRET)]
        done = await anyio.run_process(command, env={"RETINUE_JOIN_SECRET": SECRET}, check=False)
    assert done.returncode == 2
    assert b"run the same release of Retinue on both" in done.stderr


@pytest.mark.parametrize("address", ["lead:7411", "tcp://lead", "tcp://:7411", "tcp://127.0.0.1:70000"])
def test_a_bad_address_is_a_usage_error(address):
    done = subprocess.run([sys.executable, "-m", "retinue_workers", "--connect", address], capture_output=True)
    assert (done.returncode, b"needs an address such as" in done.stderr) == (2, True)


async def test_the_secret_file_may_come_late_be_saved_by_any_editor_and_be_replaced(world, model, join):
    model.on("go", call("terminal", command="cat join secrets/*; echo ran"), echo)
    link, status = world.workspace / "join", world.folder / "status"
    (secrets := world.workspace / "secrets").mkdir()
    address = free_address()
    join(address, "--secret-file", link, "--workspace", world.workspace, "--status-file", status, secret="")
    for name, saved in [("first", "\ufeff{}\r\n"), ("second", "{}")]:
        await until(lambda: status.exists() and status.read_text() == "waiting\n")
        # As in a Kubernetes volume: the name stays, and the file that it leads to is another.
        for old in (link, *secrets.iterdir()):
            old.unlink(missing_ok=True)
        (secrets / name).write_text(saved.format(f"{name} {SECRET}"))
        link.symlink_to(secrets / name)
        async with world.orchestrator(workers=0) as orchestrator:
            orchestrator.admit_workers(address, f"{name} {SECRET}")
            text = (await orchestrator.run("go", toolsets=["terminal"])).text
            assert ("ran" in text, SECRET in text, "[redacted]" in text) == (True, False, False)
            await until(lambda: status.read_text() == "joined\n")


async def test_a_worker_that_is_told_to_stop_between_two_tries_does_not_join(world, join):
    worker = join(address := free_address(), "--status-file", world.folder / "status")
    assert "trying again" in await anyio.to_thread.run_sync(worker.stderr.readline)
    async with world.orchestrator(workers=0) as orchestrator:
        worker.send_signal(signal.SIGTERM)
        orchestrator.admit_workers(address, SECRET)
        await until(lambda: worker.poll() is not None)
    assert (worker.returncode, (world.folder / "status").exists()) == (0, False)


async def test_a_task_goes_only_where_it_can_run_and_says_what_it_waits_for(world, model, join):
    (world.workspace / "a.txt").write_text("on the shared disk")
    model.on("go", call("read_file", path="a.txt"), echo)
    async with world.orchestrator(workers=0) as orchestrator:
        address = orchestrator.admit_workers("tcp://127.0.0.1:0", SECRET)
        join(address, "--name", "bare", "--label", "gpu")
        await until(lambda: orchestrator.status().workers)
        handle = orchestrator.submit(Task(goal="go", labels=["gpu"]), toolsets=["file"])
        async for event in handle.events():
            if event.type == "task_stalled":
                assert event.waits_for == f"a worker that has the label 'gpu' and the workspace {world.workspace}"
                join(address, "--name", "right", "--label", "big, gpu", "--workspace", world.folder)
            elif event.type == "attempt_started":
                assert event.worker.startswith("right")
        assert "on the shared disk" in (await handle).text


async def test_a_draining_worker_finishes_its_turn_and_hands_the_task_on(world, model, join):
    world.server("git")
    model.on("go", pause(1) + call("mcp__git__effect", name="once"), say("done"))
    async with world.orchestrator(workers=0) as orchestrator:
        address = orchestrator.admit_workers("tcp://127.0.0.1:0", SECRET)
        first = join(address)
        handle = orchestrator.submit("go", toolsets=["git"])
        await until(lambda: model.requests)
        first.send_signal(signal.SIGTERM)
        await until(lambda: first.poll() is not None)
        assert not handle.done
        join(address)
        assert (await handle).text == "done"
    assert first.returncode == 0
    assert (len(model.requests), len(world.logged("git", "effect"))) == (2, 1)


async def test_a_worker_that_is_cut_off_stops_its_commands_before_its_task_moves(world, model, join):
    world.config["workers"] = {"timeout_seconds": 6}
    model.on("go", call("terminal", command="echo $$ > pid; exec sleep 300", outside_sandbox=True), echo)
    relay, pid = Relay(), world.workspace / "pid"
    async with world.orchestrator(workers=0) as orchestrator:
        async with relay.to(orchestrator.admit_workers("tcp://127.0.0.1:0", SECRET)) as address:
            join(address, "--workspace", world.workspace)
            handle = orchestrator.submit("go", toolsets=["terminal"], yolo=True)
            await until(lambda: pid.exists() and pid.read_text())
            relay.is_cut = True
            async for event in handle.events():
                if event.type == "attempt_lost":
                    assert not is_alive(int(pid.read_text()))
                    relay.is_cut = False
            assert "outcome is unknown" in (await handle).text
