"""Anthropic Messages."""

from collections import defaultdict

from pydantic_core import from_json, to_json

from retinue_protocol.conversation import Entry, Image, Reply, StopReason, Usage
from retinue_protocol.messages import ToolSchema
from retinue_workers.providers import failures
from retinue_workers.providers.wire import Exchange, Json, Request

API_VERSION = "2026-10-21"
_DEFAULT_MAX_TOKENS = 16_384
_CACHE = {"cache_control": {"type": "ephemeral"}}
_STOPS: dict[str, StopReason] = {
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "pause_turn": "cut_off",
    "refusal": "refused",
}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class AnthropicMessages(Exchange):
    path = "/messages"

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._stop_reason = ""
        self._usage: Json = {}

    @staticmethod
    def tool(schema: ToolSchema) -> Json:
        return {"name": schema.name, "description": schema.description, "input_schema": from_json(schema.parameters)}

    def headers(self) -> dict[str, str]:
        key = {"x-api-key": self.endpoint.api_key} if self.endpoint.api_key else {}
        return {"anthropic-version": API_VERSION, **key}

    def messages(self, start: int, end: int) -> list[Json]:
        messages: list[Json] = []
        for entry in self.request.history[start:end]:
            role = "assistant" if entry.role == "assistant" else "user"
            blocks = self._content(entry)
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += blocks
            elif blocks:
                messages.append({"role": role, "content": blocks})
        # Two cache points: the prefix that siblings share, and this task's conversation so far.
        if end == len(self.request.history):
            messages[-1]["content"][-1] |= _CACHE
        return messages

    def fields(self) -> Json:
        effort = None if self.endpoint.reasoning_effort == "none" else self.endpoint.reasoning_effort
        return {
            "model": self.endpoint.model,
            "stream": True,
            "max_tokens": self.endpoint.max_tokens or _DEFAULT_MAX_TOKENS,
            "thinking": {"type": "adaptive"} if effort else None,
            "output_config": {"effort": "low" if effort == "minimal" else effort} if effort else None,
            "system": [{"type": "text", "text": self.request.system, **_CACHE}],
        }

    def _content(self, entry: Entry) -> list[Json]:
        if entry.role == "user":
            return _blocks(entry.text, entry.images)
        if entry.role == "tool":
            result = {"tool_use_id": entry.call_id, "content": _blocks(entry.text, entry.images)}
            return [{"type": "tool_result", "is_error": entry.is_error, **result}]
        return self.kept(entry) or _blocks(entry.text) + [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": from_json(call.arguments)}
            for call in entry.calls
        ]

    def feed(self, event: Json) -> str | None:
        match event.get("type"):
            case "content_block_delta":
                if name := _DELTA_FIELDS.get(event["delta"]["type"]):
                    piece: str = event["delta"][name]
                    self._pieces[event["index"], name].append(piece)
                    return piece if name == "text" else ""
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "message_start":
                self._usage = event["message"].get("usage") or {}
            case "message_delta":
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                self._usage |= {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
            case "message_stop":
                self.complete = True
            case "error" | None:
                raise failures.from_event(event.get("error") or event)
            case "ping":
                return None
        return ""

    def result(self) -> tuple[Reply, Usage]:
        if self._stop_reason == "schema_enforcement_failed":
            raise failures.ModelError("transient", "the provider discarded a reply that broke a tool's schema")
        stop = _STOPS.get(self._stop_reason, "done")
        for (index, name), pieces in self._pieces.items():
            block = self._blocks[index]
            block[name] = (block.get(name) or "") + "".join(pieces)
        calls = []
        for block in self._blocks.values():
            if block["type"] == "tool_use":
                whole = to_json(block["input"]).decode() if block.get("input") else ""
                arguments = block.pop("partial_json", "") or whole
                call = self.call(block.get("id"), block["name"], arguments, stop)
                block.update(id=call.id, name=call.name, input=from_json(call.arguments))
                calls.append(call)
        # The API refuses to take back blank text, or thinking that was cut off before its signature.
        blocks = [
            block
            for block in self._blocks.values()
            if (block["type"] != "text" or block["text"].strip())
            and (block["type"] != "thinking" or block.get("signature"))
        ]
        while blocks and "thinking" in blocks[-1]["type"]:
            blocks.pop()
        native = self.keep(blocks) if any("thinking" in block["type"] for block in blocks) else None
        text = "".join(block["text"] for block in self._blocks.values() if block["type"] == "text")
        return Reply(text=text, calls=tuple(calls), stop=stop, native=native), self._counted()

    def _counted(self) -> Usage:
        read, written = (self._usage.get(f"cache_{way}_input_tokens") or 0 for way in ("read", "creation"))
        return Usage(
            requests=1,
            input_tokens=(self._usage.get("input_tokens") or 0) + read + written,
            cache_read_tokens=read,
            cache_write_tokens=written,
            output_tokens=self._usage.get("output_tokens") or 0,
            cost=None,
        )


def _blocks(text: str, images: tuple[Image, ...] = ()) -> list[Json]:
    said: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
    return said + [
        {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}}
        for image in images
    ]
