"""A server's resources and prompts, used as tools."""

from contextlib import suppress
from typing import Any

import mcp_types as types
from mcp import Client, MCPError
from pydantic_core import to_json

from retinue.servers.discovery import pages
from retinue.servers.listing import Utility
from retinue.servers.results import Block, to_output
from retinue.tools.source import Output
from retinue_protocol.arguments import ToolError

_SHOWN = {"uri", "uri_template", "name", "description", "mime_type", "arguments"}


async def call_utility(client: Client, utility: Utility, arguments: dict[str, Any]) -> Output:
    match utility, arguments:
        case "list_resources", _:
            found: list[Any] = [item for page in await pages(client.list_resources) for item in page.resources]
            with suppress(MCPError):  # templates are optional
                found += [
                    item for page in await pages(client.list_resource_templates) for item in page.resource_templates
                ]
            return _listing(found)
        case "list_prompts", _:
            return _listing([item for page in await pages(client.list_prompts) for item in page.prompts])
        case "read_resource", {"uri": str(uri)}:
            return to_output((await client.read_resource(uri)).contents)
        case "get_prompt", {"name": str(name)} if isinstance(given := arguments.get("arguments") or {}, dict):
            values = {key: value if isinstance(value, str) else to_json(value).decode() for key, value in given.items()}
            blocks: list[Block] = []
            for message in (await client.get_prompt(name, values)).messages:
                blocks += [types.TextContent(text=f"{message.role}:"), message.content]
            return to_output(blocks)
    raise ToolError("these arguments do not fit the tool's schema")


def _listing(items: list[Any]) -> Output:
    return Output("\n".join(item.model_dump_json(include=_SHOWN, exclude_none=True) for item in items))
