"""A home, a workspace, a config and a model of a test's own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import anyio
import psutil

from retinue import Orchestrator

SCRIPTS = Path(sys.executable).parent
PLAIN_SERVER = Path(__file__).with_name("plain_server.py")
PATIENCE = 30


class World:
    def __init__(self, folder, model):
        self.folder = folder
        self.model = model
        self.home = folder / "home"
        self.workspace = folder / "workspace"
        self.workspace.mkdir()
        self.config = {"model": {"provider": "custom", "default": "test-model", "base_url": model.url}}
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder / "user"), "RETINUE_HOME": str(self.home)}
        self._processes = []

    def server(self, name, *flags, **settings):
        """Add a plain server, whose log `logged` reads."""
        arguments = ["-S", str(PLAIN_SERVER), str(self.folder / f"{name}.log"), *map(str, flags)]
        self.config.setdefault("mcp_servers", {})[name] = {"command": sys.executable, "args": arguments, **settings}

    def logged(self, name, event):
        log = self.folder / f"{name}.log"
        entries = map(json.loads, log.read_text().splitlines()) if log.exists() else []
        return [entry for entry in entries if entry["event"] == event]

    def orchestrator(self, **arguments):
        return Orchestrator.from_config(self.config, home=self.home, workspace=self.workspace, **arguments)

    async def run(self, task, **arguments):
        async with self.orchestrator() as orchestrator:
            return await orchestrator.run(task, **arguments)

    def start(self, *words, **popen):
        """Start the command. `config` is written first, unless it is None."""
        if self.config is not None:
            self.home.mkdir(exist_ok=True)
            (self.home / "config.yaml").write_text(json.dumps(self.config))
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        usual = {"env": self.environment, "cwd": self.workspace, "text": True, **pipes}
        self._processes.append(subprocess.Popen([SCRIPTS / "retinue", *map(str, words)], **usual | popen))
        return self._processes[-1]

    def cli(self, *words, stdin="", **popen):
        process = self.start(*words, **popen)
        out, err = process.communicate(stdin, timeout=100)
        assert "Traceback" not in (err or ""), err
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    def close(self):
        for process in self._processes:
            with process:
                process.kill()


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not come about"
        time.sleep(0.01)
    return found


async def until(condition):
    with anyio.fail_after(PATIENCE):
        while not (found := condition()):
            await anyio.sleep(0.01)
    return found


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def workers_of(pid=None):
    found = []
    for child in psutil.Process(pid).children():
        try:
            found += [child] if "retinue_workers" in child.cmdline() else []
        except psutil.Error:
            continue
    return found
