"""`retinue mcp add|remove|list|test|login`."""

import os
import re
from argparse import Namespace
from pathlib import Path
from typing import Any

from retinue import ConfigFile, UsageError
from retinue.cli import exits
from retinue.cli.text import command_line, complain, count, one_line, show, show_table


def add(arguments: Namespace) -> int:
    line = [*([arguments.program] if arguments.program else []), *arguments.line, *arguments.args]
    if len(line) == 1 and line[0].startswith(("http://", "https://")) and not arguments.url:
        arguments.url = line.pop()
    if not line and not arguments.url:
        raise UsageError("give its command after --, as in `retinue mcp add git -- uvx mcp-server-git`, or a --url")
    # A path may hold spaces, so only a bare name shows that a whole line was put in quotes.
    if line and re.match(r"[\w.-]+\s+\S", line[0]) and not _is_a_file_here(line[0]):
        raise UsageError("give the command and its arguments as separate words, with no quotes round them all")
    if arguments.transport == "stdio":
        if arguments.url:
            raise UsageError("--transport stdio is for a local command; a --url takes http or sse")
        arguments.transport = None
    if not re.fullmatch(r"[^\s,*?\[]([^,*?\[]*[^\s,*?\[])?", arguments.name):
        raise UsageError("a server's name can't hold any of , * ? [ or start or end with a space")
    if arguments.url and not arguments.url.startswith(("http://", "https://", "${")):
        raise UsageError("--url has to start with http:// or https://")
    if arguments.url and arguments.env:
        raise UsageError("--env is for a local command; a remote server takes --header")
    if line and (arguments.header or arguments.auth or arguments.transport):
        raise UsageError("--header, --auth and --transport are for a --url; a local command takes --env")
    headers = _pairs(arguments.header, ":", "--header")
    token = f"MCP_{re.sub(r'[^A-Z0-9]', '_', arguments.name.upper())}_API_KEY"
    if arguments.auth == "header":
        headers.setdefault("Authorization", f"Bearer ${{{token}}}")
    entry: dict[str, Any] = {
        "command": line[0] if line else None,
        "args": line[1:],
        "env": _pairs(arguments.env, "=", "--env"),
        "cwd": str(Path.cwd()) if any(map(_is_a_file_here, line)) else None,
        "url": arguments.url,
        "headers": headers,
        "transport": arguments.transport,
        "auth": "oauth" if arguments.auth == "oauth" else None,
        "connect_timeout": arguments.connect_timeout,
    }
    file = ConfigFile(arguments.config)
    file.add(
        ("mcp_servers", arguments.name), {key: value for key, value in entry.items() if value not in (None, [], {})}
    )
    file.save()
    show(f"Added '{arguments.name}' to {file.path}.")
    if entry["cwd"]:
        show(f"It starts in {entry['cwd']}, since its line names a file there.")
    if token in headers.get("Authorization", ""):
        show(f"Put its token in {file.path.with_name('.env')} as {token}=…")
    action = "login" if arguments.auth == "oauth" else "test"
    show(f"Next: {command_line('mcp', action, arguments.name, config=arguments.config)}")
    return exits.COMPLETED


def _is_a_file_here(word: str) -> bool:
    """Without a `cwd`, `node server.js` would run a file of that name in whichever folder a later run starts in."""
    return not word.startswith("/") and ("." in word or "/" in word) and os.path.isfile(word)  # noqa: PTH113


def _pairs(texts: list[str], separator: str, option: str) -> dict[str, str]:
    if not all(separator in text.lstrip(separator) for text in texts):
        raise UsageError(f"each {option} has to be NAME{separator}VALUE")
    return {name.strip(): value.strip() for name, _, value in (text.partition(separator) for text in texts)}


def remove(arguments: Namespace) -> int:
    file = ConfigFile(arguments.config)
    file.remove_server(arguments.name)
    file.save()
    show(f"Removed '{arguments.name}' from {file.path}.")
    return exits.COMPLETED


def list_(arguments: Namespace) -> int:
    servers = ConfigFile(arguments.config).servers()
    show_table([(name, "enabled" if enabled else "disabled", address) for name, enabled, address in servers])
    if not servers:
        complain("no servers are configured; add one with `retinue mcp add` or `retinue import`")
    return exits.COMPLETED


async def test(arguments: Namespace, *, sign_in: bool = False) -> int:
    from retinue.cli.loop import orchestrator_for

    async with orchestrator_for(arguments) as orchestrator:
        probe = await orchestrator.probe_server(arguments.name, sign_in=sign_in)
    if probe.error:
        complain(f"server '{arguments.name}' did not connect: {probe.error}")
        return exits.FAILED
    tools = count(len(probe.tools), "tool")
    show(f"'{arguments.name}' connected in {probe.seconds:.1f} s with MCP {probe.protocol}, and has {tools}:")
    show_table([(name, one_line(description, 70)) for name, description in probe.tools.items()], "  ")
    for name, reason in probe.dropped.items():
        complain(f"warning: the tool '{name}' is left out: {reason}")
    return exits.COMPLETED


async def login(arguments: Namespace) -> int:
    return await test(arguments, sign_in=True)
