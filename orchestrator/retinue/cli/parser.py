"""The command line's grammar. It imports nothing slow, so --help is instant."""

import argparse
from argparse import ArgumentParser, Namespace
from typing import Any

from retinue import __version__

_EXAMPLES = """examples:
  retinue demo                                  see it work, with no config and no key
  retinue -z "Summarise the last commit" -t git,delegation
  git diff | retinue -z -m claude-sonnet-5      the prompt comes from standard input
  retinue tools -t git,delegation --child       what a sub-agent would get, and why

exit codes: 0 completed, 1 failed, 2 usage or config error, 3 answered but degraded, 130 interrupted"""


def parse(words: list[str]) -> Namespace:
    main, commands = _main_parser(), _command_parsers()
    # Options may come before the command's name, so first find out which word that is.
    scout = ArgumentParser(add_help=False, exit_on_error=False)
    for add in (_add_config, _add_selection, _add_run, _add_oneshot):
        add(scout)
    scout.add_argument("rest", nargs=argparse.REMAINDER)
    try:
        seen, _ = scout.parse_known_args(words)
    except argparse.ArgumentError:
        return main.parse_args(words)
    if seen.oneshot is None and seen.rest and seen.rest[0] in commands:
        return commands[seen.rest[0]].parse_args(
            [*seen.rest[1:2], *words[: -len(seen.rest)], *seen.rest[2:]]
            if seen.rest[0] == "mcp"
            else [*words[: -len(seen.rest)], *seen.rest[1:]]
        )
    main.epilog = "commands:\n" + "".join(f"  {name:9}{parser.description}\n" for name, parser in commands.items())
    main.epilog += f"\n{_EXAMPLES}"
    arguments = main.parse_intermixed_args(words)
    if arguments.oneshot is None:
        if arguments.words:
            main.error(f"'{arguments.words[0]}' is not a command; to run it as a prompt, add -z")
        main.print_help()
        main.exit(2)
    return arguments


