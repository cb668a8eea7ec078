import json
import sys
from functools import partial
from pathlib import Path

import anyio
import pytest

from retinue import Answer
from support.host import Caller, awkward, configure, hosting
from support.model import call, echo
from support.world import until

MODERN_SERVER = Path(__file__).parents[1] / "support" / "modern_server.py"
FORM = {"type": "object", "properties": {"name": {"type": "string"}, "age": {"type": "integer", "default": 7}}}
QUESTION = {"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": FORM}}
YES = Answer(accepted=True, values={"name": "x"})


async def test_the_stateless_era_has_instructions_questions_roots_changes_progress_and_cancellation(world):
    configure(world, command=sys.executable, args=[str(MODERN_SERVER), str(mark := world.folder / "cancelled")])
    async with hosting(world) as host:
        assert (host.status.protocol, host.status.instructions) == ("2026-07-28", "Greet before you grow.")
        assert not {"list_resources", "list_prompts"} & host.tools.keys()
        callers = [Caller(run_id=name, answer=Answer(accepted=True, values={"name": name})) for name in "ab"]
        assert list(await anyio.gather(*(host.text("greet", caller) for caller in callers))) == ["hello a", "hello b"]
        assert await host.text("roots") == world.workspace.as_uri()
        await host.text("grow")
        await until(lambda: "grown" in host.tools)
        async with anyio.create_task_group() as group:
            group.start_soon(host.call, "stall", caller := Caller())
            assert await until(lambda: caller.steps) == [(1, 2, "half")]
            group.cancel()
        await until(mark.exists)


async def test_a_question_goes_to_the_front_end_and_is_declined_when_nobody_is_there(world, model):
    async def ask(question):
        return Answer(accepted=True, values={"name": f"{question.kind}: {question.text}"})

    awkward(world)
    model.on("go", call("mcp__it__ask", **QUESTION), echo)
    async with world.orchestrator() as orchestrator:
        attended = await orchestrator.run("go", toolsets=["it"], ask=ask)
        alone = await orchestrator.run("go", toolsets=["it"])
    assert json.loads(attended.text)["content"] == {"name": "form: The server 'it' asks: Who?", "age": 7}
    assert json.loads(alone.text) == {"action": "decline"}


@pytest.mark.parametrize(("patience", "action"), [(30, "accept"), (0.05, "cancel")])
async def test_a_person_is_timed_by_the_questions_time_out_and_not_the_calls(world, patience, action):
    awkward(world, timeout=0.5, elicitation={"timeout": patience})
    async with hosting(world) as host:
        assert json.loads(await host.text("ask", Caller(answer=YES, thinking=0.7), **QUESTION))["action"] == action


async def test_a_question_that_could_be_for_either_of_two_runs_reaches_neither(world):
    awkward(world)
    asker, other = Caller(run_id="a", answer=YES), Caller(run_id="b", answer=YES)
    async with hosting(world) as host, anyio.create_task_group() as group:
        group.start_soon(host.call, "hang", other)
        await until(lambda: world.logged("it", "tools/call"))
        assert json.loads(await host.text("ask", asker, **QUESTION)) == {"action": "decline"}
        group.cancel()
    assert asker.questions == other.questions == []


async def test_a_question_may_be_a_link_to_open(world):
    awkward(world)
    link = {"mode": "url", "message": "Pay", "url": "https://example.com/pay", "elicitationId": "1"}
    async with hosting(world) as host:
        answer = await host.text("ask", caller := Caller(answer=YES), method="elicitation/create", params=link)
    assert json.loads(answer) == {"action": "accept"}
    assert [(question.kind, question.url) for question in caller.questions] == [("link", link["url"])]


async def test_with_elicitation_off_it_is_not_declared_and_nobody_is_asked(world):
    awkward(world, elicitation={"enabled": False})
    async with hosting(world) as host:
        assert "code" in json.loads(await host.text("ask", caller := Caller(answer=YES), **QUESTION))
    assert "elicitation" not in world.logged("it", "initialize")[0]["params"]["capabilities"]
    assert caller.questions == []


async def test_a_server_that_is_busy_with_one_call_is_not_judged_by_its_silence_to_others(world):
    awkward(world, timeout=0.5)
    async with hosting(world) as host, anyio.create_task_group() as group:
        group.start_soon(partial(host.call, "ask", busy := Caller(thinking=60), **QUESTION))
        await until(lambda: busy.questions)
        for _ in range(3):
            assert "did not answer within" in await host.error("freeze")
        assert (len(world.logged("it", "tools/list")), len(world.logged("it", "start"))) == (1, 1)
        group.cancel()


async def test_over_http_a_question_finds_its_own_run(world, web):
    web.as_events = True
    callers = [Caller(run_id=n, answer=Answer(accepted=True, values={"name": n}), thinking=0.1) for n in "abc"]
    async with hosting(world) as host:
        answers = await anyio.gather(*(host.text("ask", caller, **QUESTION) for caller in callers))
    assert [json.loads(answer)["content"]["name"] for answer in answers] == list("abc")


async def test_progress_becomes_an_event(world, model):
    awkward(world)
    model.on("go", call("mcp__it__progress"), echo)
    async with world.orchestrator() as orchestrator:
        events = [event async for event in orchestrator.submit("go", toolsets=["it"]).events()]
    assert [(e.progress, e.total, e.message) for e in events if hasattr(e, "progress")] == [(1, 2, "half")]


@pytest.mark.parametrize(
    ("argument", "settings", "root"),
    [("-v", {}, "."), ("a b", {}, "a b"), ("--dir=c", {}, "c"), ("serve 'c'", {}, "c"), ("c", {"roots": ["d"]}, "d")],
)
async def test_roots_never_widen_the_folders_that_a_server_was_given(world, argument, settings, root):
    for name in ("a b", "c"):
        (world.workspace / name).mkdir()
    awkward(world, **settings)
    world.config["mcp_servers"]["it"]["args"].append(argument)
    async with hosting(world) as host:
        roots = json.loads(await host.text("ask", method="roots/list"))["roots"]
    assert [entry["uri"] for entry in roots] == [(world.workspace / root).as_uri()]


async def test_a_first_call_leaves_the_server_time_to_apply_its_roots(world):
    awkward(world, does={"asks_roots": True})
    async with hosting(world) as host:
        await host.text("echo")
    assert world.logged("it", "tools/call")[0]["at"] - world.logged("it", "tools/list")[0]["at"] > 0.2
