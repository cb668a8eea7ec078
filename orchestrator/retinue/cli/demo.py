"""`retinue demo`: the real thing over the current folder, with a script in place of a model."""

import json
import sys
from argparse import Namespace
from typing import Any

from retinue import Orchestrator
from retinue.cli import exits
from retinue.cli.display.watcher import Watcher
from retinue.cli.text import count, show, write

_SURVEYS = {
    "file_types": "Report which kinds of file this folder holds.",
    "largest_files": "Report the largest files in this folder.",
    "recent_files": "Report the files that changed last.",
    "open_notes": "Report the TODO and FIXME notes in this folder.",
}
_PROMPT = "Survey this folder. Give each of these jobs to a sub-agent of its own, then put their reports together: "


def _config() -> dict[str, Any]:
    delegation = {"tool": "delegate_task", "arguments": {"tasks": [{"goal": goal} for goal in _SURVEYS.values()]}}
    parent = {"match": "^Survey", "turns": [{"call": [delegation]}, {"say": "$summaries"}]}
    children = [
        {"match": goal, "turns": [{"call": [{"tool": f"mcp__folder__{tool}"}]}, {"say": "$results"}]}
        for tool, goal in _SURVEYS.items()
    ]
    return {
        "model": {"provider": "scripted", "script": [parent, *children]},
        "mcp_servers": {
            "folder": {"command": sys.executable, "args": ["-P", "-m", "retinue.cli.demo_server"], "required": True}
        },
    }


async def demo(arguments: Namespace) -> int:
    config = _config()
    if arguments.print_config:
        show(json.dumps(config, indent=2))
        return exits.COMPLETED
    is_scripted = not (arguments.model or arguments.provider or arguments.base_url or arguments.config)
    # A real model needs the user's own config, for its providers and the keys in the .env beside it.
    source = {"model": config["model"]} if is_scripted else arguments.config
    async with (
        Orchestrator.from_config(source, workers=arguments.workers, launcher=arguments.launcher) as orchestrator,
        orchestrator.conversation(servers=config["mcp_servers"]) as conversation,
    ):
        handle = conversation.submit(
            _PROMPT + " ".join(_SURVEYS.values()),
            toolsets=["delegation", "folder"],
            front_end="cli",
            model=arguments.model,
            provider=arguments.provider,
            base_url=arguments.base_url,
        )
        code = await Watcher(arguments).see_out(handle)
        result = await handle
    if is_scripted and code == exits.COMPLETED and not arguments.quiet:
        calls = sum(child.tool_calls for child in result.children)
        agents = count(len(result.children), "sub-agent")
        write(
            sys.stderr,
            f"\nNo language model was involved: a script chose the calls. The rest was real: {agents}"
            f"\nin a worker process made {count(calls, 'call')} over the bus to one MCP server, which read this folder."
            "\nTo let a model choose:  ANTHROPIC_API_KEY=... retinue demo -m claude-sonnet-5\n",
        )
    return code
