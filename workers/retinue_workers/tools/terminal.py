"""The `terminal` and `process_manage` tools."""

import re
import textwrap

import anyio

from retinue_protocol.arguments import ToolError
from retinue_protocol.workspace import Outcome, Workspace
from retinue_protocol.workspace_tools import ProcessManage, Terminal
from retinue_workers.sandbox.hints import hint_for
from retinue_workers.tools.bench import Bench
from retinue_workers.tools.command import Command
from retinue_workers.tools.paths import spelled
from retinue_workers.tools.shell import BASH, Shell

_LONGEST_WAIT = 600
_LONGEST_COMMAND = 120_000  # Linux takes 128 KiB in one argument
_MOST_RUNNING = 16


class _Sessions:
    """An attempt's background commands, each with its text."""

    def __init__(self, bench: Bench) -> None:
        self.by_id: dict[str, tuple[Command, str]] = {}

    def listing(self) -> str:
        rows = (f"{name} ({command.state}): {text}" for name, (command, text) in self.by_id.items())
        return "\n".join(rows) or "There are no background commands."


async def terminal(arguments: Terminal, bench: Bench, approved: bool) -> Outcome:
    sessions, shell = bench.own(_Sessions), bench.own(Shell)
    _check(arguments, sessions)
    folder = await _folder(arguments.workdir, bench.workspace)
    enclosure = await shell.enclosure(outside=arguments.outside_sandbox, approved=approved)
    command = await shell.start(enclosure, [BASH, "-c", arguments.command], folder, with_input=arguments.background)
    warning = _about_the_parent(arguments.command, bench.workspace)
    if not arguments.background:
        await command.watch(arguments.timeout or bench.workspace.command_seconds)
        return Outcome(text=warning + report(command), is_error=command.failed)
    bench.group.start_soon(command.watch, arguments.timeout)
    name = f"p{len(sessions.by_id) + 1}"
    sessions.by_id[name] = command, textwrap.shorten(arguments.command[:1000], 120, placeholder=" …")
    return Outcome(text=f"{warning}Started in the background, with session_id {name}.")


async def process_manage(arguments: ProcessManage, bench: Bench, approved: bool) -> Outcome:
    sessions = bench.own(_Sessions)
    if arguments.action == "list":
        return Outcome(text=sessions.listing())
    if arguments.session_id not in sessions.by_id:
        raise ToolError(f"{arguments.action} needs the session_id of a background command.\n{sessions.listing()}")
    command, _ = sessions.by_id[arguments.session_id]
    match arguments.action:
        case "log":
            return Outcome(text=f"{command.output.lines(arguments.offset, arguments.limit)}\n[{command.state}]")
        case "wait":
            with anyio.move_on_after(min(arguments.timeout or bench.workspace.command_seconds, _LONGEST_WAIT)):
                await command.ended.wait()
        case "kill":
            await command.kill()
        case "write" | "submit":
            await command.write(arguments.data + "\n" * (arguments.action == "submit"))
        case "close":
            command.close_input()
    return Outcome(text=report(command))


def report(command: Command) -> str:
    """What it has printed since the last report, and how it stands."""
    printed = command.output.news().rstrip("\n")
    text = f"{printed}\n[{command.state}]" if printed else f"[{command.state}]"
    return text + hint_for(printed, command.enclosure) if command.failed else text


def _about_the_parent(command: str, workspace: Workspace) -> str:
    """A goal often names the parent's folder, and the file tools hide the difference. A shell can't."""
    elsewhere = command.replace(workspace.root, "")
    for parent in workspace.aliases:
        if re.search(rf"(?<![\w./-]){re.escape(parent)}(?![\w.-])", elsewhere):
            return f"[{parent} lacks your changes: they are in {workspace.root}. Use relative paths.]\n"
    return ""


def _check(arguments: Terminal, sessions: _Sessions) -> None:
    if not arguments.command.strip() or "\0" in arguments.command:
        raise ToolError("command is empty or holds a NUL character.")
    if len(arguments.command.encode(errors="replace")) > _LONGEST_COMMAND:
        raise ToolError(f"command is over {_LONGEST_COMMAND:,} bytes. Write it to a file, and run that.")
    if not arguments.background and (arguments.timeout or 0) > _LONGEST_WAIT:
        raise ToolError(f"timeout is at most {_LONGEST_WAIT} s. For a longer command, set background.")
    if arguments.background and sum(not c.ended.is_set() for c, _ in sessions.by_id.values()) >= _MOST_RUNNING:
        raise ToolError(f"{_MOST_RUNNING} background commands are running. Wait for one, or kill one.")


async def _folder(workdir: str | None, workspace: Workspace) -> str:
    """Any folder will do, since the sandbox is the same wherever a command starts."""
    path = spelled(workspace, workdir or ".")
    try:
        if await anyio.Path(path).is_dir():
            return str(path)
    except OSError as error:
        raise ToolError(f"workdir can't be used: {error.strerror}.") from None
    raise ToolError(f"There is no folder {path}.")
