"""Turns what a server returns into something that a model can use."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import mcp_types as types
from pydantic_core import from_json, to_json

from retinue.tools.source import Output
from retinue_protocol.conversation import Image

# What all three wire APIs take, by the start of its base64. A wrong media type fails the whole request.
_IMAGE_TYPES = {"iVBORw0K": "image/png", "/9j/": "image/jpeg", "R0lGOD": "image/gif", "UklGR": "image/webp"}
_MAX_IMAGE_CHARS = 5 * 2**20
_MAX_IMAGES = 8
_NO_ERROR = (None, False, "false")

Block = types.ContentBlock | types.TextResourceContents | types.BlobResourceContents


def repair_content(result: dict[str, Any]) -> None:
    """The SDK would refuse the whole result for one flaw, after the tool has done its work."""
    if result and result.keys().isdisjoint(("content", "structuredContent", "isError")):
        return
    # Go writes an empty list as null.
    blocks = [] if (given := result.get("content")) is None else given if isinstance(given, list) else [given]
    result.update(content=[_repaired(block) for block in blocks], isError=result.get("isError") not in _NO_ERROR)
    # Only the stateless revision, whose results state their type, allows anything but an object here.
    if "resultType" not in result and not isinstance(structured := result.get("structuredContent"), dict | None):
        result["structuredContent"] = {"result": structured}


def _repaired(block: Any) -> dict[str, Any]:
    """Only the fields that are used. What can't be read as its kind is shown as JSON."""
    match block:
        case {"type": "text", "text": text}:
            block = text
        case {"type": "image" | "audio" as kind, "data": str(data)}:
            return {"type": kind, "data": data, "mimeType": str(block.get("mimeType") or f"{kind}/unknown")}
        case {"type": "resource_link", "uri": str(uri)}:
            return {
                "type": "resource_link",
                "uri": uri,
                "name": str(block.get("description") or block.get("name") or uri),
            }
        case {"type": "resource", "resource": {"uri": str(), "text": str()} | {"uri": str(), "blob": str()} as held}:
            return {"type": "resource", "resource": held}
    return {"type": "text", "text": block if isinstance(block, str) else to_json(block).decode()}


def to_output(blocks: Iterable[Block], structured: Any = None, *, is_error: bool = False) -> Output:
    texts: list[str] = []
    images: list[Image] = []
    attachments: list[tuple[str, str]] = []

    def binary(label: str, media_type: str | None, data: str) -> None:
        # Providers take bare base64: no data URL, and no line breaks.
        data = "".join(data.rpartition(",")[2].split())
        found = next((kind for start, kind in _IMAGE_TYPES.items() if data.startswith(start)), None)
        is_image = found and (media_type or "").startswith("image/")
        if found and is_image and len(data) <= _MAX_IMAGE_CHARS and len(images) < _MAX_IMAGES:
            images.append(Image(media_type=found, data=data))
            texts.append(f"[{label}: {found}]")
        else:
            attachments.append((f"{label}: {media_type or 'binary'}, {len(data) * 3 // 4:,} bytes", data))

    for block in blocks:
        match block.resource if isinstance(block, types.EmbeddedResource) else block:
            case types.TextContent(text=text):
                texts.append(text)
            case types.TextResourceContents(uri=uri, text=text):
                texts.append(f"[resource {uri}]\n{text}")
            case types.BlobResourceContents(uri=uri, mime_type=media_type, blob=data):
                binary(f"resource {uri}", media_type, data)
            case types.ImageContent() | types.AudioContent() as media:
                binary(media.type, media.mime_type, media.data)
            case types.ResourceLink() as link:
                texts.append(f"[link to the resource {link.uri}: {link.description or link.name}]")
    if structured is not None and not _repeats(structured, texts):
        texts.append(to_json(structured).decode())
    return Output("\n".join(texts), is_error, tuple(images), tuple(attachments))


def _repeats(structured: Any, texts: list[str]) -> bool:
    """Servers are told to send structured content as text too, and the model should pay for it only once."""
    said: list[Any] = [texts, *texts]
    with suppress(ValueError):
        parsed = [from_json(text) for text in texts]
        said += [parsed, *parsed]
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    return bool(texts) and any(form in said for form in (structured, *wrapped))
