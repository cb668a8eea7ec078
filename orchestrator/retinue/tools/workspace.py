"""The tools that run in a worker, as the catalogue lists them, and what each needs before it is offered."""

import shutil
from collections.abc import Iterator
from dataclasses import replace

from retinue.config.loading import Setup
from retinue.processes.launcher import network_variables
from retinue.toolsets.catalogue import Tool
from retinue_protocol.workspace import Web

WORKER_TOOLS = (
    Tool("read_file", "file", read_only=True, repeatable=True),
    Tool("search_files", "file", read_only=True, repeatable=True),
    Tool("write_file", "file", ordered=True),
    Tool("patch", "file", ordered=True),
    Tool("terminal", "terminal", ordered=True),
    Tool("process_manage", "terminal", ordered=True, polls=True),
    Tool("web_search", "web", read_only=True, repeatable=True),
    Tool("web_extract", "web", read_only=True, repeatable=True),
    Tool("execute_code", "code_execution", ordered=True),
)
NEED_THE_WORKSPACE = frozenset({"file", "terminal", "code_execution"})


def gated(setup: Setup) -> Iterator[Tool]:
    return (replace(tool, unavailable=_unmet(tool, setup)) for tool in WORKER_TOOLS)


def _unmet(tool: Tool, setup: Setup) -> str | None:
    config = setup.config
    if tool.toolset in NEED_THE_WORKSPACE and config.terminal.backend != "local":
        return f"terminal.backend is '{config.terminal.backend}', which Retinue lacks; set it to local for the sandbox"
    if tool.toolset == "web" and config.security.website_blocklist.enabled:
        return "Retinue can't enforce security.website_blocklist; turn it off to use the web tools"
    if tool.name == "search_files" and not shutil.which("rg"):
        return "ripgrep is not installed; install it so that `rg` is on the PATH"
    if tool.name == "web_search" and not web_of(setup).search_backend:
        named = config.web.search_backend or config.web.backend
        if named and named not in _VARIABLES:
            return f"Retinue lacks the search backend '{named}'; set web.search_backend to searxng or tavily"
        return f"set {_VARIABLES.get(named or '') or ' or '.join(_VARIABLES.values())} to search the web"
    return None


_VARIABLES = {"searxng": "SEARXNG_URL", "tavily": "TAVILY_API_KEY"}


def web_of(setup: Setup) -> Web:
    config, values = setup.config.web, setup.variables.values
    network = network_variables(setup.variables.dotenv)
    web = Web(extract_char_limit=config.extract_char_limit, allow_hosts=config.allow_hosts, environment=network)
    named = config.search_backend or config.backend
    if named in (None, "searxng") and (url := values.get("SEARXNG_URL")):
        setup.variables.note_pairs([("", url)])
        return web.model_copy(update={"search_backend": "searxng", "search_url": url})
    if named in (None, "tavily") and (key := values.get("TAVILY_API_KEY")):
        setup.variables.note_secret(key)
        url = values.get("TAVILY_BASE_URL") or "https://api.tavily.com"
        return web.model_copy(update={"search_backend": "tavily", "search_url": url, "search_key": key})
    return web
