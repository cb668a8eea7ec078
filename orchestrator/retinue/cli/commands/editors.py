"""The options of `acp`."""

from argparse import ArgumentParser

from retinue.cli import options


def acp_parser(description: str) -> ArgumentParser:
    examples = (
        "retinue acp                          the command to give an editor, which talks to it over stdio",
        "retinue acp -t file,delegation,git   only these tools, and the editor's own servers",
    )
    parser = options.command("acp", "editors:acp", description, *examples, workers=True)
    options.add_run(parser)
    return parser
