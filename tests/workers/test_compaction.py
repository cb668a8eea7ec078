import json

import anyio
import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from retinue_protocol.conversation import Call, Image, Native, Prompt, Reply, ToolResult, Usage
from retinue_protocol.endpoint import Endpoint
from retinue_workers.compaction import Window, compact
from retinue_workers.providers import NO_TOOLS, Request
from support.streams import reply
from support.vendor import refusal

WINDOW = 4000
ENDPOINT = Endpoint(api="chat_completions", provider="custom", model="m", context_length=WINDOW)


class SmallModel:
    """Counts its tokens, refuses what does not fit, and numbers its calls afresh in each turn."""

    def __init__(self, model, tool, arguments, turns):
        self.tool, self.arguments, self.turns = tool, arguments, turns
        self.taken = self.overflows = 0
        model.on("", self.step)

    def step(self, request):
        if (tokens := len(json.dumps(request.body)) // 4) > WINDOW:
            self.overflows += 1
            return refusal(400, "maximum context length exceeded")
        if "Write the notes" in request.messages[0]["content"]:
            events = reply("chat_completions", f"notes after turn {self.taken}")
        elif self.taken == self.turns:
            events = reply("chat_completions", "finished")
        else:
            self.taken += 1
            events = reply("chat_completions", "", [("call_0", self.tool, json.dumps(self.arguments(self.taken)))])
        events[-1]["usage"] = {"prompt_tokens": tokens, "completion_tokens": 10}
        return web.Response(
            text="".join(f"data: {json.dumps(e)}\n\n" for e in events), content_type="text/event-stream"
        )


@pytest.mark.parametrize("is_known", [True, False])
async def test_a_long_task_outlives_its_window_and_the_journal_keeps_everything(world, model, is_known):
    world.config["model"]["context_length"] = WINDOW if is_known else None
    small = SmallModel(model, "page", lambda n: {"number": n}, 40)
    async with world.orchestrator() as orchestrator:

        @orchestrator.tool("book")
        def page(number: int) -> str:
            return f"page {number} " * 150

        handle = orchestrator.submit("read the book", toolsets="book")
        events = [event async for event in handle.events()]
    result, last = await handle, model.requests[-1].messages
    assert (result.text, small.overflows) == ("finished", 0 if is_known else 1)
    assert last[1]["content"] == "read the book"
    assert "notes after turn" in last[2]["content"]
    assert last[-1]["content"] == "page 40 " * 150
    assert result.usage.requests == len(model.requests) - small.overflows > 41
    assert len({event.result.call_id for event in events if event.type == "call_finished" and event.seq}) == 40


async def test_a_goal_that_cant_fit_fails_at_once_with_the_remedy(world, model):
    SmallModel(model, "", None, 0)
    result = await world.run("long " * 9000, toolsets=[])
    assert (result.status, len(model.requests)) == ("failed", 1)
    assert "shorten the goal" in result.error


async def test_one_reply_larger_than_the_window_is_summarised_too(world, model):
    SmallModel(model, "write", lambda n: {"text": "word " * 4000}, 1)
    assert (await world.run("write it", toolsets=[])).text == "finished"


class Summariser:
    def __init__(self, text, stop):
        self.reply = Reply(text=text, stop=stop)

    async def complete(self, request, show):
        assert len(request.history[0].text) < WINDOW * 3
        return self.reply, Usage(requests=1)


def compacted(history, summary="notes", stop="done"):
    request = Request(ENDPOINT, "system", history, NO_TOOLS)
    return anyio.run(compact, request, Window(), Summariser(summary, stop), None)[0]


def turn(number, said, results):
    calls = [Call(id=f"{number}.{n}", name="t", arguments="{}") for n in range(len(results))]
    answers = [ToolResult(call_id=call.id, text="r" * size) for call, size in zip(calls, results, strict=True)]
    return [Reply(text="s" * said, calls=calls), *(answers or [Prompt(text="p" * said)])]


_SIZES = st.sampled_from([0, 50, 900, 3000, 40_000])


@settings(max_examples=150)
@given(st.lists(st.tuples(_SIZES, st.lists(_SIZES, max_size=4)), min_size=1, max_size=12), _SIZES)
def test_any_history_comes_to_fit_with_its_goal_and_whole_pairs(turns, summary):
    goal = Prompt(text="the goal")
    after = compacted([goal, *(entry for n, shape in enumerate(turns) for entry in turn(n, *shape))], "n" * summary)
    asked = [call.id for entry in after if isinstance(entry, Reply) for call in entry.calls]
    assert after[0] == goal
    assert not isinstance(after[-1], Reply)
    assert asked == [entry.call_id for entry in after if isinstance(entry, ToolResult)]
    assert sum(len(entry.text) for entry in after) < WINDOW * 3.5


def test_a_conversations_current_request_outlasts_a_later_remark_and_a_second_compaction():
    request, remark = Prompt(text="now fix the parser"), Prompt(text="Your reply was empty.")
    work = [entry for number in range(9) for entry in turn(number, 0, [3000])]
    once = compacted([Prompt(text="hello"), Reply(text="hi"), request, Reply(), remark, *work])
    assert compacted(once + work)[2:4] == [request, remark]


def test_a_server_that_cuts_the_prompt_is_named_and_an_honest_one_is_not():
    request = Request(ENDPOINT, "system", [Prompt(text="word " * 20_000)], NO_TOOLS)
    assert "context size" in Window().measure(request, Usage(input_tokens=4096))
    assert Window().measure(request, Usage(input_tokens=20_000)) is None


def test_reasoning_that_a_server_leaves_unread_is_no_sign_of_a_cut():
    said = Reply(text="42", native=Native(origin="o", content="thought " * 9000))
    request = Request(ENDPOINT, "system", [Prompt(text="word " * 1200), said, Prompt(text="why?")], NO_TOOLS)
    assert Window().measure(request, Usage(input_tokens=1250)) is None


def test_a_refusal_to_summarise_does_not_stand_for_the_work():
    work = [entry for number in range(9) for entry in turn(number, 0, [3000])]
    summary = compacted([Prompt(text="go"), Reply(text="the code is 7"), *work], "I can't help.", "refused")[1].text
    assert "the code is 7" in summary
    assert "can't help" not in summary


def test_an_image_that_does_not_fit_leaves_a_mark():
    images = (Image(media_type="image/png", data="aW1n"),) * 2
    asking, result = turn(9, 0, [10])
    work = [entry for number in range(9) for entry in turn(number, 0, [3000])]
    history = [Prompt(text="go"), Reply(text="hi"), Prompt(text="and these?", images=images), *work, asking]
    after = compacted([*history, result.model_copy(update={"images": images})])
    assert [(entry.role, entry.images) for entry in after if "2 images" in entry.text] == [("user", ()), ("tool", ())]
