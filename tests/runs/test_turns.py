"""A task's turns, through the bus, a worker and the journal."""

import json
from itertools import pairwise

import anyio
import pytest
from aiohttp import web

from retinue import Image, Task
from support.model import call, delegate, echo, pause, say
from support.streams import APIS, reply
from support.vendor import HANG, refusal, serve
from support.world import until, workers_of

KEY = "sk-secret-0123456789"


@pytest.fixture
async def vendor(world):
    async with serve() as vendor:
        world.config["model"] |= {"base_url": vendor.url}
        yield vendor


async def run_all(world, tasks, **arguments):
    async with world.orchestrator(workers=2) as orchestrator:
        return await orchestrator.map(tasks, toolsets=[], **arguments)


@pytest.mark.parametrize("api", APIS)
async def test_signed_reasoning_and_images_survive_the_bus_and_the_journal(world, vendor, api):
    world.config["model"]["api_mode"] = api
    vendor.answers += [reply(api, "So.", [("c1", "ping", "{}")], signature="c2lnbmVk"), [HANG], reply(api, "done")]
    async with world.orchestrator() as orchestrator:
        orchestrator.tool("own", name="ping")(lambda: "pong")
        handle = orchestrator.submit(
            Task(goal="go", images=[Image(media_type="image/png", data="aW1n")]), toolsets="own"
        )
        await until(lambda: len(vendor.requests) == 2)
        workers_of()[0].kill()
        result = await handle
    assert (result.text, result.usage.cache_read_tokens, result.usage.cost) == ("done", 1200, None)
    assert vendor.bodies[1] == vendor.bodies[2]
    assert "aW1n" in json.dumps(vendor.bodies[2])
    assert ("c2lnbmVk" in json.dumps(vendor.bodies[2])) == (api != "chat_completions")


async def test_reasoning_that_the_provider_no_longer_accepts_is_left_out(world, vendor):
    api = world.config["model"]["api_mode"] = "anthropic_messages"
    vendor.answers += [reply(api, "", [("c1", "ping", "{}")], signature="c2lnbmVk")]
    vendor.answers += [refusal(400, "Invalid `signature` in `thinking` block"), reply(api, "done")]
    assert (await world.run("go", toolsets=[])).text == "done"
    assert ["c2lnbmVk" in json.dumps(body) for body in vendor.bodies] == [False, True, False]


async def test_broken_streams_are_retried_and_cut_off_arguments_never_run(world, vendor):
    api, ran = "chat_completions", []
    world.config["model"]["request_timeout_seconds"] = 1
    whole = reply(api, "", [("c1", "note", '{"text": "all"}')])
    vendor.answers += [
        whole[:-2],
        [*whole[:3], HANG],
        reply(api, "", [("c1", "note", '{"text": "a')]),
        reply(api, "done"),
    ]
    async with world.orchestrator() as orchestrator:

        @orchestrator.tool("own")
        def note(text: str = "") -> None:
            ran.append(text)

        result = await orchestrator.run("go", toolsets="own")
    assert (result.text, ran, result.tool_errors) == ("done", [], 1)
    assert [message["role"] for message in vendor.bodies[3]["messages"]] == ["system", "user", "assistant", "tool"]


async def test_the_orchestrator_ends_a_silent_turn_itself_with_what_the_task_had(world, model):
    world.config["agent"] = {"idle_timeout_seconds": 2}
    model.on("go", say("found the cause") + call("x"), pause(100))
    result = await world.run("go", toolsets=[])
    assert (result.status, result.text.split("\n")[0]) == ("timed_out", "found the cause")


async def test_steady_output_and_a_wait_for_the_limiter_are_not_silence(world, vendor):
    world.config["agent"] = {"idle_timeout_seconds": 1.5}
    slowly = [item for event in reply("chat_completions", "slow " * 16) for item in (event, 0.1)]
    vendor.answers += [refusal(429, headers={"Retry-After": "1.6"}), slowly]
    assert (await world.run("go", toolsets=[])).status == "completed"


async def test_retries_have_an_end(world, model):
    world.config["model"]["max_retries"] = 2
    model.on("go", lambda _: refusal(500, "broken"))
    result = await world.run("go", toolsets=[])
    assert (result.status, result.error, len(model.requests)) == ("failed", "test-model (custom): HTTP 500: broken", 3)


