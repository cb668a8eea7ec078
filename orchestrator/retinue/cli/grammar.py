"""The command line's grammar. It imports nothing slow, so --help is instant."""

import argparse
import os
import sys
from argparse import ArgumentParser, Namespace
from importlib import import_module

from retinue import __version__
from retinue.cli import options

# Each command's grammar is a function in retinue.cli.commands, and only the one in use is built.
_COMMANDS = {
    "demo": ("setup", "survey this folder with sub-agents; needs no config and no key"),
    "chat": ("terminal", "talk with an agent"),
    "map": ("rows", "run one sub-agent for each row of a CSV or JSONL file"),
    "tools": ("setup", "show what a selection resolves to, and why"),
    "runs": ("terminal", "list, show and prune the journal's runs"),
    "resume": ("terminal", "carry on an interrupted run"),
    "mcp": ("setup", "add, test and sign in to MCP servers, or be one"),
    "init": ("setup", "write a first config"),
    "import": ("setup", "bring settings from Hermes Agent or another MCP host"),
    "doctor": ("setup", "check the config, the workers, the model and every server"),
    "acp": ("editors", "be an editor's agent, over the Agent Client Protocol"),
    "serve": ("service", "keep an orchestrator warm behind an HTTP API and a page"),
    "cron": ("service", "list and run the config's scheduled jobs"),
    "worker": ("", "run agents for an orchestrator on another machine"),
}
_EXAMPLES = (
    "retinue demo                                  see it work, with no config and no key",
    'retinue -z "Summarise the last commit" -t git,delegation',
    "git diff | retinue -z -m claude-sonnet-5      the prompt comes from standard input",
    'git diff | retinue -z "Review this" -         or from both',
    "retinue runs show                             the last run's tree of tasks",
    "retinue tools -t git,delegation --child       what a sub-agent would get, and why",
)
_EXITS = "exit codes: 0 completed, 1 failed, 2 usage or config error, 3 answered but degraded, 130 interrupted"


def parse(words: list[str]) -> Namespace:
    main = _main_parser()
    if words[:1] in (["help"], ["version"]):
        words = [*words[1:], f"--{words[0]}"]
    at = _command_at(words, main)
    if at is not None:
        return _parse_command(words[at], words[:at] + words[at + 1 :])
    arguments = main.parse_intermixed_args(words)
    if arguments.oneshot is None:
        if arguments.words:
            main.error(_not_a_command(arguments.words[0]))
        main.print_help()
        main.exit(2)
    return arguments


def _not_a_command(word: str) -> str:
    from difflib import get_close_matches

    # `run` is near `runs`, but whoever types it has a prompt.
    close = [] if word == "run" else get_close_matches(word, _COMMANDS, n=1, cutoff=0.7)
    hint = f"did you mean '{close[0]}'?" if close else 'for a prompt, add -z, as in: retinue -z "PROMPT"'
    return f"'{word}' is not a command; {hint}"


def _command_at(words: list[str], main: ArgumentParser) -> int | None:
    """Options may come before the command's name, and their values may look like one."""
    index = 0
    while index < len(words) and words[index].startswith("-"):
        known = main._option_string_actions.get(words[index])
        if words[index].startswith(("-z", "--oneshot")):
            return None
        index += 2 if known and known.nargs != 0 else 1
    return index if index < len(words) and words[index] in _COMMANDS else None


def _parse_command(name: str, words: list[str]) -> Namespace:
    if name == "worker":
        os.execv(sys.executable, [sys.executable, "-P", "-m", "retinue_workers", *words])
    module, description = _COMMANDS[name]
    parser: ArgumentParser = getattr(import_module(f"retinue.cli.commands.{module}"), f"{name}_parser")(description)
    return parser.parse_args(words)


def _main_parser() -> ArgumentParser:
    parser = options.command(
        "", "oneshot:oneshot", "Run an agent that delegates to sub-agents.", *_EXAMPLES, workers=True
    )
    parser.usage = "retinue -z PROMPT [options]\n       retinue COMMAND [options]"
    commands = "".join(f"  {name:9}{description}\n" for name, (_, description) in _COMMANDS.items())
    parser.epilog = f"commands:\n{commands}\n{parser.epilog}\n\n{_EXITS}"
    parser.add_argument("-V", "--version", action="version", version=f"retinue {__version__}")
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    for add in (options.add_oneshot, options.add_run, options.add_output, options.add_url):
        add(parser)
    return parser
