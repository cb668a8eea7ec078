"""A real terminal: a shell in a tmux server of the test's own."""

import json
import os
import subprocess
from pathlib import Path

from support.programs import need
from support.world import SCRIPTS, wait_for


class Terminal:
    def __init__(self, world, columns=120, rows=40):
        self._world = world
        self._tmux = [need("tmux"), "-u", "-f", os.devnull, "-L", f"retinue-test-{os.urandom(6).hex()}"]
        self._environment = world.environment | {"PATH": f"{SCRIPTS}:{os.environ['PATH']}", "LANG": "C.UTF-8"}
        shell = ["env", "PS1=$ ", "bash", "--norc", "--noprofile"]
        self.tmux("new-session", "-d", "-x", columns, "-y", rows, "-c", world.workspace, *shell)

    def tmux(self, *words):
        return subprocess.check_output([*self._tmux, *map(str, words)], env=self._environment, encoding="utf-8")

    def start(self, command):
        self._world.home.mkdir(exist_ok=True)
        (self._world.home / "config.yaml").write_text(json.dumps(self._world.config))
        self.type("clear")
        wait_for(lambda: self.text() == "$")
        self.type(f"clear; {command}; echo exit=$?")

    def type(self, line):
        self.tmux("send-keys", "-l", line)
        self.press("Enter")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def text(self, *flags):
        """With what has scrolled away, and with wrapped lines joined."""
        lines = self.tmux("capture-pane", "-p", "-J", "-S", "-", *flags).splitlines()
        return "\n".join(line.rstrip() for line in lines).strip()

    def shows(self, text, times=1):
        """Wait for it, and return the screen that had it."""
        try:
            return wait_for(lambda: (screen := self.text()).count(text) >= times and screen)
        except AssertionError:
            raise AssertionError(f"{text!r} did not come:\n{self.text()}") from None

    def close(self):
        socket = self.tmux("display-message", "-p", "#{socket_path}").strip()
        self.tmux("kill-server")
        Path(socket).unlink(missing_ok=True)
