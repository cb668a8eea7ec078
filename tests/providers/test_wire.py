"""What all three APIs have to get right."""

import json

import pytest

from retinue_protocol.conversation import Call, Image, Prompt, Reply, ToolResult, Usage
from retinue_protocol.endpoint import Endpoint
from retinue_workers.providers import NO_TOOLS, Encoded, Request
from retinue_workers.providers.anthropic_messages import AnthropicMessages
from retinue_workers.providers.chat_completions import ChatCompletions
from retinue_workers.providers.responses import Responses
from support.shapes import ShapeError, check
from support.streams import APIS, message_item, reply, request_shape
from support.vendor import HELLO, TOOLS

PICTURE = Image(media_type="image/png", data="aW1hZ2U=")
READ = ("call_1", "read", '{"path": "é.txt"}')


def answered(said):
    return [*HELLO, said, *(ToolResult(call_id=call.id, text="contents") for call in said.calls)]


async def test_text_calls_and_cached_tokens_arrive(vendor, api):
    said, usage = await vendor.ask(api, reply(api, "Grüße 🌍 all", [READ, ("call_2", "read", "")]), api_key="sesame")
    assert said.text == "".join(vendor.shown) == "Grüße 🌍 all"
    assert [(call.id, call.name, call.arguments) for call in said.calls] == [READ, ("call_2", "read", "{}")]
    assert usage == Usage(requests=1, input_tokens=1000, cache_read_tokens=600, output_tokens=50, cost=None)
    headers = vendor.requests[0].headers
    expected = (None, "sesame") if api == "anthropic_messages" else ("Bearer sesame", None)
    assert (headers.get("authorization"), headers.get("x-api-key")) == expected


async def test_a_history_with_every_kind_of_entry_fits_the_vendors_types(vendor, api):
    calls = [Call(id=name, name="read", arguments='{"path":"a"}') for name in ("one", "two")]
    history = [
        Prompt(text="look", images=[PICTURE]),
        Reply(text="Looking.", calls=calls),
        ToolResult(call_id="one", text="a picture", images=[PICTURE]),
        ToolResult(call_id="two", text="no such file", is_error=True),
        Prompt(text="hurry"),
        Reply(),
        Prompt(text="that was empty"),
    ]
    await vendor.ask(api, reply(api, "ok"), history=history, max_tokens=99, reasoning_effort="minimal")
    sent = json.dumps(vendor.bodies[0])
    assert sent.count(PICTURE.data) == 2
    assert sent.index("no such file") < sent.index("hurry")
    assert '_tokens": 99' in sent


async def test_the_check_fails_a_wrong_field_at_any_depth(lookalike, api):
    await lookalike.ask(api, reply(api, "ok"))
    sent = json.dumps(lookalike.bodies[0])
    check(json.loads(sent), request_shape(api))
    for right, wrong in [('"description"', '"about"'), ('"user"', '"human"'), ('"stream": true', '"stream": 1')]:
        with pytest.raises(ShapeError):
            check(json.loads(sent.replace(right, wrong)), request_shape(api))


@pytest.mark.parametrize("stop", ["done", "cut_off"])
@pytest.mark.parametrize("arguments", ['{"path": "a', "[1]", '{"n": NaN}'])
async def test_broken_arguments_are_marked_and_leave_a_valid_history(vendor, api, stop, arguments):
    said, _ = await vendor.ask(api, reply(api, "", [READ, ("call_2", "read", arguments)], signature="s", stop=stop))
    assert [(bool(call.fault), call.arguments) for call in said.calls] == [(False, READ[2]), (True, "{}")]
    await vendor.ask(api, reply(api, "ok"), history=answered(said))
    assert json.dumps(arguments) not in json.dumps(vendor.bodies[1])


async def test_a_call_cut_off_before_its_arguments_is_not_one_without_arguments(vendor, api):
    said, _ = await vendor.ask(api, reply(api, "", [("call_1", "read", "")], stop="cut_off"))
    assert said.stop == "cut_off"
    assert "length limit" in said.calls[0].fault


async def test_the_calls_of_a_refused_reply_are_not_run(vendor, api):
    said, _ = await vendor.ask(api, reply(api, "", [READ], stop="refused"))
    assert said.stop == "refused"
    assert "filter" in said.calls[0].fault


async def test_missing_and_reused_ids_are_replaced_on_both_sides(vendor, api):
    first, _ = await vendor.ask(api, reply(api, "", [READ]))
    calls = [READ, ("", "read", "{}"), ("functions.read:0", "re.ad", "{}")]
    second, _ = await vendor.ask(api, reply(api, "", calls, signature="s"), history=answered(first))
    ids = [call.id for call in first.calls + second.calls]
    assert len(set(ids)) == 4
    await vendor.ask(api, reply(api, "ok"), history=answered(first) + answered(second)[1:])
    assert [json.dumps(vendor.bodies[2]).count(f'"{given}"') for given in ids] == [2] * 4


async def test_a_counted_id_is_not_trusted_once_earlier_calls_are_out_of_sight(vendor, api):
    random = "toolu_01A09q90qw90lq917835lq9"
    said, _ = await vendor.ask(api, reply(api, "", [READ, (random, "read", "{}")]), is_compacted=True)
    assert said.calls[0].id != READ[0]
    assert said.calls[1].id == random