def _parser(name: str, command: str, description: str, example: str = "", *, workers: bool = False) -> ArgumentParser:
    parser = ArgumentParser(
        f"retinue {name}".strip(),
        description=description,
        epilog=example and f"example:\n  {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(command=command, workers_needed=workers, launcher=None)
    _add_config(parser)
    return parser


def _main_parser() -> ArgumentParser:
    parser = _parser("", "oneshot:oneshot", "Run an agent that delegates to sub-agents.", workers=True)
    parser.usage = "retinue -z PROMPT [options]\n       retinue COMMAND [options]"
    parser.add_argument("--version", action="version", version=f"retinue {__version__}")
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    for add in (_add_oneshot, _add_selection, _add_run):
        add(parser)
    return parser


def _command_parsers() -> dict[str, ArgumentParser]:
    chat = _parser(
        "chat", "oneshot:chat", "run one query, in Hermes's spelling", 'retinue chat --oneshot -q "Hi"', workers=True
    )
    chat.add_argument("-q", "--query", help="the prompt")
    chat.add_argument("--oneshot", action="store_true", help="answer the query and exit")
    _add_selection(chat)
    _add_run(chat)

    tools = _parser(
        "tools", "tools:tools", "show what a selection resolves to, and why", "retinue tools -t git --child"
    )
    _add_selection(tools)
    tools.add_argument("--child", action="store_true", help="show it for a sub-agent")
    _add_json(tools)

    resume = _parser("resume", "oneshot:resume", "carry on an interrupted run", "retinue resume", workers=True)
    resume.add_argument("run", nargs="?", help="its id, or the start or end of it (default: the latest)")
    _add_output(resume)

    importing = _parser(
        "import", "setup:import_", "bring settings from Hermes or another MCP host", "retinue import hermes"
    )
    importing.add_argument(
        "source",
        nargs="?",
        default="hermes",
        help="hermes (default), claude-desktop, claude-code, cursor, vscode, or a path",
    )
    importing.add_argument("--dry-run", action="store_true", help="say what would be carried over, and write nothing")

    init = _parser("init", "setup:init", "write a first config", "retinue init -m claude-sonnet-5")
    _add_model(init)

    doctor = _parser(
        "doctor", "doctor:doctor", "check the config, the workers, the model and every server", workers=True
    )
    doctor.add_argument("--offline", action="store_true", help="do not send the model its one short test request")

    demo = _parser("demo", "demo:demo", "survey this folder with sub-agents; needs no config and no key", workers=True)
    demo.add_argument("--print-config", action="store_true", help="print the demo's config, and run nothing")
    _add_model(demo)
    _add_output(demo)

    parsers = [chat, tools, resume, _mcp_parser(), importing, init, doctor, demo]
    return {parser.prog.removeprefix("retinue "): parser for parser in parsers}


def _mcp_parser() -> ArgumentParser:
    mcp = _parser(
        "mcp",
        "servers:list_",
        "add, remove, list, test and sign in to MCP servers",
        "retinue mcp add git -- uvx mcp-server-git",
    )
    actions = mcp.add_subparsers(title="actions", prog="retinue mcp")

    def action(name: str, command: str, description: str, *aliases: str) -> ArgumentParser:
        parser = actions.add_parser(name, aliases=aliases, help=description, description=description)
        parser.set_defaults(command=command)
        _add_config(parser, default=argparse.SUPPRESS)
        return parser

    add = action("add", "servers:add", "add a server to the config")
    add.add_argument("name")
    add.add_argument("line", nargs="*", metavar="-- COMMAND ARG", help="the command to start, after --")
    add.add_argument("--command", dest="program", help="the command to start")
    add.add_argument(
        "--args", nargs=argparse.REMAINDER, default=[], help="its arguments; this takes the rest of the line"
    )
    add.add_argument("--env", nargs="+", action="extend", default=[], metavar="NAME=VALUE", help="its variables")
    add.add_argument("--url", help="the address of a remote server")
    add.add_argument(
        "--header", action="append", default=[], metavar="'NAME: VALUE'", help="a header to send; repeatable"
    )
    add.add_argument("--transport", choices=["http", "sse"], help="sse for the old HTTP transport")
    add.add_argument("--auth", choices=["oauth", "header"], help="sign in with OAuth, or send a bearer token from .env")
    add.add_argument("--connect-timeout", type=float, metavar="SECONDS", help="how long a first turn waits for it")
    action("remove", "servers:remove", "take a server out of the config", "rm").add_argument("name")
    action("list", "servers:list_", "list the configured servers, without starting them", "ls")
    action("test", "servers:test", "connect to a server and list its tools").add_argument("name")
    action("login", "servers:login", "sign in to a server with OAuth, in a browser").add_argument("name")
    return mcp


def _add_config(parser: ArgumentParser, default: Any = None) -> None:
    parser.add_argument(
        "--config", metavar="FILE", default=default, help="default: $RETINUE_HOME/config.yaml, in ~/.retinue"
    )


def _add_oneshot(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-z",
        "--oneshot",
        nargs="?",
        const=True,
        metavar="PROMPT",
        help="run one prompt; with none or -, read standard input",
    )


def _add_selection(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("tools").add_argument
    add(
        "-t",
        "--toolsets",
        action="append",
        default=[],
        metavar="NAMES",
        help="toolsets and servers; repeat it, or use commas",
    )
    add("--block", action="append", default=[], metavar="GLOB", help="take tools out, for sub-agents too; repeatable")


def _add_model(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("-m", "--model", help="the model's name")
    add(
        "--provider",
        help="openai, anthropic, openrouter, gemini, deepseek, ollama, vllm, llamacpp, or one in the config",
    )
    add("--base-url", metavar="URL", help="the address of an OpenAI-compatible server")


def _add_run(parser: ArgumentParser) -> None:
    _add_model(parser)
    add = parser.add_argument_group("run").add_argument
    add("--strict", action="store_true", help="stop before any model call if a toolset or server is missing")
    add("--yolo", action="store_true", help="approve every call that approvals.deny does not forbid")
    add("--max-turns", type=_positive, metavar="N", help="the top-level agent's limit of model turns")
    _add_output(parser)


def _add_output(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", type=_positive, metavar="N", help="fix the number of worker processes")
    parser.add_argument("-Q", "--quiet", action="store_true", help="show only warnings and errors on stderr")
    _add_json(parser)


def _add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("has to be a whole number of at least 1")
    return int(text)
