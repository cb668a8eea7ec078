"""`retinue init` and `retinue import`."""

from argparse import Namespace

from retinue import ConfigFile, UsageError, import_config
from retinue.cli import exits
from retinue.cli.text import command_line, inert, show

_MODEL = """# model:
#   default: claude-sonnet-5        # the key is read from ANTHROPIC_API_KEY, here or in .env beside this file
#   # for a local server:  base_url: http://127.0.0.1:8080/v1
"""
_REST = """
# Add servers with `retinue mcp add`, or bring them over with `retinue import`.
# mcp_servers:
#   git: {command: uvx, args: [mcp-server-git]}

# What `retinue -z` gets without -t. `retinue tools` shows the outcome.
# platform_toolsets:
#   cli: [default]

# delegation:
#   max_concurrent_children: 16
# budget:
#   max_cost: 5                     # US dollars for a run
"""


def init(arguments: Namespace) -> int:
    file = ConfigFile(arguments.config)
    chosen = {"provider": arguments.provider, "default": arguments.model, "base_url": arguments.base_url}
    model = {key: value for key, value in chosen.items() if value}
    is_new = not file.path.exists()
    if model:
        file.add_model(model)
    elif not is_new:
        raise UsageError(f"{file.path} is already there, and is left as it is")
    if is_new:
        file.append(("" if model else _MODEL) + _REST)
    file.save()
    show(f"Wrote {file.path}.")
    if arguments.model:
        show(f"Next: {command_line('doctor', config=arguments.config)}")
    else:
        show(f"Next: name a model in it, or run `{command_line('init', '-m', 'MODEL', config=arguments.config)}`.")
    return exits.COMPLETED


def import_(arguments: Namespace) -> int:
    file = ConfigFile(arguments.config)
    report = import_config(arguments.source, file)
    if report.carried and not arguments.dry_run:
        file.save()
    show(f"From {report.source} to {file.path}{' (a dry run: nothing is written)' if arguments.dry_run else ''}")
    for title, lines in (("Carried over", report.carried), ("Not carried over", report.left), ("Notes", report.notes)):
        if lines:
            show(f"\n{title}:" + "".join(f"\n  {inert(line)}" for line in dict.fromkeys(lines)))
    return exits.COMPLETED
