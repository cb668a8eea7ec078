"""The options of `chat`, `runs` and `resume`."""

import argparse
import math
from argparse import ArgumentParser
from contextlib import suppress

from retinue.cli import options
from retinue.cli.options import action, command

_RUN = "its id, or the start or end of it"


def chat_parser(description: str) -> ArgumentParser:
    examples = (
        "retinue chat -t git,delegation",
        "retinue chat --continue                  carry on this folder's last chat",
        'retinue chat -c --oneshot -q "And why?"  one more turn of it, for a script',
    )
    parser = command("chat", "chat.session:chat", description, *examples, workers=True)
    add = parser.add_argument
    add("-q", "--query", metavar="PROMPT", help="the first prompt")
    add("--oneshot", action="store_true", help="answer the query, or else standard input, and exit")
    add(
        "-c",
        "--continue",
        "--resume",
        dest="carry_on",
        nargs="?",
        const=True,
        metavar="RUN",
        help="carry on the chat that this run was a turn of (default: the last one in this folder)",
    )
    options.add_run(parser)
    options.add_output(parser)
    return parser


def resume_parser(description: str) -> ArgumentParser:
    examples = (
        "retinue resume",
        "retinue resume 5f3a9c01",
        "retinue resume --url http://127.0.0.1:7410    follow a service's run again",
    )
    parser = command("resume", "oneshot:resume", description, *examples, workers=True)
    parser.add_argument("run", nargs="?", metavar="RUN", help=f"{_RUN} (default: the latest unfinished run)")
    for add in (options.add_workers, options.add_url, options.add_output):
        add(parser)
    return parser


def runs_parser(description: str) -> ArgumentParser:
    examples = {
        "list": ["retinue runs list --unfinished"],
        "show": [
            "retinue runs show                 the last run's tree, and the servers that it called",
            "retinue runs show 5f3a9c01 1.2    the transcript of that run's second sub-agent",
        ],
        "prune": ["retinue runs prune --days 30 --dry-run"],
    }
    parser = command("runs", "runs:list_", description, *(line for lines in examples.values() for line in lines))
    actions = parser.add_subparsers(title="actions", prog="retinue runs")
    listing = action(actions, "list", "runs:list_", "list the runs, newest first (the default)", "ls")
    showing = action(actions, "show", "runs:show_", "show a run's tree and servers, or a task's transcript")
    pruning = action(actions, "prune", "runs:prune", "remove old runs from the journal")
    for name, each in zip(examples, (listing, showing, pruning), strict=True):
        options.add_examples(each, *examples[name])
        options.add_json(each, argparse.SUPPRESS)
        options.add_url(each, argparse.SUPPRESS)
    options.add_json(parser)
    options.add_url(parser)
    # An action's own defaults would overwrite what was given before its name.
    for each in (parser, listing):
        add, unset = each.add_argument, argparse.SUPPRESS
        add("-n", "--limit", type=options.positive, default=unset, metavar="N", help="list this many (default: 20)")
        add("--all", action="store_true", default=unset, help="list them all")
        add("--unfinished", action="store_true", default=unset, help="list only the running and the interrupted")
    parser.set_defaults(limit=20, all=False, unfinished=False)

    add = showing.add_argument
    add("run", nargs="?", default="last", metavar="RUN", help=f"{_RUN}, or `last` (the default)")
    add("task", nargs="?", metavar="TASK", help="a task's id in the tree, such as 1.2")
    add("--full", action="store_true", help="do not cut a transcript's long calls and results")

    add = pruning.add_argument
    add("--days", type=_days, required=True, metavar="N", help="remove the runs that started more than N days ago")
    add("--interrupted", action="store_true", help="also remove those that could be resumed")
    add("--dry-run", action="store_true", help="list them, and remove nothing")
    return parser


def _days(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError("has to be a number of days, 0 or more")
