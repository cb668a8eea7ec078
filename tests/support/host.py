"""One server under Retinue's host, called with no worker or model in between."""

import json
import sys
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from retinue import Answer, Launcher, ToolError
from retinue.config.loading import load
from retinue.servers.server import Server
from retinue.tools.source import Output

AWKWARD_SERVER = Path(__file__).with_name("awkward_server.py")


def awkward(world, name="it", *, does=None, **settings):
    """Add an awkward server. `does` holds its own settings."""
    file = world.folder / f"{name}.json"
    file.write_text(json.dumps(does or {}))
    arguments = ["-S", str(AWKWARD_SERVER), str(world.folder / f"{name}.log"), str(file)]
    configure(world, name, command=sys.executable, args=arguments, **settings)


def configure(world, name="it", **entry):
    world.config.setdefault("mcp_servers", {})[name] = entry


@dataclass
class Caller:
    workspace: Path = Path("/")
    run_id: str = "run"
    task_id: str = "1"
    answer: Answer = field(default_factory=lambda: Answer(accepted=False))
    thinking: float = 0
    questions: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    cleanup: ExitStack = field(default_factory=ExitStack)

    async def ask(self, question):
        self.questions.append(question)
        await anyio.sleep(self.thinking)
        return self.answer

    def progress(self, *step):
        self.steps.append(step)

    def at_end(self, callback):
        self.cleanup.callback(callback)


class Host:
    def __init__(self, server):
        self.server = server

    @property
    def tools(self):
        return {tool.original: tool for tool in self.server.tools()}

    @property
    def status(self):
        return self.server.status()

    async def call(self, tool, caller=None, /, **arguments):
        """An error comes back as the model would get it."""
        try:
            return await self.server.call(self.tools[tool], arguments, caller or Caller())
        except ToolError as error:
            return Output(str(error), is_error=True)

    async def text(self, tool, caller=None, /, **arguments):
        output = await self.call(tool, caller, **arguments)
        assert not output.is_error, output.text
        return output.text

    async def error(self, tool, caller=None, /, **arguments):
        output = await self.call(tool, caller, **arguments)
        assert output.is_error, output.text[:200]
        return output.text


@asynccontextmanager
async def hosting(world, name="it"):
    setup = load(world.config, home=world.home, workspace=world.workspace)
    with Launcher() as launcher:
        async with anyio.create_task_group() as group:
            surroundings = {"setup": setup, "launcher": launcher, "group": group, "workspace": world.workspace}
            server = Server(name, setup.config.mcp_servers[name], f"mcp__{name}__", on_change=list, **surroundings)
            try:
                await server.prepare()
                yield Host(server)
            finally:
                server.stop()
