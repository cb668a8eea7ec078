"""A Chat Completions endpoint on loopback that plays the steps it is given. The tests and the benchmarks share it."""

import asyncio
import inspect
import json
import threading
import time
from dataclasses import dataclass, field
from itertools import count, pairwise

import uvloop
from aiohttp import web
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json
from typing_extensions import TypedDict

_USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}


@dataclass
class Step:
    text: str = ""
    calls: list = field(default_factory=list)
    wait: float = 0

    def __add__(self, other):
        return Step(self.text + other.text, self.calls + other.calls, self.wait + other.wait)

    @property
    def finish_reason(self):
        return "tool_calls" if self.calls else "stop"


def say(text):
    return Step(text=text)


def call(tool, /, **arguments):
    """Add steps together for several calls in one turn."""
    return Step(calls=[(tool, arguments)])


def pause(seconds):
    return Step(wait=seconds)


def delegate(*tasks, **arguments):
    return call("delegate_task", tasks=[{"goal": t} if isinstance(t, str) else t for t in tasks], **arguments)


def echo(request):
    """A step that answers with the results of the last turn."""
    return say("\n".join(request.last_results) or "nothing")


@dataclass
class Request:
    body: dict
    headers: dict
    goal: str
    """The latest user message that a script matched."""
    step: int
    at: float = field(default_factory=time.monotonic)

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def tools(self):
        return {tool["function"]["name"]: tool["function"] for tool in self.body.get("tools", [])}

    @property
    def results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    @property
    def last_results(self):
        last = max((n for n, message in enumerate(self.messages) if message["role"] == "assistant"), default=0)
        return [message["content"] for message in self.messages[last:] if message["role"] == "tool"]

    @property
    def children(self):
        return json.loads(self.last_results[0])["results"]


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


class _Function(TypedDict):
    name: str


class _Tool(TypedDict):
    function: _Function


class _Outline(TypedDict, total=False):
    """A request without its tools' schemas. Making objects of those would be most of the model's work."""

    stream: bool | None
    messages: list
    tools: list[_Tool]


class Model:
    def __init__(self, *, records=True, text_pieces=2, argument_pieces=2):
        self.requests = []
        self._records = records
        self._parse = from_json if records else TypeAdapter(_Outline).validate_json
        self._text_pieces, self._argument_pieces = text_pieces, argument_pieces
        self.in_flight = self.most_in_flight = 0
        self._scripts = {}
        self._ids, self._replies = count(), count()
        self._loop = uvloop.new_event_loop()
        app = web.Application(client_max_size=2**28)
        app.router.add_post("/v1/chat/completions", self._handle)
        app.router.add_get("/v1/models", _list_models)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def on(self, start, *steps):
        """Script the prompts that start with `start`. The last step repeats.

        A step is a `Step`, a text, or a plain or async function of the request that returns one or a web response.
        """
        self._scripts[start] = steps

    def sent(self, start=""):
        return [request for request in self.requests if request.goal.startswith(start)]

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _cast(self, messages):
        turns = 0
        for message in reversed(messages):
            turns += message["role"] == "assistant"
            if message["role"] == "user" and (found := [s for s in self._scripts if text_of(message).startswith(s)]):
                return text_of(message), self._scripts[max(found, key=len)], turns
        return text_of(messages[:2][-1]), (lambda _: web.Response(status=400, text="no script for this prompt"),), turns

    async def _handle(self, http):
        body = self._parse(await http.read())
        goal, steps, number = self._cast(body["messages"])
        request = Request(body, dict(http.headers), goal, number)
        if self._records:
            self.requests.append(request)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            step = steps[min(number, len(steps) - 1)]
            while callable(step) or inspect.isawaitable(step):
                step = step(request) if callable(step) else await step
            if isinstance(step, web.StreamResponse):
                return step
            step = say(step) if isinstance(step, str) else step
            await asyncio.sleep(step.wait)
            if body.get("stream"):
                return web.Response(body=self._stream(step), content_type="text/event-stream")
            return web.Response(body=self._whole(step), content_type="application/json")
        finally:
            self.in_flight -= 1

    def _stream(self, step):
        deltas = [{"role": "assistant"}, *({"content": piece} for piece in _split(step.text, self._text_pieces))]
        for index, made in enumerate(self._calls(step)):
            pieces = _split(made["function"].pop("arguments"), self._argument_pieces)
            parts = [made, *({"function": {"arguments": piece}} for piece in pieces)]
            deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": step.finish_reason}]})
        chunks.append({"choices": [], "usage": _USAGE})
        head = self._head("chat.completion.chunk")
        return b"".join(b"data: %b\n\n" % to_json(head | chunk) for chunk in chunks) + b"data: [DONE]\n\n"

    def _whole(self, step):
        message = {"role": "assistant", "content": step.text or None, "tool_calls": self._calls(step) or None}
        choice = {"index": 0, "message": message, "finish_reason": step.finish_reason}
        return to_json(self._head("chat.completion") | {"choices": [choice], "usage": _USAGE})

    def _head(self, kind):
        return {"id": f"chatcmpl-{next(self._replies)}", "object": kind, "created": 1, "model": "test-model"}

    def _calls(self, step):
        return [
            {"id": f"call_{next(self._ids)}", "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
            for n, a in step.calls
        ]


async def _list_models(_):
    return web.json_response({"data": [{"id": "test-model", "context_length": 1_000_000}]})


def _split(text, count):
    cuts = [len(text) * number // count for number in range(count + 1)]
    return [text[start:end] for start, end in pairwise(cuts) if start < end]
