"""The groups of options that several commands share."""

import argparse
from argparse import ArgumentParser
from typing import Any

_LARGEST = 2**53  # as good as no limit, and SQLite, msgpack and JSON all carry it


def add_config(parser: ArgumentParser, default: Any = None) -> None:
    parser.add_argument(
        "--config", metavar="FILE", default=default, help="default: config.yaml in $RETINUE_HOME, which is ~/.retinue"
    )


def add_oneshot(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-z",
        "--oneshot",
        nargs="?",
        const=True,
        metavar="PROMPT",
        help="run one prompt; with none or -, read standard input; with PROMPT -, both",
    )


def add_selection(parser: ArgumentParser) -> None:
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


def add_model(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("-m", "--model", help="the model's name")
    add(
        "--provider",
        help="openai, anthropic, openrouter, gemini, deepseek, ollama, vllm, llamacpp, or one in the config",
    )
    add("--base-url", metavar="URL", help="the address of an OpenAI-compatible server")


def add_run(parser: ArgumentParser) -> None:
    add_terms(parser)
    add_workers(parser)


def add_terms(parser: ArgumentParser) -> None:
    add_selection(parser)
    add_model(parser)
    add = parser.add_argument_group("run").add_argument
    add("--add-dir", action="append", default=[], metavar="FOLDER", help="let tools work there too; repeatable")
    add("--strict", action="store_true", help="stop before any model call if a toolset or server is missing")
    add("--yolo", action="store_true", help="approve every call that approvals.deny does not forbid")
    add("--max-turns", type=positive, metavar="N", help="the top-level agent's limit of model turns")


def add_workers(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", type=positive, metavar="N", help="fix the number of worker processes")


def add_url(parser: ArgumentParser, default: Any = None) -> None:
    parser.add_argument(
        "--url",
        type=_address,
        default=default,
        help="use the `retinue serve` at this address, with the token in RETINUE_TOKEN",
    )


def add_quiet(parser: ArgumentParser) -> None:
    parser.add_argument("-Q", "--quiet", action="store_true", help="show only warnings and errors on stderr")


def add_output(parser: ArgumentParser) -> None:
    add_quiet(parser)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--json", action="store_true", help="print the result as one JSON object")
    either.add_argument(
        "--format",
        choices=["text", "json", "stream-json"],
        default="text",
        help="of standard output; stream-json prints each event as a line (default: text)",
    )


def add_json(parser: ArgumentParser, default: Any = False) -> None:
    parser.add_argument("--json", action="store_true", default=default, help="print JSON")


def add_examples(parser: ArgumentParser, *examples: str) -> None:
    parser.epilog = "examples:" + "".join(f"\n  {example}" for example in examples)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter


def _address(text: str) -> str:
    """An unset variable in a script must not turn a service's run into a local one."""
    if not text:
        raise argparse.ArgumentTypeError("is empty; give the service's address, such as http://127.0.0.1:7410")
    return text


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("has to be a whole number of at least 1")
    return min(int(text), _LARGEST)


def command(name: str, function: str, description: str, *examples: str, workers: bool = False) -> ArgumentParser:
    """`function` is `module:name` under retinue.cli. With `workers`, the first worker starts before the imports."""
    parser = ArgumentParser(f"retinue {name}".strip(), description=description)
    add_examples(parser, *examples)
    parser.set_defaults(command=function, workers_needed=workers, launcher=None)
    add_config(parser)
    return parser


def action(actions: Any, name: str, function: str, description: str, *aliases: str) -> ArgumentParser:
    parser: ArgumentParser = actions.add_parser(name, aliases=aliases, help=description, description=description)
    parser.set_defaults(command=function)
    add_config(parser, default=argparse.SUPPRESS)
    return parser
