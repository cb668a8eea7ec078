"""Streams fail honestly."""

import time
from email.utils import formatdate
from itertools import pairwise

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from retinue_workers.providers import ModelError
from retinue_workers.providers.sse import EventReader
from support.streams import chunk, reply
from support.vendor import HANG, RESET, refusal, serve

CHAT = "chat_completions"


async def failure(vendor, api, *answers, **settings):
    with pytest.raises(ModelError) as caught:
        await vendor.ask(api, *answers, **settings)
    return caught.value


@pytest.mark.parametrize("ending", [[], [RESET], [b"data: [DONE]\n\n"], [b"data: {not json\n\n"], [b"data: 7\n\n"]])
async def test_a_stream_that_stops_early_is_no_answer(vendor, api, ending):
    assert (await failure(vendor, api, reply(api, "half of it")[:-2] + ending)).kind == "transient"


async def test_keep_alives_do_not_hide_a_stall(vendor, api):
    alive = {CHAT: chunk(content=""), "responses": {"type": "keepalive"}, "anthropic_messages": {"type": "ping"}}[api]
    events = reply(api, "half of it")[:3] + [0.02, b": busy\n\n", alive] * 1000
    assert "sent nothing for 0.2 s" in str(await failure(vendor, api, events, stall_seconds=0.2))


async def test_a_slow_but_steady_stream_outlasts_the_stall_limit(vendor):
    events = [item for event in reply(CHAT, "slow " * 12) for item in (0.1, event)]
    assert (await vendor.ask(CHAT, events, stall_seconds=1))[0].text == "slow " * 12


@pytest.mark.parametrize("ending", [HANG, RESET])
async def test_a_whole_reply_counts_whatever_the_connection_does_next(vendor, ending):
    assert (await vendor.ask(CHAT, [*reply(CHAT, "all"), 0.05, ending]))[0].text == "all"


@pytest.mark.parametrize(
    ("api", "event", "kind"),
    [
        (CHAT, {"error": {"message": "why", "code": 502}}, "transient"),
        (CHAT, {"error": {"message": "why", "code": "429"}}, "throttled"),
        (CHAT, {"error": "why"}, "transient"),
        (CHAT, {"choices": [{"finish_reason": "error", "error": {"message": "why", "code": 400}}]}, "rejected"),
        ("responses", {"type": "error", "code": "context_length_exceeded", "message": "why"}, "overflow"),
        (
            "responses",
            {"type": "response.failed", "response": {"error": {"code": "bio_policy", "message": "why"}}},
            "rejected",
        ),
        ("anthropic_messages", {"type": "error", "error": {"type": "overloaded_error", "message": "why"}}, "throttled"),
        ("anthropic_messages", {"type": "error", "error": {"type": "api_error", "message": "why"}}, "transient"),
    ],
)
async def test_an_error_inside_a_200_is_a_failure(vendor, api, event, kind):
    events = reply(api, "half of it")
    error = await failure(vendor, api, [*events[:3], event, *events[3:]])
    assert (error.kind, str(error)) == (kind, "an error in the stream: why")


async def test_events_of_the_wrong_shape_are_a_failure_and_no_crash(vendor):
    assert (await failure(vendor, CHAT, [chunk("stop", content=[1])])).kind == "transient"
    ending = {"type": "response.completed", "response": {"output": [{"type": "message"}]}}
    assert (await failure(vendor, "responses", [ending])).kind == "transient"


async def test_a_reply_that_anthropic_says_to_discard_is_discarded(vendor):
    events = reply("anthropic_messages", "", [("a", "read", "{}")])
    events[-2]["delta"]["stop_reason"] = "schema_enforcement_failed"
    assert (await failure(vendor, "anthropic_messages", events)).kind == "transient"


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (401, "bad key", "denied"),
        (429, "insufficient_quota", "denied"),
        (400, "API key not valid.", "denied"),
        (400, "Your credit balance is too low", "denied"),
        (429, "slow down", "throttled"),
        (529, "overloaded", "throttled"),
        (429, "Request too large for gpt-5 on tokens per min", "overflow"),
        (400, "prompt is too long: 9 tokens > 8 maximum", "overflow"),
        (400, "the request exceeds the available context size", "overflow"),
        (400, "input length and `max_tokens` exceed context limit: 190000 + 16384 > 200000", "overflow"),
        (400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192", "overflow"),
        (400, "Your request exceeded model token limit: 131072", "overflow"),
        (400, "Range of input length should be [1, 30720]", "overflow"),
        (400, "prompt token count of 130000 exceeds the limit of 128000", "overflow"),
        (400, "prompt too long", "overflow"),
        (413, "too big", "overflow"),
        (422, "no such field", "rejected"),
        (503, "loading", "transient"),
    ],
)
async def test_errors_are_sorted_by_what_would_help(vendor, status, message, kind):
    error = await failure(vendor, CHAT, refusal(status, message))
    assert (error.kind, str(error)) == (kind, f"HTTP {status}: {message}")


async def test_a_404_says_what_to_check(vendor):
    error = await failure(vendor, CHAT, web.Response(status=404, text="404 page not found"))
    assert error.kind == "rejected"
    assert str(error).startswith("HTTP 404: 404 page not found; check the model's name, and base_url")


@pytest.mark.parametrize(
    ("name", "value", "seconds"),
    [
        ("Retry-After", "2", 2),
        ("retry-after-ms", "250", 0.25),
        ("Retry-After", "nan", None),
        ("Retry-After", "soon", None),
    ],
)
async def test_retry_after_is_read_in_each_of_its_forms(vendor, name, value, seconds):
    assert (await failure(vendor, CHAT, refusal(429, headers={name: value}))).retry_after == seconds


async def test_retry_after_may_be_a_date(vendor):
    error = await failure(
        vendor, CHAT, refusal(503, headers={"Retry-After": formatdate(time.time() + 200, usegmt=True)})
    )
    assert (error.kind, round(error.retry_after, -2)) == ("throttled", 200)


async def test_a_long_error_is_not_cut_in_the_middle_of_a_key(vendor):
    error = await failure(vendor, CHAT, refusal(400, "word " * 197 + "sk-secret-0123456789abcdef"))
    assert str(error).endswith("word …")


async def test_a_redirect_is_not_followed(vendor, api):
    async with serve() as other:
        error = await failure(vendor, api, web.Response(status=307, headers={"location": other.url}), api_key="k")
    assert "set base_url" in str(error)
    assert not other.requests


async def test_a_web_page_and_an_error_as_plain_json_are_told_apart(vendor):
    assert "check base_url" in str(await failure(vendor, CHAT, web.Response(text="<p>", content_type="text/html")))
    assert (await failure(vendor, CHAT, refusal(200, code=429))).kind == "throttled"


@given(st.lists(st.integers(0, 90)), st.sampled_from([b"\n", b"\r\n"]))
def test_events_are_the_same_however_the_bytes_are_cut(cuts, newline):
    stream = ": hi\n\nevent: x\ndata: é1\n\ndata:2\ndata: 3\n\ndata:\n\ndata: cut".encode().replace(b"\n", newline)
    edges, reader = [0, *sorted(cuts), 100], EventReader()
    events = [event for start, end in pairwise(edges) for event in reader.feed(stream[start:end])]
    assert events == ["é1".encode(), b"2\n3"]
