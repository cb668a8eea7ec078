"""The options of `map`."""

from argparse import ArgumentParser

from retinue.cli import options
from retinue.cli.options import command, positive

_EXAMPLES = (
    'retinue map firms.csv --prompt "What does {name} sell? See {url}" -t web --out answers.csv',
    'cat tickets.jsonl | retinue map - --prompt "Triage: {body}" --output-schema triage.json --out triage.jsonl',
)


def map_parser(description: str) -> ArgumentParser:
    parser = command("map", "rows:map_", description, *_EXAMPLES, workers=True)
    add = parser.add_argument
    add("rows", metavar="ROWS", nargs="?", default="-", help="a CSV or JSONL file; with none or -, standard input")
    add("--prompt", required=True, metavar="TEMPLATE", help="{column} stands for a row's cell; {{ and }} for braces")
    add("-o", "--out", metavar="FILE", help=".csv, .tsv or .jsonl; the same command again carries on from it")
    add("--agent", metavar="NAME", help="the named agent that does each row")
    add("--output-schema", metavar="SCHEMA", help="a JSON Schema that each answer has to fit, or a file with one")
    add("--concurrency", type=positive, metavar="N", help="rows at once (default: delegation.max_concurrent_children)")
    add("--limit", type=positive, metavar="N", help="do only the first N rows of the input")
    add("--id-column", metavar="COLUMN", help="the column that tells rows apart")
    add("--redo-degraded", action="store_true", help="also redo rows that were done without a selected toolset")
    add("--prune", action="store_true", help="go on even if most of the file's records are for rows that are gone")
    add("--dry-run", action="store_true", help="print the prompts that are due; call no model and write nothing")
    for more in (options.add_run, options.add_quiet, options.add_url):
        more(parser)
    return parser
