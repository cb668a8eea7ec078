"""The options of the commands that set Retinue up and explain it."""

import argparse
from argparse import ArgumentParser
from typing import Any

from retinue.cli import options
from retinue.cli.options import action, command

_KEY = "its key under mcp_servers"


def demo_parser(description: str) -> ArgumentParser:
    parser = command("demo", "demo:demo", description, "retinue demo", "retinue demo -m claude-sonnet-5", workers=True)
    parser.add_argument("--print-config", action="store_true", help="print the demo's config, and run nothing")
    for add in (options.add_model, options.add_workers, options.add_output):
        add(parser)
    return parser


def tools_parser(description: str) -> ArgumentParser:
    parser = command("tools", "tools:tools", description, "retinue tools", "retinue tools -t git,delegation --child")
    parser.add_argument("--child", action="store_true", help="show it for a sub-agent")
    options.add_selection(parser)
    options.add_json(parser)
    return parser


def init_parser(description: str) -> ArgumentParser:
    parser = command("init", "setup:init", description, "retinue init -m claude-sonnet-5")
    options.add_model(parser)
    return parser


def import_parser(description: str) -> ArgumentParser:
    parser = command("import", "setup:import_", description, "retinue import hermes", "retinue import .vscode/mcp.json")
    sources = "hermes (default), claude-desktop, claude-code, cursor, vscode, or a path"
    parser.add_argument("source", nargs="?", default="hermes", help=sources)
    parser.add_argument("--dry-run", action="store_true", help="say what would be carried over, and write nothing")
    return parser


def doctor_parser(description: str) -> ArgumentParser:
    parser = command("doctor", "doctor:doctor", description, "retinue doctor --offline", workers=True)
    parser.add_argument("--offline", action="store_true", help="do not send the model its one short test request")
    return parser


class _ActionParser(ArgumentParser):
    """Keeps a server's own line from argparse, which would drop a `--` in it, and refuse it after an option."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self.get_default("command") != "servers:add":
            return super().parse_known_args(args, namespace)
        at = next((index for index, word in enumerate(args) if word in ("--", "--args")), len(args))
        parsed, rest = super().parse_known_args(args[:at], namespace)
        parsed.line = [*parsed.line, *(word for word in rest if not word.startswith("-")), *args[at + 1 :]]
        if unknown := [word.partition("=")[0] for word in rest if word.startswith("-")]:
            self.error(f"{unknown[0]} is not one of these options; if it is the server's, put -- before its command")
        return parsed, []


def mcp_parser(description: str) -> ArgumentParser:
    parser = command(
        "mcp", "servers:list_", description, "retinue mcp add git -- uvx mcp-server-git", "retinue mcp test git"
    )
    actions = parser.add_subparsers(title="actions", prog="retinue mcp", parser_class=_ActionParser)
    add = action(actions, "add", "servers:add", "add a server to the config").add_argument
    add("name", help="what selections call it")
    add("line", nargs="*", default=[], metavar="-- COMMAND ARG", help="the command to start, after --")
    add("--command", dest="program", help="the command to start")
    add("--args", nargs=argparse.REMAINDER, default=[], help="its arguments; this takes the rest of the line")
    add("-e", "--env", nargs="+", action="extend", default=[], metavar="NAME=VALUE", help="its variables")
    add("--url", help="the address of a remote server")
    add("-H", "--header", action="append", default=[], metavar="'NAME: VALUE'", help="a header to send; repeatable")
    add("--transport", choices=["stdio", "http", "sse"], help="sse for the old HTTP transport")
    add("--auth", choices=["oauth", "header"], help="sign in with OAuth, or send a bearer token from .env")
    add("--connect-timeout", type=float, metavar="SECONDS", help="how long a first turn waits for it")
    action(actions, "remove", "servers:remove", "take a server out of the config", "rm").add_argument("name", help=_KEY)
    action(actions, "list", "servers:list_", "list the configured servers, without starting them", "ls")
    action(actions, "test", "servers:test", "connect to a server and list its tools").add_argument("name", help=_KEY)
    action(actions, "login", "servers:login", "sign in to a server with OAuth, in a browser").add_argument(
        "name", help=_KEY
    )
    serve = action(actions, "serve", "editors:mcp_serve", "offer delegation to another agent, over stdio")
    serve.set_defaults(serves_mcp=True)
    options.add_run(serve)
    return parser
