"""OpenAI Chat Completions, as OpenAI and the many servers that copy it speak it."""

from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json, to_json

from retinue_protocol.conversation import Image, Prompt, Reply, StopReason, Usage
from retinue_protocol.messages import ToolSchema
from retinue_workers.providers import failures
from retinue_workers.providers.alternation import NOTHING, alternating
from retinue_workers.providers.wire import Exchange, Json, Request, data_url

# Servers have their own words for a reply that is not whole. Any other word means that it is.
_STOPS: dict[str, StopReason] = {
    **dict.fromkeys(("length", "model_length", "max_tokens", "model_context_window_exceeded"), "cut_off"),
    **dict.fromkeys(("content_filter", "sensitive"), "refused"),
}
_BROKEN_OFF = ("error", "abort", "network_error", "insufficient_system_resource")
# From version 3, Gemini refuses calls that another model made unless they are marked like this.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
_REASONING_TEXTS = ("reasoning_content", "reasoning")


@dataclass(slots=True)
class _Draft:
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)


class ChatCompletions(Exchange):
    path = "/chat/completions"

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._text: list[str] = []
        self._reasoning: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._drafts: list[_Draft] = []
        self._by_index: dict[int | None, _Draft] = {}
        self._stop: StopReason = "done"
        self._usage: Json = {}

    @property
    def awaits_usage(self) -> bool:
        return not self._usage

    @staticmethod
    def tool(schema: ToolSchema) -> Json:
        function = {"name": schema.name, "description": schema.description, "parameters": from_json(schema.parameters)}
        return {"type": "function", "function": function}

    def fields(self) -> Json:
        endpoint = self.endpoint
        # OpenAI's reasoning models refuse the old name, and many other servers know no other.
        limit = "max_completion_tokens" if endpoint.provider in ("openai", "azure") else "max_tokens"
        asks_for_cache = endpoint.provider == "openrouter" and endpoint.model.startswith("anthropic/")
        return {
            "model": endpoint.model,
            "stream": True,
            "stream_options": {"include_usage": True},
            limit: endpoint.max_tokens,
            "reasoning_effort": endpoint.reasoning_effort,
            "cache_control": {"type": "ephemeral"} if asks_for_cache else None,
        }

    def messages(self, start: int, end: int) -> list[Json]:
        messages: list[Json] = [] if start else [{"role": "system", "content": self.request.system}]
        # A tool message holds only text, and nothing may come between a turn's results. Their images follow them.
        images: list[Image] = []
        for entry in self.request.history[start:end]:
            if entry.role == "tool":
                text = f"Error: {entry.text}" if entry.is_error else entry.text
                messages.append({"role": "tool", "tool_call_id": entry.call_id, "content": text})
                images += entry.images
                continue
            messages += _showing(images)
            images = []
            messages.append(_user(entry) if entry.role == "user" else self._assistant(entry))
        messages += _showing(images)
        return alternating(messages) if self.request.must_alternate else messages

    def _assistant(self, reply: Reply) -> Json:
        kept = self.kept(reply) or {}
        message = {"role": "assistant", "content": reply.text or NOTHING, **kept.get("message", {})}
        if reply.calls:
            extras = kept.get("calls", {})
            if not extras and self.endpoint.provider == "gemini" and not self.endpoint.model.startswith("gemini-2"):
                extras = {reply.calls[0].id: _UNSIGNED}
            message["content"] = reply.text or None
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                | extras.get(call.id, {})
                for call in reply.calls
            ]
        return message

    def feed(self, event: Json) -> str | None:
        if event.get("error"):
            raise failures.from_event(event["error"])
        self._usage = event.get("usage") or self._usage
        if not event.get("choices"):
            return "" if self.complete else None
        choice = event["choices"][0]
        if finish := choice.get("finish_reason"):
            if finish in _BROKEN_OFF:
                raise failures.from_event(choice.get("error") or finish)
            self._stop, self.complete = _STOPS.get(finish.partition(":")[0].lower(), self._stop), True
        text = "" if self.complete else None
        for key, value in (choice.get("delta") or {}).items():
            if key in _REASONING_TEXTS and isinstance(value, str):
                self._reasoning.setdefault(key, []).append(value)
            if value and key != "role":
                text = (text or "") + self._take(key, value)
        return text

    def _take(self, key: str, value: Any) -> str:
        """Returns what this field of a delta adds to the answer."""
        match key:
            case "tool_calls":
                for piece in value:
                    self._add_to_call(piece)
            case "content" | "refusal":
                self._stop = "refused" if key == "refusal" else self._stop
                # Mistral's reasoning models send their thinking as parts of the content.
                text = value if isinstance(value, str) else "".join(p["text"] for p in value if p["type"] == "text")
                self._text.append(text)
                return text
            case "reasoning_details":
                for detail in value:
                    self._add_detail(detail)
        return ""

    def _add_to_call(self, piece: Json) -> None:
        """Servers omit or reuse both index and id, so a call starts at a new index, a new id or a second name."""
        function = piece.get("function") or {}
        given_id, name = piece.get("id"), function.get("name")
        draft = self._by_index.get(piece.get("index"))
        if draft is None and not name and not given_id and self._drafts:
            draft = self._drafts[-1]
        if draft is None or _starts_another(draft, given_id, name):
            draft = self._by_index[piece.get("index")] = _Draft(given_id)
            self._drafts.append(draft)
        draft.name = name or draft.name
        if arguments := function.get("arguments"):
            draft.arguments.append(arguments if isinstance(arguments, str) else to_json(arguments).decode())
        if extra := piece.get("extra_content"):  # Gemini's thought signature
            draft.extra["extra_content"] = extra

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams a reasoning block in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        part = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if part and (last.get("type"), last.get("index")) == (detail["type"], detail.get("index")):
            joined = (last.get(part) or "") + (detail.get(part) or "")
            last.update({key: value for key, value in detail.items() if value}, **{part: joined})
        else:
            self._details.append(detail)

    def result(self) -> tuple[Reply, Usage]:
        stop = self._stop
        calls = [self.call(d.id, d.name, "".join(d.arguments), stop) for d in self._drafts]
        message: Json = {name: "".join(pieces) for name, pieces in self._reasoning.items()}
        if self._details:
            message["reasoning_details"] = self._details
        extras = {call.id: draft.extra for call, draft in zip(calls, self._drafts, strict=True) if draft.extra}
        native = self.keep({"message": message, "calls": extras}) if message or extras else None
        details = self._usage.get("prompt_tokens_details") or {}
        read = self._usage.get("prompt_tokens") or 0
        usage = Usage(
            requests=1,
            input_tokens=read,
            cache_read_tokens=details.get("cached_tokens") or self._usage.get("prompt_cache_hit_tokens") or 0,
            cache_write_tokens=details.get("cache_write_tokens") or 0,
            # Gemini leaves its thinking out of the completion's count, and bills for it.
            output_tokens=max(self._usage.get("completion_tokens") or 0, (self._usage.get("total_tokens") or 0) - read),
            cost=self._usage.get("cost") if self.endpoint.provider == "openrouter" else None,
        )
        return Reply(text="".join(self._text), calls=tuple(calls), stop=stop, native=native), usage


def _starts_another(draft: _Draft, given_id: str | None, name: str | None) -> bool:
    if not name or not draft.name:
        return False
    if name != draft.name or (given_id and draft.id and given_id != draft.id):
        return True
    # The same name again: either repeated on every piece, or a second call once the first is whole.
    if given_id or not draft.arguments or not draft.arguments[-1].rstrip().endswith("}"):
        return False
    try:
        return isinstance(from_json("".join(draft.arguments)), dict)
    except ValueError:
        return False


def _user(prompt: Prompt) -> Json:
    images = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in prompt.images]
    return {"role": "user", "content": [{"type": "text", "text": prompt.text}, *images] if images else prompt.text}


def _showing(images: list[Image]) -> list[Json]:
    return [_user(Prompt(text="The images that those tools returned:", images=tuple(images)))] if images else []
