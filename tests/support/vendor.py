"""A server for any of the three APIs that plays raw events, and checks each request against the vendor's types."""

import asyncio
import json
from contextlib import asynccontextmanager

from aiohttp import web

from retinue_protocol.conversation import Prompt
from retinue_protocol.endpoint import Endpoint
from retinue_protocol.messages import ToolList, ToolSchema
from retinue_workers.providers import Providers, Request, Tools
from support.shapes import check
from support.streams import request_shape

_APIS = {"completions": "chat_completions", "responses": "responses", "messages": "anthropic_messages"}
_SCHEMA = '{"type":"object","properties":{"path":{"type":"string"}}}'
TOOLS = Tools(ToolList(digest="d", tools=[ToolSchema(name="read", description="Read.", parameters=_SCHEMA)]))
HELLO = (Prompt(text="hello"),)
HANG, RESET = object(), object()


class Vendor:
    """Each request takes the next of `answers`: a web response, or a list of events, bytes, pauses, HANG and RESET."""

    def __init__(self, is_strict):
        self.answers = []
        self.requests = []
        self.bodies = []
        self.shown = []
        self.url = ""
        self._is_strict = is_strict

    async def ask(self, api, *answers, history=HELLO, is_compacted=False, **settings):
        self.answers += answers
        endpoint = Endpoint(**{"api": api, "provider": "custom", "model": "m", "base_url": self.url} | settings)
        async with Providers() as providers:
            request = Request(endpoint, "Be brief.", history, TOOLS, is_compacted=is_compacted)
            return await providers.complete(request, self.shown.append)

    def check_requests(self):
        for request, body in zip(self.requests, self.bodies, strict=True):
            if self._is_strict:
                check(body, request_shape(_APIS[request.path.rpartition("/")[2]]))

    async def handle(self, request):
        self.bodies.append(await request.json() if request.method == "POST" else None)
        self.requests.append(request)
        answer = self.answers.pop(0)
        if isinstance(answer, web.Response):
            return answer
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for item in answer:
            if item is RESET:
                request.transport.close()
            elif item is HANG or isinstance(item, float):
                await asyncio.sleep(1000 if item is HANG else item)
            else:
                await response.write(item if isinstance(item, bytes) else _event(item))
        return response


def _event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


@asynccontextmanager
async def serve(*, is_strict=True, host="127.0.0.1", tls=None):
    """Servers that copy an API add fields of their own. Tests of those turn `is_strict` off."""
    vendor = Vendor(is_strict)
    runner = web.ServerRunner(web.Server(vendor.handle, handler_cancellation=True), shutdown_timeout=0.01)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, 0, ssl_context=tls).start()
        vendor.url = f"{'https' if tls else 'http'}://{host}:{runner.addresses[0][1]}/v1"
        yield vendor
    finally:
        await runner.cleanup()
    vendor.check_requests()


def refusal(status, message="no", headers=None, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status, headers=headers)
