"""A Chat Completions endpoint on loopback that plays the steps a test gives it, and records what it was sent."""

import asyncio
import inspect
import json
import threading
import time
from dataclasses import dataclass, field
from itertools import count

from aiohttp import web


@dataclass
class Step:
    text: str = ""
    calls: list = field(default_factory=list)
    wait: float = 0

    def __add__(self, other):
        return Step(self.text + other.text, self.calls + other.calls, self.wait + other.wait)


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


class Model:
    def __init__(self):
        self.requests = []
        self.in_flight = self.most_in_flight = 0
        self._scripts = {}
        self._ids = count()
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=2**28)
        app.router.add_post("/v1/chat/completions", self._handle)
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
        return text_of(messages[1]), (lambda _: web.Response(status=400, text="no script for this prompt"),), turns

    async def _handle(self, http):
        body = await http.json()
        goal, steps, number = self._cast(body["messages"])
        request = Request(body, dict(http.headers), goal, number)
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
            return web.Response(text=self._stream(step), content_type="text/event-stream")
        finally:
            self.in_flight -= 1

    def _stream(self, step):
        deltas = [{"role": "assistant"}, *({"content": piece} for piece in _halves(step.text))]
        for index, (name, arguments) in enumerate(step.calls):
            head = {"index": index, "id": f"call_{next(self._ids)}", "type": "function", "function": {"name": name}}
            pieces = [{"index": index, "function": {"arguments": piece}} for piece in _halves(json.dumps(arguments))]
            deltas += [{"tool_calls": [piece]} for piece in (head, *pieces)]
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if step.calls else "stop"}]})
        chunks.append({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}})
        base = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "test-model"}
        return "".join(f"data: {json.dumps(base | chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def _halves(text):
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]
