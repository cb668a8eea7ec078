"""Work that any agent framework can be driven through, and the proof that it was done."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from support.model import Model, Step, call, delegate, pause, say

PROMPT = "Job for the lead."
ECHO_SERVER = Path(__file__).with_name("echo_server.py")


@dataclass(frozen=True)
class Workload:
    servers: int = 0
    tools_each: int = 16
    boot_seconds: float = 0
    children: int = 0
    calls: int = 0
    """For each child, or for the parent if it has none."""
    result_chars: int = 1000
    turn_seconds: float = 0

    @property
    def floor(self):
        """What nobody can avoid: a server's boot, and the model's time on the longest path."""
        return self.boot_seconds + self.turn_seconds * (self.calls + (3 if self.children else 1))

    @property
    def toolsets(self):
        return ["delegation", *(f"s{number}" for number in range(self.servers))]

    @property
    def goals(self):
        return [f"Job for child {number}." for number in range(self.children)]

    @property
    def answer(self):
        """What the parent says if it and every child saw each of their own results."""
        return f"[done: {self.children} children]"

    def config(self, model):
        """In Hermes's format, which Retinue reads too, with its limits lifted and its extras off."""
        arguments = [str(self.tools_each), str(self.boot_seconds)]
        server = {"command": sys.executable, "supports_parallel_tool_calls": True}
        endpoint = {"base_url": model.url, "api_key": "none", "context_length": 1_000_000}
        return {
            "model": {"provider": "custom", "default": "test-model", **endpoint},
            "mcp_servers": {
                name: server | {"args": ["-S", str(ECHO_SERVER), name, *arguments]} for name in self.toolsets[1:]
            },
            "agent": {"max_turns": 10_000},
            "delegation": {"max_concurrent_children": self.children or 1, "max_iterations": 10_000},
            "tools": {"tool_search": {"enabled": "off"}},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        }

    def script(self, model):
        model.on("Job for", lambda request: pause(self.turn_seconds) + self._step(request))

    def _step(self, request):
        who = request.goal.split()[3].rstrip(".")
        if who == "lead" and self.children:
            if request.step == 0:
                return _fan_out(self.goals, request.tools)
            return say(f"[done: {len(set(re.findall('done: child ([0-9]+)', str(request.results))))} children]")
        if request.step < self.calls:
            suffix = f"s{request.step % self.servers}_echo"
            # Each framework puts a prefix of its own on a server's tools.
            name = next((name for name in request.tools if name.endswith(suffix)), suffix)
            return call(name, text=f"{who}/{request.step}", size=self.result_chars)
        seen = [str(result) for result in request.results]  # some frameworks send them as lists of parts
        if len(seen) != self.calls or any(f"<{who}/{number}>" not in text for number, text in enumerate(seen)):
            return say(f"[{who} did not see its results]")
        return say(self.answer if who == "lead" else f"[done: child {who}]")


def _fan_out(goals, tools):
    if "task" in tools:
        return Step(calls=[("task", {"description": goal, "subagent_type": "general-purpose"}) for goal in goals])
    if "subagent" in tools:
        return Step(calls=[("subagent", {"input": goal}) for goal in goals])
    return delegate(*goals)


def scripted_model():
    return Model(records=False, text_pieces=16, argument_pieces=4)


WORKLOADS = {
    "hello": Workload(),
    "team": Workload(servers=3, boot_seconds=0.3, children=8, calls=3),
    "swarm": Workload(servers=3, children=256, calls=5, turn_seconds=0.2),
    "marathon": Workload(servers=1, calls=150, result_chars=2000),
}
