"""The ways of the servers that copy this API."""

import pytest

from retinue_protocol.conversation import ToolResult
from retinue_workers.providers import ModelError
from support.streams import chunk, reply
from support.vendor import HELLO

API = "chat_completions"
A, B = '{"path":"a"}', '{"path":"b"}'


def piece(arguments, name=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


TWO_CALLS = {
    "both at index 0": [piece(A, "read", index=0, id="x"), piece(B, "read", index=0, id="y")],
    "no index": [piece(A[:3], "read", id="x"), piece(A[3:]), piece(B, "read", id="y")],
    "no index or id": [piece(A, "read"), piece("", "read"), piece(B)],
    "empty ids": [piece(A, "read", index=0, id=""), piece(B, "read", index=1, id="")],
    "one id for both": [piece(A, "read", index=0, id="x"), piece(B, "read", index=1, id="x")],
    "the name on every piece": [piece(text, "read", index=n) for n, a in enumerate((A, B)) for text in (a[:4], a[4:])],
    "interleaved": [piece("", "read", index=0), piece("", "read", index=1), piece(A, index=0), piece(B, index=1)],
    "the id before the name": [
        piece(A, "read", index=0, id="x"),
        piece("", index=1, id="y"),
        piece(B, "read", index=1),
    ],
    "arguments as an object": [piece({"path": "a"}, "read", index=0), piece({"path": "b"}, "read", index=1)],
}


@pytest.mark.parametrize("way", TWO_CALLS)
async def test_two_calls_stay_two(vendor, way):
    said, _ = await vendor.ask(API, [*TWO_CALLS[way], chunk("stop")])
    assert [(call.name, call.arguments) for call in said.calls] == [("read", A), ("read", B)]
    assert len({call.id for call in said.calls}) == 2


async def test_each_servers_reasoning_fields_go_back_as_they_came(lookalike):
    signature = {"google": {"thought_signature": "c2ln"}}
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "abc"}
    events = [
        chunk(reasoning_content="one ", reasoning="uno ", reasoning_details=[text | {"text": "so "}]),
        chunk(reasoning_content="two", reasoning="dos", reasoning_details=[text | {"text": "then", "signature": "s"}]),
        chunk(reasoning_details=[sealed]),
        piece(A, "read", index=0, id="x", extra_content=signature),
        chunk("tool_calls"),
    ]
    said, _ = await lookalike.ask(API, events)
    await lookalike.ask(API, reply(API, "ok"), history=[*HELLO, said, ToolResult(call_id="x", text="a")])
    back = lookalike.bodies[1]["messages"][2]
    assert (said.text, back["reasoning_content"], back["reasoning"]) == ("", "one two", "uno dos")
    assert back["reasoning_details"] == [text | {"text": "so then", "signature": "s"}, sealed]
    assert back["tool_calls"][0]["extra_content"] == signature


async def test_thinking_that_only_the_total_shows_is_counted(vendor):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115, "prompt_cache_hit_tokens": 4}
    _, counted = await vendor.ask(API, [chunk("stop", content="hi") | {"usage": usage}])
    assert (counted.input_tokens, counted.cache_read_tokens, counted.output_tokens) == (10, 4, 105)


async def test_usage_that_comes_well_after_the_last_word_is_waited_for(vendor):
    *events, last = reply(API, "hi")
    _, usage = await vendor.ask(API, [*events, 1.3, last, b"data: [DONE]\n\n"])
    assert usage.tokens == 1050


async def test_openrouter_is_asked_to_cache_for_claude_and_its_stated_cost_is_kept(lookalike):
    events = reply(API, "hi")
    events[-1]["usage"]["cost"] = 0.25
    _, usage = await lookalike.ask(API, events, provider="openrouter", model="anthropic/claude-sonnet-5")
    assert (usage.cost, lookalike.bodies[0]["cache_control"]) == (0.25, {"type": "ephemeral"})


@pytest.mark.parametrize(("provider", "field"), [("openai", "max_completion_tokens"), ("ollama", "max_tokens")])
async def test_the_length_limit_has_the_name_that_the_provider_knows(vendor, provider, field):
    await vendor.ask(API, reply(API, "hi"), provider=provider, max_tokens=7)
    assert [key for key in vendor.bodies[0] if key.startswith("max_")] == [field]


@pytest.mark.parametrize("finish", ["abort", "network_error", "error"])
async def test_a_reply_that_the_server_broke_off_is_no_answer(vendor, finish):
    with pytest.raises(ModelError, match=finish) as caught:
        await vendor.ask(API, [chunk(content="The total is 1"), chunk(finish)])
    assert caught.value.kind == "transient"


@pytest.mark.parametrize(
    ("finishes", "stop"),
    [
        (["model_length"], "cut_off"),
        (["MAX_TOKENS"], "cut_off"),
        (["length", "stop"], "cut_off"),
        (["content_filter: RECITATION"], "refused"),
        (["sensitive"], "refused"),
        (["eos"], "done"),
    ],
)
async def test_other_words_for_a_reply_that_is_not_whole(vendor, finishes, stop):
    said, _ = await vendor.ask(API, [chunk(content="The total is 1"), *map(chunk, finishes)])
    assert said.stop == stop


async def test_content_may_come_as_parts_with_thinking_among_them(vendor):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    events = [chunk(content=[thinking]), chunk(content=[{"type": "text", "text": "4"}]), chunk("stop", content="2")]
    assert (await vendor.ask(API, events))[0].text == "42"


async def test_gemini_is_told_which_calls_it_did_not_sign(lookalike):
    gemini = {"provider": "gemini", "model": "gemini-3-pro"}
    signed = piece(A, "read", id="x", extra_content={"google": {"thought_signature": "c2ln"}})
    foreign, _ = await lookalike.ask(API, [piece(A, "read", id="y"), chunk("tool_calls")])
    own, _ = await lookalike.ask(API, [signed, chunk("tool_calls")], **gemini)
    history = [*HELLO, foreign, ToolResult(call_id="y", text="a"), own, ToolResult(call_id="x", text="a")]
    await lookalike.ask(API, reply(API, "ok"), history=history, **gemini)
    marks = [message["tool_calls"][0]["extra_content"] for message in lookalike.bodies[2]["messages"][2::2]]
    assert [mark["google"]["thought_signature"] for mark in marks] == ["skip_thought_signature_validator", "c2ln"]
