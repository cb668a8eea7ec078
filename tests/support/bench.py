"""Calls the file and web tools as a worker does, with no orchestrator."""

from contextlib import AsyncExitStack

from retinue_protocol import workspace_tools
from retinue_protocol.workspace import Workspace
from retinue_workers.tools.bench import Bench


class Hand:
    """One task's use of the tools. They start no tasks and call no others, so its bench has means for neither."""

    def __init__(self, root, **workspace):
        self.bench = Bench(Workspace(root=str(root), **workspace), None, AsyncExitStack(), None)

    async def use(self, tool, approved=False, **arguments):
        kind = getattr(workspace_tools, tool.__name__.title().replace("_", ""))
        outcome = await tool(kind.parse(arguments), self.bench, approved)
        self.bench.seen.update(outcome.seen)
        return outcome

    async def text(self, tool, **arguments):
        return (await self.use(tool, **arguments)).text


def lay(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root
