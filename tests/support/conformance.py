"""Runs the official conformance suite against Retinue's host. Usage: python -m support.conformance OPTION...

The suite starts a command for each scenario. That command only relays the scenario to this process, so that the
SDK is loaded once. Here it is played as a person would: sign in when Retinue says to, and accept every form.
"""

import json
import shlex
import socket
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import anyio
import httpx2

from retinue import Answer
from retinue.servers.address import SignIn
from support.host import Caller, hosting

RELAY = """import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as line:
    line.connect(sys.argv[1])
    line.sendall(json.dumps([sys.argv[-1], dict(os.environ)]).encode())
    sys.exit(line.recv(2**16).decode() or None)
"""
ARGUMENTS = {"add_numbers": {"a": 2, "b": 3}}


async def browse(url):
    async with httpx2.AsyncClient(follow_redirects=True, verify=False, trust_env=False) as browser:
        await browser.get(url)


def entry_for(url, variables):
    given = json.loads(variables.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    oauth = {key: given[key] for key in ("client_id", "client_secret") if key in given}
    if variables["MCP_CONFORMANCE_SCENARIO"] == "auth/basic-cimd":
        with socket.create_server(("127.0.0.1", 0)) as free:
            oauth["redirect_port"] = free.getsockname()[1]
        oauth["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
    return {"url": url, "oauth": oauth}


async def play(entry, folder):
    """Returns what went wrong."""
    async with hosting(SimpleNamespace(config={"mcp_servers": {"it": entry}}, home=folder, workspace=folder)) as host:
        error = host.status.error
        for _ in range(2):
            if error and "mcp login" in error:
                error = (await host.server.probe(SignIn(browse))).error
            for name in () if error else host.tools:
                output = await host.call(name, Caller(answer=Answer(accepted=True)), **ARGUMENTS.get(name, {}))
                error = output.text if output.is_error else error
            if not error:
                break
        return error


async def main(folder, options):
    async def serve(line):
        async with line:
            entry = entry_for(*json.loads(await line.receive()))
            if error := await play(entry, Path(tempfile.mkdtemp(dir=folder))):
                await line.send(error.encode())

    (folder / "relay.py").write_text(RELAY)
    relay = shlex.join([sys.executable, "-S", "relay.py", "relay.sock"])
    async with await anyio.create_unix_listener("relay.sock") as listener, anyio.create_task_group() as group:
        group.start_soon(listener.serve, serve)
        command = ["conformance", "client", "--command", relay, "--timeout", "90000", "-o", "results", *options]
        await anyio.run_process(command, stdout=None, stderr=None, check=False)
        group.cancel()


if __name__ == "__main__":
    anyio.run(main, Path.cwd(), sys.argv[1:])
