"""OpenAI Responses, used without server-side state: the journal holds the conversation."""

from pydantic_core import from_json

from retinue_protocol.conversation import Entry, Image, Reply, StopReason, Usage
from retinue_protocol.messages import ToolSchema
from retinue_workers.providers import failures
from retinue_workers.providers.wire import Exchange, Json, Request, data_url


class Responses(Exchange):
    path = "/responses"
    history_key = "input"

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._items: list[Json] = []
        self._response: Json = {}

    @staticmethod
    def tool(schema: ToolSchema) -> Json:
        # Strict mode is the default, and it would make every optional parameter required.
        shape = {"name": schema.name, "description": schema.description, "parameters": from_json(schema.parameters)}
        return {"type": "function", "strict": False, **shape}

    def fields(self) -> Json:
        effort = self.endpoint.reasoning_effort
        return {
            "model": self.endpoint.model,
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "max_output_tokens": self.endpoint.max_tokens,
            "reasoning": {"effort": effort} if effort else None,
            "instructions": self.request.system,
        }

    def messages(self, start: int, end: int) -> list[Json]:
        return [item for entry in self.request.history[start:end] for item in self._input(entry)]

    def _input(self, entry: Entry) -> list[Json]:
        if entry.role == "user":
            return [{"role": "user", "content": _content(entry.text, entry.images)}]
        if entry.role == "tool":
            output = _content(f"Error: {entry.text}" if entry.is_error else entry.text, entry.images)
            return [{"type": "function_call_output", "call_id": entry.call_id, "output": output}]
        said = [{"type": "message", "role": "assistant", "content": entry.text}] if entry.text else []
        return self.kept(entry) or said + [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
            for call in entry.calls
        ]

    def feed(self, event: Json) -> str | None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                return str(event["delta"])
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete":
                self._response, self.complete = event["response"], True
                if self._response.get("error"):
                    raise failures.from_event(self._response["error"])
            case "response.failed":
                raise failures.from_event(event["response"].get("error"))
            case "error" | None:
                raise failures.from_event(event.get("error") or event)
            case "keepalive":
                return None
        return ""

    def result(self) -> tuple[Reply, Usage]:
        items = self._response.get("output") or self._items
        messages = [item for item in items if item["type"] == "message"]
        # Remarks made along the way are no part of an answer that follows them.
        answers = [message for message in messages if message.get("phase") == "final_answer"]
        parts = [part for message in answers or messages for part in message["content"]]
        reason = (self._response.get("incomplete_details") or {}).get("reason")
        stop: StopReason = "done"
        if reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
            stop = "refused"
        elif self._response.get("status") == "incomplete":
            stop = "cut_off"
        calls = []
        for item in items:
            if item["type"] == "function_call":
                call = self.call(item.get("call_id"), item["name"], item["arguments"], stop)
                item.update(call_id=call.id, name=call.name, arguments=call.arguments)
                calls.append(call)
        # The API refuses a reasoning item that nothing follows.
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        counts = self._response.get("usage") or {}
        details = counts.get("input_tokens_details") or {}
        usage = Usage(
            requests=1,
            input_tokens=counts.get("input_tokens") or 0,
            cache_read_tokens=details.get("cached_tokens") or 0,
            cache_write_tokens=details.get("cache_write_tokens") or 0,
            output_tokens=counts.get("output_tokens") or 0,
            cost=None,
        )
        return Reply(text=text, calls=tuple(calls), stop=stop, native=self.keep(items)), usage


def _content(text: str, images: tuple[Image, ...]) -> str | list[Json]:
    shown = [{"type": "input_image", "detail": "auto", "image_url": data_url(image)} for image in images]
    return [{"type": "input_text", "text": text}, *shown] if shown else text