@pytest.mark.parametrize("api", APIS[1:])
async def test_signed_reasoning_goes_back_only_to_the_model_that_made_it(vendor, api):
    said, _ = await vendor.ask(api, reply(api, "So.", [READ], signature="c2lnbmVk"))
    await vendor.ask(api, reply(api, "ok"), history=answered(said))
    await vendor.ask(api, reply(api, "ok"), history=answered(said), model="another")
    assert ["c2lnbmVk" in json.dumps(body) for body in vendor.bodies] == [False, True, False]


@pytest.mark.parametrize("api", APIS[1:])
async def test_reasoning_that_nothing_follows_is_not_sent_back(vendor, api):
    said, _ = await vendor.ask(api, reply(api, signature="c2lnbmVk", stop="cut_off"))
    await vendor.ask(api, reply(api, "ok"), history=[*HELLO, said, Prompt(text="go on")])
    assert "c2lnbmVk" not in json.dumps(vendor.bodies[1])


async def test_extra_fields_and_headers_go_in_and_a_null_takes_a_field_out(lookalike, api):
    extra = {"temperature": 0, "model": None}
    url = f"{lookalike.url}?api-version=1"
    await lookalike.ask(api, reply(api, "ok"), extra_body=extra, headers={"api-key": "k"}, base_url=url)
    assert lookalike.bodies[0]["temperature"] == 0
    assert "model" not in lookalike.bodies[0]
    assert (lookalike.requests[0].headers["api-key"], lookalike.requests[0].query_string) == ("k", "api-version=1")


async def test_anthropic_is_asked_to_cache_the_shared_prefix_and_the_latest_turn(vendor):
    from anthropic._constants import ANTHROPIC_API_VERSION

    api = "anthropic_messages"
    said, _ = await vendor.ask(api, reply(api, "", [READ]))
    await vendor.ask(api, reply(api, "ok"), history=answered(said))
    body = vendor.bodies[1]
    assert body["system"][-1]["cache_control"] == body["messages"][-1]["content"][-1]["cache_control"]
    assert json.dumps(body).count("cache_control") == 2
    assert vendor.requests[0].headers["anthropic-version"] == ANTHROPIC_API_VERSION


async def test_anthropic_is_not_sent_back_unsigned_thinking_or_blank_text(vendor):
    api = "anthropic_messages"
    said, _ = await vendor.ask(api, reply(api, "\n\n", [READ], signature=""))
    await vendor.ask(api, reply(api, "ok"), history=answered(said))
    assert [block["type"] for block in vendor.bodies[1]["messages"][1]["content"]] == ["tool_use"]


async def test_commentary_is_no_part_of_a_final_answer_and_keeps_its_phase(vendor):
    events = reply("responses")
    items = [message_item("Checking.", phase="commentary"), message_item("42", phase="final_answer")]
    events[-1]["response"]["output"] = items
    said, _ = await vendor.ask("responses", events)
    assert said.text == "42"
    await vendor.ask("responses", reply("responses", "ok"), history=[*HELLO, said, *HELLO])
    assert vendor.bodies[1]["input"][1:3] == items


@pytest.mark.parametrize("must_alternate", [False, True])
@pytest.mark.parametrize("kind", [ChatCompletions, Responses, AnthropicMessages])
def test_a_history_that_is_encoded_turn_by_turn_equals_one_that_is_encoded_whole(kind, must_alternate):
    def calls(*ids):
        return Reply(text="so", calls=[Call(id=name, name="read", arguments="{}") for name in ids])

    turns = [
        [Prompt(text="go")],
        [Prompt(text="steered before any reply")],
        [calls("a", "b"), ToolResult(call_id="a", text="é", images=[PICTURE]), ToolResult(call_id="b", text="2")],
        [],
        [Prompt(text="steered after a failed turn")],
        [Reply(), Prompt(text="that was empty")],
        [calls("c"), ToolResult(call_id="c", text="3", is_error=True)],
        [Reply(text="done"), Prompt(text="more"), calls("d"), ToolResult(call_id="d", text="4")],
    ]
    endpoint = Endpoint(api="responses", provider="custom", model="m")
    request = Request(endpoint, "Be brief.", [], TOOLS, Encoded(), must_alternate=must_alternate)
    for turn in turns:
        request.history.extend(turn)
        whole = kind(request).messages(0, len(request.history))
        assert json.loads(kind(request).body())[kind.history_key] == whole
    assert request.encoded.entries == len(request.history) - 2


@pytest.mark.parametrize("kind", [ChatCompletions, Responses, AnthropicMessages])
def test_a_providers_own_tools_join_ours_and_tool_settings_need_tools(kind):
    def body(tools, /, **extra):
        endpoint = Endpoint(api="responses", provider="custom", model="m", extra_body=extra)
        return json.loads(kind(Request(endpoint, "Be brief.", HELLO, tools)).body())

    own, settings = [{"type": "web_search"}], {"tool_choice": "auto", "parallel_tool_calls": False}
    assert body(TOOLS, tools=own)["tools"] == body(TOOLS)["tools"] + own
    assert body(NO_TOOLS, tools=own, **settings) == body(NO_TOOLS) | {"tools": own} | settings
    assert body(TOOLS, **settings) == body(TOOLS) | settings
    assert body(NO_TOOLS, **settings) == body(TOOLS, tools=None) == body(NO_TOOLS)
