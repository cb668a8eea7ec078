"""The options of `serve` and `cron`."""

import argparse
from argparse import ArgumentParser

from retinue.cli import options
from retinue.cli.options import action, command


def serve_parser(description: str) -> ArgumentParser:
    parser = command(
        "serve",
        "service:serve",
        description,
        "retinue serve -t git,delegation",
        "retinue serve --workers 0 --listen tcp://0.0.0.0:7411",
    )
    parser.set_defaults(serves_mcp=True)
    add = parser.add_argument_group("service").add_argument
    add("--host", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=_whole, help="default: 7410; 0 picks a free one")
    add("--token-file", metavar="FILE", help="holds the token (default: RETINUE_TOKEN, else `token` in the home)")
    add("--workspace", metavar="FOLDER", help="where tools work (default: this folder)")
    add = parser.add_argument_group("workers").add_argument
    add("--workers", type=_whole, metavar="N", help="fix the number of worker processes; 0 for remote ones only")
    add("--listen", metavar="tcp://HOST:PORT", help="let remote workers join at this address")
    add(
        "--secret-file",
        metavar="FILE",
        help="holds the join secret (default: RETINUE_JOIN_SECRET, else `join-secret` in the home)",
    )
    options.add_terms(parser)
    return parser


def cron_parser(description: str) -> ArgumentParser:
    parser = command("cron", "cron:list_", description, "retinue cron list", "retinue cron run nightly")
    options.add_json(parser)
    actions = parser.add_subparsers(title="actions", prog="retinue cron")
    listing = action(actions, "list", "cron:list_", "list the jobs, with their next and last runs", "ls")
    options.add_json(listing, argparse.SUPPRESS)
    run = action(actions, "run", "cron:run", "run one job now, unless it is running already")
    run.add_argument("name", help="its key under cron")
    run.set_defaults(workers_needed=True)
    options.add_workers(run)
    options.add_output(run)
    return parser


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("has to be a whole number")
    return int(text)
