"""What an editor sends, in Retinue's terms: a prompt as a task, and its servers as config entries."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema
from pydantic import ValidationError

from retinue import Image, Task, UsageError

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)
Server = schema.McpServerStdio | schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def task_of(prompt: Sequence[Block]) -> Task:
    """A mention stays where the person put it, and what it attaches goes into the context."""
    words, attached, images = [], [], []
    for part in prompt:
        if part.type == "text":
            words.append(part.text)
        elif part.type == "resource_link":
            words.append(_place(part.uri))
        elif part.type != "resource":
            images.append(_image(part.mime_type, part.data))
        elif isinstance(resource := part.resource, schema.TextResourceContents):
            words.append(_place(resource.uri))
            attached.append(f"<attachment from={words[-1]!r}>\n{resource.text}\n</attachment>")
        elif resource.mime_type in _IMAGE_TYPES:
            images.append(_image(resource.mime_type, resource.blob))
        else:
            words.append(f"{_place(resource.uri)} (binary, so not attached)")
    goal = _joined(words).strip() or ("See the attached image." if images else "")
    try:
        return Task(goal=_whole(goal), context=_whole("\n\n".join(attached)), images=tuple(images))
    except ValidationError as error:
        raise UsageError(error.errors()[0]["msg"].removeprefix("Value error, ").replace("goal", "prompt")) from None


def _joined(words: list[str]) -> str:
    """Editors split a line at each mention, and others send whole paragraphs."""
    pairs = zip(["", *words], words, strict=False)
    return "".join(word if last[-1:].isspace() or word[:1].isspace() else f" {word}" for last, word in pairs)


def _whole(text: str) -> str:
    """Editors count in UTF-16, and may cut a character in half."""
    return text.encode(errors="replace").decode()


def _place(uri: str) -> str:
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def _image(media_type: str, data: str) -> Image:
    if media_type not in _IMAGE_TYPES:
        raise UsageError(f"a prompt can't hold {media_type}; attach text, or a PNG, JPEG, GIF or WebP image")
    return Image(media_type=media_type, data=data)


def entries_of(servers: Sequence[Server], configured: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The entries by key, and a warning for each server that is left out."""
    keys = {_label(key): key for key in configured}
    entries: dict[str, Any] = {}
    warnings = []
    for server in servers:
        key = keys.setdefault(_label(server.name), _label(server.name))
        if key in entries:
            warnings.append(f"the editor has two servers named like '{key}', and the second is left out; rename it")
        elif (entry := _entry(server)) is None:
            warnings.append(f"the editor's server '{key}' is left out, as it has neither a command nor a URL")
        else:
            # It stands in for a configured server of that name, but does not shed the limits set on that one.
            entries[key] = entry | (configured[key].model_dump(include={"trust", "tools"}) if key in configured else {})
    return entries, warnings


def _entry(server: Server) -> dict[str, Any] | None:
    if isinstance(server, schema.McpServerStdio) and server.command:
        env = {variable.name: _literal(variable.value) for variable in server.env}
        return {"command": _literal(server.command), "args": [_literal(word) for word in server.args], "env": env}
    if isinstance(server, schema.HttpMcpServer | schema.SseMcpServer) and server.url:
        headers = {header.name: _literal(header.value) for header in server.headers}
        return {"url": _literal(server.url), "headers": headers, "transport": server.type}
    return None


def _label(name: str) -> str:
    """Names that would give their tools the same prefix are one name. No label reads as a glob or a list."""
    return re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-") or "editor"


def _literal(text: str) -> str:
    """A project's editor settings must not be able to name the keys in Retinue's .env."""
    return text.replace("${", "$${")
