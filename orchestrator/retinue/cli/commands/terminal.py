"""The options of `chat`, `runs` and `resume`."""

from argparse import ArgumentParser

from retinue.cli import options
from retinue.cli.options import command


def chat_parser(description: str) -> ArgumentParser:
    parser = command("chat", "oneshot:chat", description, 'retinue chat --oneshot -q "Hi"', workers=True)
    parser.add_argument("-q", "--query", help="the first prompt")
    parser.add_argument("--oneshot", action="store_true", help="answer the query and exit")
    options.add_run(parser)
    options.add_output(parser)
    return parser


def resume_parser(description: str) -> ArgumentParser:
    parser = command("resume", "oneshot:resume", description, "retinue resume", workers=True)
    parser.add_argument("run", nargs="?", help="its id, or the start or end of it (default: the latest)")
    options.add_workers(parser)
    options.add_output(parser)
    return parser
