"""Drives Docker Compose, and the service that it brings up."""

import asyncio
import http.client
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from aiohttp import web

from support.model import Model

TOP = Path(__file__).parents[2]
KEY = "a-model-key-for-this-test-only"


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, **{"text": True} | options)
    assert done.returncode == 0, f"{words}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def docker(*words):
    return run("docker", *words)


def eventually(condition):
    """Slower and more patient than `wait_for`, since each look may start a process."""
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not come about"
        time.sleep(0.25)
    return found


class ReachableModel(Model):
    def listen_on(self, host):
        asyncio.run_coroutine_threadsafe(web.TCPSite(self._runner, host, 0).start(), self._loop).result()
        self.host, self.port = self._runner.addresses[-1]
        return f"http://{self.host}:{self.port}/v1"


class Stack:
    def __init__(self, folder, image):
        self.folder = folder
        self.name = f"retinue-test-{os.urandom(4).hex()}"
        # No key or setting of the developer's gets in.
        kept = {name: value for name, value in os.environ.items() if name.startswith(("DOCKER_", "BASE_IMAGE"))}
        usual = {name: os.environ[name] for name in ("PATH", "HOME")}
        self._environment = kept | usual | {"RETINUE_IMAGE": image, "RETINUE_PORT": "0"}

    def compose(self, *words, **options):
        program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
        return run(*program, "--project-name", self.name, *words, cwd=self.folder, env=self._environment, **options)

    def up(self, *words):
        self.compose("up", "--detach", "--wait", *words)
        self.find_service("/var/lib/retinue/token")

    def point_at(self, model):
        """Start one worker, and so the network. The model listens on this machine's address in it, and goes in .env."""
        self.compose("up", "--detach", "--no-deps", "--scale", "worker=1", "worker")
        gateway = self.containers("worker")[0]["NetworkSettings"]["Networks"][f"{self.name}_bus"]["Gateway"]
        settings = {"RETINUE_MODEL": "test-model", "OPENAI_BASE_URL": model.listen_on(gateway), "OPENAI_API_KEY": KEY}
        (self.folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    def find_service(self, token_file):
        self.port = int(self.compose("port", "orchestrator", "7410").rpartition(":")[2])
        self.token = self.shell("orchestrator", f"cat {token_file}").strip()

    def succeeds(self, service, *command):
        return not subprocess.run(["docker", "exec", self.containers(service)[0]["Id"], *command]).returncode

    def shell(self, service, command, **options):
        return self.compose("exec", "-T", service, "sh", "-ec", command, **options)

    def containers(self, *services):
        return json.loads(docker("inspect", *self.compose("ps", "--all", "--quiet", *services).split()))

    def request(self, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=200)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        try:
            connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def api(self, path, body=None):
        status, text = self.request(f"/v1/{path}", body)
        assert status < 300, text
        return json.loads(text)

    def workers(self):
        return self.api("status")["workers"]

    def results(self, run_id):
        return self.api(f"runs/{run_id}/results?wait=true")["results"]

    def ask(self, task):
        [result] = self.results(self.api("runs", {"task": task, "attended": False})["id"])
        assert (result["status"], result["degraded"]) == ("completed", False), result
        return result

    def events(self, run_id):
        """Of a run that has ended."""
        lines = self.request(f"/v1/runs/{run_id}/events")[1].splitlines()
        return [json.loads(line[5:]) for line in lines if line.startswith("data:")]
