"""Each front end, driven from outside as its users drive it, behind one call.

Entering one gives `async do(prompt, goals) -> text`. One with a parent agent is given the prompt, and the others the
goals that this parent would hand on. Those that stay up are started once, so later calls find them warm.
"""

import json
import os
import pty
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count

import anyio

from support.acp_client import Editor
from support.mcp_client import mcp_client, use
from support.service import Service
from support.world import until


async def _output_of(world, *words, **popen):
    done = await anyio.to_thread.run_sync(partial(world.cli, *words, **popen))
    assert done.returncode == 0, done.stderr
    return done.stdout


@asynccontextmanager
async def cli(world, toolsets):
    yield lambda prompt, _: _output_of(world, "-z", prompt, "-t", toolsets)


@asynccontextmanager
async def terminal(world, toolsets):
    """With the live tree."""
    screen, device = pty.openpty()

    async def watch():
        with suppress(OSError):
            while True:
                await anyio.wait_readable(screen)
                os.read(screen, 2**16)

    environment = world.environment | {"TERM": "xterm-256color", "COLUMNS": "120", "LINES": "40"}
    async with anyio.create_task_group() as group:
        group.start_soon(watch)
        yield lambda prompt, _: _output_of(world, "-z", prompt, "-t", toolsets, stderr=device, env=environment)
        group.cancel()
    os.close(screen)
    os.close(device)


@asynccontextmanager
async def cron(world, toolsets):
    def do(prompt, _):
        world.config["cron"] = {"job": {"schedule": "0 3 * * *", "prompt": prompt, "enabled_toolsets": toolsets}}
        return _output_of(world, "cron", "run", "job")

    yield do


@asynccontextmanager
async def rows(world, toolsets):
    files = (world.folder / f"out-{number}.jsonl" for number in count())

    async def do(_, goals):
        lines, out = "".join(json.dumps({"goal": goal}) + "\n" for goal in goals), next(files)
        await _output_of(world, "map", "--prompt", "{goal}", "--out", out, "-t", toolsets, stdin=lines)
        return out.read_text()

    yield do


@asynccontextmanager
async def python(world, toolsets):
    async def do(prompt, _):
        return (await orchestrator.run(prompt, toolsets=toolsets)).text

    async with world.orchestrator() as orchestrator:
        yield do


@asynccontextmanager
async def acp(world, toolsets):
    def do(prompt):
        editor.prompt(editor.open(), prompt)
        return editor.said()

    editor = await anyio.to_thread.run_sync(Editor, world, "-t", toolsets)
    yield lambda prompt, _: anyio.to_thread.run_sync(do, prompt)
    editor.close()


@asynccontextmanager
async def mcp(world, toolsets):
    async def do(_, goals):
        return json.dumps(await use(client, "delegate_task", tasks=[{"goal": goal} for goal in goals]))

    async with mcp_client(world, "-t", toolsets) as client:
        yield do


@asynccontextmanager
async def http(world, toolsets, *, remote_worker=False):
    flags = ("--workers", 0, "--listen", "tcp://127.0.0.1:0") if remote_worker else ()
    service = await anyio.to_thread.run_sync(lambda: Service(world, "-t", toolsets, *flags, ready=not remote_worker))
    if remote_worker:
        secret = world.home / "join-secret"
        world.start("worker", "--connect", service.join_address, "--secret-file", secret, "--workspace", world.folder)
        await until(lambda: service.request("/readyz")[0] == 200)
    yield lambda prompt, _: anyio.to_thread.run_sync(lambda: service.results(service.submit(prompt))[0]["text"])
    service.stop()


FRONT_ENDS = {
    "cli": cli,
    "terminal": terminal,
    "cron": cron,
    "map": rows,
    "python": python,
    "acp": acp,
    "mcp": mcp,
    "http": http,
    "tcp": partial(http, remote_worker=True),
}
