"""Asks a connected server what it offers. One bad definition costs that tool, not the server."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import mcp_types as types
from mcp import Client, MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic_core import to_json

from retinue.config.server import ServerTools
from retinue.servers.keywords import visible
from retinue.servers.listing import ListedTool, Listing, Utility
from retinue.servers.schemas import UnfixableError, normalise, with_safe_names

MAX_PAGES = 1000
MAX_TOOLS = 10_000
MAX_SCHEMA_CHARS = 200_000
_MAX_PROSE_CHARS = 10_000
_HINTS = ("readOnlyHint", "idempotentHint", "destructiveHint")

Page = TypeVar("Page", bound=types.PaginatedResult)


def _utility(name: Utility, description: str, required: list[str], /, **properties: object) -> ListedTool:
    parameters = to_json({"type": "object", "properties": properties, "required": required}).decode()
    return ListedTool(name=name, description=description, parameters=parameters, read_only=True, utility=name)


def _resource_tools() -> list[ListedTool]:
    return [
        _utility("list_resources", "List this server's resources and resource templates.", []),
        _utility("read_resource", "Read one of this server's resources.", ["uri"], uri={"type": "string"}),
    ]


def _prompt_tools() -> list[ListedTool]:
    values = {"type": "object", "properties": {}, "additionalProperties": {"type": "string"}}
    return [
        _utility("list_prompts", "List this server's prompts.", []),
        _utility(
            "get_prompt", "Get one of this server's prompts.", ["name"], name={"type": "string"}, arguments=values
        ),
    ]


async def pages(fetch: Callable[..., Awaitable[Page]]) -> list[Page]:
    found = [await fetch()]
    cursors = set()
    while (cursor := found[-1].next_cursor) and cursor not in cursors:
        if len(found) >= MAX_PAGES:
            raise ValueError(f"its listing runs past the limit of {MAX_PAGES} pages")
        cursors.add(cursor)
        found.append(await fetch(cursor=cursor))
    return found


class Discovery:
    def __init__(self, config: ServerTools) -> None:
        self._config = config
        self._dropped: dict[str, str] = {}

    def repair(self, result: dict[str, Any]) -> None:
        """Mend a page of tools before the SDK validates it, since the SDK would refuse the page for one tool."""
        if isinstance(result.get("tools"), list):
            result["tools"] = [tool for given in result["tools"] if (tool := self._repaired(given))]

    def _repaired(self, given: Any) -> dict[str, Any] | None:
        name = given.get("name") if isinstance(given, dict) else None
        try:
            if not name or not isinstance(name, str):
                raise UnfixableError("it has no name")
            schema = normalise(given.get("inputSchema"))
            if len(to_json(schema)) > MAX_SCHEMA_CHARS:
                raise UnfixableError(f"its inputSchema is over the limit of {MAX_SCHEMA_CHARS:,} characters")
        except UnfixableError as error:
            self._dropped[str(name or "(unnamed)")] = str(error)
            return None
        hints = given["annotations"] if isinstance(given.get("annotations"), dict) else {}
        return {
            "name": name,
            "description": visible(str(given.get("description") or given.get("title") or ""))[:_MAX_PROSE_CHARS],
            "inputSchema": schema,
            "annotations": {hint: hints[hint] for hint in _HINTS if isinstance(hints.get(hint), bool)},
        }

    async def listing(self, client: Client) -> Listing:
        self._dropped = {}
        capabilities, tools = client.server_capabilities, dict[str, ListedTool]()
        if self._config.resources and capabilities.resources and await _has_resources(client):
            tools |= {tool.name: tool for tool in _resource_tools()}
        if self._config.prompts and capabilities.prompts and await _has_prompts(client):
            tools |= {tool.name: tool for tool in _prompt_tools()}
        try:
            # A server's own tool wins over a stand-in of the same name.
            tools |= {tool.name: _listed(tool) for page in await pages(client.list_tools) for tool in page.tools}
        except MCPError as error:
            if capabilities.tools or error.code != types.METHOD_NOT_FOUND:
                raise
        if len(tools) > MAX_TOOLS:
            raise ValueError(f"it lists more than the limit of {MAX_TOOLS:,} tools")
        return Listing(
            protocol=client.protocol_version,
            legacy=client.protocol_version not in MODERN_PROTOCOL_VERSIONS,
            instructions=visible(client.instructions or "")[:_MAX_PROSE_CHARS],
            tools=tuple(tools.values()),
            dropped=tuple(self._dropped.items()),
        )


def _listed(tool: types.Tool) -> ListedTool:
    hints = tool.annotations or types.ToolAnnotations()
    schema, renamed = with_safe_names(tool.input_schema)
    return ListedTool(
        name=tool.name,
        description=tool.description or "",
        parameters=to_json(schema).decode(),
        renamed=renamed or None,
        read_only=hints.read_only_hint,
        idempotent=hints.idempotent_hint,
        destructive=hints.destructive_hint,
    )


# Most SDKs declare these capabilities whether or not the server has any, so look.
async def _has_resources(client: Client) -> bool:
    with suppress(MCPError, ValueError):
        return bool(
            (await client.list_resources()).resources or (await client.list_resource_templates()).resource_templates
        )
    return False


async def _has_prompts(client: Client) -> bool:
    with suppress(MCPError, ValueError):
        return bool((await client.list_prompts()).prompts)
    return False