async def test_a_401_stops_a_whole_fan_out_and_never_shows_the_key(world, model):
    world.config["model"]["api_key"] = KEY
    model.on("job", lambda _: refusal(401, f"Incorrect API key: {KEY}"))
    results = await run_all(world, ["job"] * 200)
    assert {(r.status, r.error) for r in results} == {
        (
            "failed",
            "test-model (custom): HTTP 401: Incorrect API key: [redacted]; check the key and the account's credit",
        )
    }
    assert len(model.requests) <= 16
    assert not [path for path in world.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


async def test_a_429_storm_is_calmed_across_workers(world, model):
    serving = []

    async def two_at_once(request):
        if len(serving) == 2:
            return refusal(429, headers={"Retry-After": "0.5"})
        serving.append(request)
        await anyio.sleep(0.05)
        serving.pop()
        return say("fine") if request.step == 2 else call(f"step{request.step}")

    model.on("job", two_at_once)
    world.config["budget"] = {"max_requests": 41}
    results = await run_all(world, ["job"] * 10)
    assert [result.text for result in results] == ["fine"] * 10
    assert 30 < len(model.requests) < 60


async def test_a_limit_under_delegation_holds_on_the_parents_account(world, model):
    world.config["delegation"] = {"max_concurrent_requests": 2}
    model.on("lead", delegate(*["job"] * 6), "done")
    model.on("job", pause(0.1) + say("fine"))
    await world.run("lead", toolsets="delegation")
    assert model.most_in_flight == 2


async def test_a_child_at_another_address_does_not_get_the_parents_key(world, model):
    model.on("lead", delegate("job"), "done")
    async with serve() as other:
        other.answers.append(reply("chat_completions", "fine"))
        world.config["model"]["api_key"] = KEY
        world.config["delegation"] = {"base_url": other.url}
        result = await world.run("lead", toolsets="delegation")
    assert result.children[0].text == "fine"
    assert KEY in str(model.requests[0].headers)
    assert KEY not in str(other.requests[0].headers)


@pytest.mark.parametrize(("status", "headers"), [(401, {}), (500, {}), (429, {"Retry-After": "3600"})])
async def test_a_fallback_of_another_api_takes_over_for_the_rest_of_the_run(world, model, status, headers):
    api = "anthropic_messages"
    model.on("job", call("x"), lambda _: refusal(status, headers=headers))
    async with serve() as other:
        other.answers += [reply(api, "rescued")] * 3
        world.config["model"] |= {"api_key": KEY, "max_retries": 0}
        world.config["fallback_providers"] = [{"model": "spare", "base_url": other.url, "api_mode": api}]
        results = await run_all(world, ["job"] * 3, concurrency=1)
    assert [result.text for result in results] == ["rescued"] * 3
    assert len(model.requests) == 2
    assert "Falling back to spare" in results[0].notices[0].text
    assert KEY not in str(other.requests[0].headers)


async def test_a_fallbacks_bad_key_fails_only_the_tasks_that_needed_it_and_is_tried_once(world, model):
    model.on("bad", lambda _: refusal(400))
    model.on("good", "fine")
    async with serve() as other:
        other.answers.append(refusal(401))
        world.config["fallback_providers"] = [{"model": "spare", "base_url": other.url}]
        results = await run_all(world, ["bad", "bad", "good"], concurrency=1)
    assert [result.status for result in results] == ["failed", "failed", "completed"]
    assert len(other.requests) == 1


async def test_a_tools_image_that_the_model_cant_take_is_left_out(world, model):
    world.config["model"]["max_retries"] = 0
    model.on("go", call("look"), lambda r: refusal(400, "no images") if "image_url" in str(r.body) else "ok")
    async with world.orchestrator() as orchestrator:
        orchestrator.tool("eye", name="look")(lambda: Image(media_type="image/png", data="aW1n"))
        assert (await orchestrator.run("go", toolsets="eye")).text == "ok"
    assert "did not accept the image" in model.requests[2].results[0]


@pytest.mark.parametrize(
    ("vendor_name", "name", "api"), [("OPENAI", "gpt-5", "chat_completions"), ("ANTHROPIC", "claude-sonnet-5", APIS[2])]
)
async def test_the_command_needs_only_a_vendors_variables_and_shows_the_cost(world, vendor, vendor_name, name, api):
    world.config = None
    world.environment |= {f"{vendor_name}_API_KEY": KEY, f"{vendor_name}_BASE_URL": vendor.url}
    vendor.answers += [reply(api, "hi"), refusal(401)]
    done = await anyio.to_thread.run_sync(world.cli, "-m", name, "--json", "-z", "hello")
    assert (done.returncode, json.loads(done.stdout)["text"]) == (0, "hi")
    assert json.loads(done.stdout)["usage"]["cost"] > 0
    assert KEY in str(vendor.requests[0].headers)
    denied = await anyio.to_thread.run_sync(world.cli, "-m", name, "-z", "hello")
    assert (denied.returncode, denied.stdout.strip()) == (1, "")


async def test_a_task_that_follows_another_to_a_fallback_gets_all_its_retries_there(world, model):
    world.config["model"]["max_retries"] = 1
    world.config["fallback_providers"] = [{"model": "spare"}]

    async def first(request):
        if request.body["model"] == "spare":
            return "fine"
        await until(lambda: model.sent("second"))
        return refusal(500, headers={"Retry-After": "0.001"})

    async def second(request):
        if request.body["model"] != "spare":
            await until(lambda: len(model.sent("first")) == 3)
        return refusal(500) if len(model.sent("second")) < 3 else "fine"

    model.on("first", first)
    model.on("second", second)
    assert [result.text for result in await run_all(world, ["first", "second"])] == ["fine", "fine"]


def strict_template(messages):
    """The rules of Mistral's and Gemma's chat templates, and of Mistral's own service."""
    if ("tool", "user") in pairwise(message["role"] for message in messages):
        return "Unexpected role 'user' after role 'tool'"
    spoken = [message for message in messages[1:] if message["role"] != "tool" and "tool_calls" not in message]
    if any(message["role"] != ("user", "assistant")[n % 2] for n, message in enumerate(spoken)):
        return "Conversation roles must alternate user/assistant/user/assistant/..."
    if not all(message["content"] for message in spoken):
        return "Assistant message must have either content or tool_calls, but not none."
    return None


@pytest.mark.parametrize("first", ["steered", "compacted"])
async def test_a_server_that_insists_on_alternating_roles_gets_them_with_nothing_lost(world, model, first):
    steps = [call("read", n=1), call("read", n=2), refusal(400, "context length exceeded"), "notes"]
    steps = [*(steps if first == "compacted" else []), call("nudge"), call("look"), "", call("read", n=3), "done"]
    model.on("", lambda r: refusal(400, fault) if (fault := strict_template(r.messages)) else steps.pop(0))
    async with world.orchestrator() as orchestrator:

        @orchestrator.tool("own")
        def read(n: int) -> str:
            return f"page {n} " * 3000 if n < 3 else "the end"

        @orchestrator.tool("own")
        async def nudge() -> None:
            handle.steer("be quick")
            handle.steer("and neat")

        orchestrator.tool("own", name="look")(lambda: Image(media_type="image/png", data="aW1n"))
        handle = orchestrator.submit("go", toolsets="own")
        result = await handle
    assert (result.error, result.text) == (None, "done")
    assert sum(bool(strict_template(request.messages)) for request in model.requests) == 1
    sent = json.dumps(model.requests[-1].messages)
    assert [sent.count(part) for part in ("be quick", "and neat", "aW1n")] == [1, 1, 1]
    assert ("notes" in sent) == (first == "compacted")


async def test_a_key_in_extra_body_is_hidden_when_the_server_echoes_the_request(world, model):
    world.config["model"]["extra_body"] = {"upstream": {"api_key": KEY, "prompt_cache_key": "my-project"}}
    model.on("go", lambda request: refusal(422, f"unknown field: {request.body['upstream']}"))
    assert "'[redacted]', 'prompt_cache_key': 'my-project'" in (await world.run("go", toolsets=[])).error


async def test_a_number_too_large_to_pass_on_does_not_reach_a_server_as_null(world, model):
    world.server("db")
    made = {"index": 0, "id": "a", "function": {"name": "mcp__db__effect", "arguments": '{"name": 1e999}'}}
    chunk = json.dumps({"choices": [{"delta": {"tool_calls": [made]}, "finish_reason": "tool_calls"}]})
    model.on("go", lambda _: web.Response(text=f"data: {chunk}\n\n", content_type="text/event-stream"), echo)
    assert "was not run: it holds a number" in (await world.run("go", toolsets=["db"])).text
    assert not world.logged("db", "effect")
