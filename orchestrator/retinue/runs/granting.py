"""A run's own grant: its selection, narrowed by `only` and by what it had before a resume."""

from collections.abc import Callable

from retinue.config.schema import Config
from retinue.events import RunStarted
from retinue.runs.options import RunOptions
from retinue.tools.toolbox import Toolbox
from retinue.toolsets.catalogue import Catalogue
from retinue.toolsets.grant import Grant, Layer, Rule
from retinue.toolsets.names import is_glob, toolset_of
from retinue.toolsets.report import Notice, check_names
from retinue.toolsets.resolver import Selection, joined_by, resolve, select

Notify = Callable[[Notice], None]


def grant_for(options: RunOptions, config: Config, toolbox: Toolbox, notify: Notify) -> tuple[Selection, Grant]:
    """With it comes the narrowest selection, against which the tools are checked later."""
    chosen, catalogue = select(options.toolsets, options.front_end, config, options.block), toolbox.catalogue
    selections = [joined_by(chosen, toolbox.private_servers)]
    selections += [] if options.only is None else [Selection(options.only, blocks=chosen.blocks)]
    for selection in selections:
        for notice in check_names(selection, config, catalogue):
            notify(notice)
    layers = (resolve(selection, config, catalogue).layers[0] for selection in selections)
    return selections[-1], Grant(()).narrowed(*layers)


def no_wider_than_before(grant: Grant, started: RunStarted, catalogue: Catalogue, notify: Notify) -> Grant:
    # `connected` took in an embedder's functions, which another program does not have.
    functions = {r.pattern for r in started.grant.layers[0].allow or () if r.kind == "glob" and not is_glob(r.pattern)}
    for toolset in sorted(functions - catalogue.function_toolsets):
        notify(Notice(level="degraded", text=f"the run had the functions of '{toolset}', which this program lacks"))
    newcomers = [key for key in catalogue.servers if key not in started.servers]
    deny = tuple(Rule("toolset", toolset_of(key), "not in the run before it was resumed") for key in newcomers)
    return grant.narrowed(*started.grant.layers, Layer(deny=deny))
