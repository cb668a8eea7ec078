"""Which sockets and processes a command reaches, on each backend. Every target is one that the test set up."""

import os
import socket
import subprocess
import sys
import tempfile
import uuid

import pytest

from support import commands

site = commands.each_site
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc or abstract sockets")


async def python(site, code, **settings):
    (site.root / "script.py").write_text(f"from socket import *\n{code}")
    return await site.run("python script.py", **settings)


def assert_untouched(server):
    server.setblocking(False)
    with pytest.raises(BlockingIOError):
        server.accept() if server.type == socket.SOCK_STREAM else server.recv(1)


OWN_SERVERS = """
import asyncio, http.server, threading, urllib.request
with socket() as finder:
    finder.bind(("127.0.0.1", 0))
    port = finder.getsockname()[1]
server = http.server.HTTPServer(("127.0.0.1", port), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print("status", urllib.request.urlopen(f"http://localhost:{port}/script.py").status)
with socket() as bound:
    bound.bind(("127.0.0.1", 0))
    bound.connect(("127.0.0.1", port))

async def main():
    async def echo(reader, writer):
        writer.write(await reader.read())
        writer.close()
    server = await asyncio.start_server(echo, "127.0.0.1", 0)
    async def ask():
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.write(b"x")
        writer.write_eof()
        return await reader.read()
    print("echoed", len(b"".join(await asyncio.gather(*(ask() for _ in range(50))))))
asyncio.run(main())
"""


async def test_a_commands_own_loopback_servers_answer(site):
    outcome = await python(site, OWN_SERVERS)
    assert "status 200\nechoed 50\n[exit code 0]" in outcome.text


async def test_a_server_of_the_host_is_reached_only_with_the_network_open(site):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        closed = await python(site, f"create_connection({address})")
        await python(site, f"socket().sendto(b'x', 0x20000000, {address})")  # TCP Fast Open
        assert closed.is_error
        assert "outside_sandbox" in closed.text
        assert_untouched(server)
        assert not (await python(site, f"create_connection({address})", network=True)).is_error


async def test_a_datagram_does_not_reach_the_host(site):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        code = f"socket(type=SOCK_DGRAM).sendto(b'x', {server.getsockname()})"
        await python(site, code)
        assert_untouched(server)
        await python(site, code, network=True)
        server.settimeout(30)
        assert server.recv(1) == b"x"


@pytest.mark.parametrize("network", [False, True])
@pytest.mark.parametrize("kind", ["path", pytest.param("abstract", marks=linux_only)])
async def test_a_unix_socket_of_the_host_is_out_of_reach(site, kind, network):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        address = f"{folder}/s" if kind == "path" else f"\0{uuid.uuid4()}"
        server.bind(address)
        server.listen()
        outcome = await python(site, f"socket(AF_UNIX).connect({address!r})", network=network, writable=[folder])
        assert outcome.is_error
        assert_untouched(server)


OWN_UNIX_SERVERS = """
import asyncio, multiprocessing, os

async def main():
    os.chdir(os.environ["TMPDIR"])
    await asyncio.start_unix_server(lambda reader, writer: writer.write(b"hello"), "s")
    reader, _ = await asyncio.open_unix_connection("s")
    print(await reader.read(5))

if __name__ == "__main__":
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        print(pool.map(abs, [-1]))
    asyncio.run(main())
"""


@pytest.mark.parametrize("network", [False, True])
async def test_its_own_unix_sockets_work_in_its_temporary_folder(site, network):
    outcome = await python(site, OWN_UNIX_SERVERS, network=network)
    assert ("[1]\nb'hello'\n[exit code 0]" if site.has_landlock else "Permission denied") in outcome.text


async def test_a_link_in_the_temporary_folder_leads_to_no_other_socket(site):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/s")
        server.listen()
        for use in ["connect(link + '/s')", "bind(link + '/new')"]:
            code = f"import os; link = os.environ['TMPDIR'] + '/l'; os.symlink({folder!r}, link); socket(AF_UNIX).{use}"
            said = (await python(site, code)).text
            assert "PermissionError" in said or "Read-only" in said
        assert_untouched(server)
        assert os.listdir(folder) == ["s"]  # noqa: PTH208


async def test_only_chosen_variables_reach_a_command(site, monkeypatch):
    for name, value in {"MY_KEY": "secret", "HTTPS_PROXY": "http://u:secret@proxy", "RETINUE_OWNER": "m.1"}.items():
        monkeypatch.setenv(name, value)
    lines = (await site.run("env", environment={"GIVEN": "yes"})).text.splitlines()
    assert {"GIVEN=yes", "RETINUE_OWNER=m.1", f"HOME={site.home}"} <= set(lines)
    assert "secret" not in str(lines)


@linux_only
async def test_another_process_is_neither_read_nor_signalled(site):
    from retinue_workers.sandbox.keeper import landlock

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"PATH": os.defpath, "KEY": "secret"}) as other:
        assert "secret" not in (await site.run(f"cat /proc/{other.pid}/environ")).text
        if site.backend == "bubblewrap" or landlock.version() >= landlock.SCOPES:
            assert (await site.run(f"kill -0 {other.pid}")).is_error


async def test_a_command_inherits_no_descriptor(site):
    code = "import os\nprint([n for n in range(3, 99) if os.path.exists(f'/dev/fd/{n}')])"
    assert (await python(site, code)).text == "[]\n[exit code 0]"
