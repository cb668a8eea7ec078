"""A real `retinue serve` in a test's world."""

import json
import re
import signal
import urllib.error
import urllib.request
from contextlib import asynccontextmanager, closing, contextmanager

from retinue.frontends.service.client import RemoteOrchestrator
from support.model import Model
from support.world import PATIENCE, World, wait_for

TOKEN = "a-token-that-only-tests-use"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def lasting_world(folder):
    """For a service that outlives one test."""
    with closing(Model()) as model, closing(World(folder, model)) as world:
        yield world


class Service:
    """`Service(world, "-t", "git")` returns once it is ready. The world's commands get its token."""

    def __init__(self, world, *flags, token=TOKEN, ready=True):
        self.world, self.flags, self.token, self.port = world, flags, token, 0
        self._log = world.folder / "serve.log"
        if token:
            world.environment["RETINUE_TOKEN"] = token
        self.start(ready=ready)

    def start(self, ready=True):
        """After a stop, it comes back on the same port."""
        with self._log.open("a") as log:
            self.process = self.world.start("serve", "--port", self.port, *self.flags, stderr=log)
        self.banner = self.process.stdout.readline()
        found = re.search(r"http://\S+:(\d+)", self.banner)
        assert found, self.log
        self.url, self.port = found[0], int(found[1])
        if "--listen" in self.flags:
            self.banner += self.process.stdout.readline()
            self.join_address = re.search(r"tcp://\S+", self.banner)[0]
        wait_for(lambda: self.request("/readyz" if ready else "/healthz")[0] == 200)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        code = self.process.wait(PATIENCE)
        assert "Traceback" not in self.log, self.log
        return code

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        self.start()

    @property
    def log(self):
        return self._log.read_text()

    def client(self, **arguments):
        return RemoteOrchestrator(self.url, self.token, **arguments)

    @asynccontextmanager
    async def mcp_client(self, mode="auto"):
        """The MCP SDK's client on /mcp. The mode "legacy" speaks the handshake era."""
        import httpx2
        from mcp import Client
        from mcp.client.streamable_http import streamable_http_client

        headers = {"Authorization": f"Bearer {self.token}"}
        async with httpx2.AsyncClient(headers=headers, timeout=PATIENCE, trust_env=False) as http:
            async with Client(streamable_http_client(f"{self.url}/mcp", http_client=http), mode=mode) as client:
                yield client

    def request(self, path, body=None, **headers):
        """The status, and the body as JSON or text. With a body it is a POST. `_` in a header's name is `-`."""
        usual = {"Authorization": f"Bearer {self.token}", "Content_Type": "application/json"}
        headers = {name.replace("_", "-"): value for name, value in (usual | headers).items() if value is not None}
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        try:
            response = _DIRECT.open(urllib.request.Request(self.url + path, data, headers), timeout=PATIENCE)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            text = response.read().decode()
            is_json = text and response.headers.get_content_type() == "application/json"
            return response.status, json.loads(text) if is_json else text

    def get(self, path, **headers):
        status, body = self.request(path, **headers)
        assert status == 200, body
        return body

    def submit(self, task=None, **fields):
        status, run = self.request("/v1/runs", {"task": task, **fields})
        assert status == 201, run
        return run["id"]

    def results(self, run_id):
        """Once the run has ended."""
        return self.get(f"/v1/runs/{run_id}/results?wait=true")["results"]

    def events(self, run_id, query="", **headers):
        stream = self.get(f"/v1/runs/{run_id}/events?{query}", **headers)
        return [json.loads(line[5:]) for line in stream.split("\n") if line.startswith("data:")]
