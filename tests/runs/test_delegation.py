import json

import pytest
from aiohttp import web

from retinue import Task
from support.model import call, delegate, echo, pause, say
from support.world import until

BOTH = ["delegation", "git", "db"]


@pytest.fixture(autouse=True)
def servers(world):
    world.server("git")
    world.server("db")


def servers_in(request):
    return {name.split("__")[1] for name in request.tools if name.startswith("mcp__")}


def advertised(request):
    task = request.tools["delegate_task"]["parameters"]["properties"]["tasks"]["items"]
    return task["properties"]["toolsets"]["items"]["enum"]


async def test_children_share_the_parents_servers_which_start_once(world, model):
    model.on("lead", delegate(*[f"job {n}" for n in range(20)]), echo)
    model.on("job", lambda r: call("mcp__git__echo", text=r.goal), echo)
    result = await world.run("lead", toolsets=["delegation", "git"])
    results = json.loads(result.text)["results"]
    assert [(r["task_index"], r["status"], r["summary"]) for r in results] == [
        (n, "completed", f"job {n}") for n in range(20)
    ]
    assert len(world.logged("git", "start")) == 1
    assert not world.logged("db", "start")
    assert result.usage.requests == 42
    assert result.own_usage.requests == 2


async def test_a_child_starts_afresh_and_siblings_share_a_prefix(world, model):
    model.on("lead", delegate({"goal": "job a", "context": "the facts"}, "job b"), "done")
    model.on("job", "fine")
    await world.run("lead with a private remark", toolsets=BOTH)
    first, second = model.sent("job a")[0], model.sent("job b")[0]
    assert [message["role"] for message in first.messages] == ["system", "user"]
    assert "the facts" in first.messages[1]["content"]
    assert "private remark" not in json.dumps(first.body)
    assert (first.messages[0], first.body["tools"]) == (second.messages[0], second.body["tools"])
    assert "delegate_task" not in first.tools


async def test_the_shapes_that_models_send_all_work(world, model):
    shapes = [
        {"goal": "job 1", "context": []},
        {"tasks": '[{"goal": "job 2"}]'},
        {"tasks": ["job 3"], "context": {"id": 7}},
    ]
    model.on("lead", *(call("delegate_task", **shape) for shape in shapes), "done")
    model.on("job", lambda r: r.goal)
    result = await world.run("lead", toolsets=["delegation"])
    assert [child.text for child in result.children] == ["job 1", "job 2", 'job 3\n\nContext:\n{"id":7}']


async def test_calls_from_many_agents_overlap_on_one_connection(world, model):
    model.on("job", call("mcp__git__meet", count=12), echo)
    async with world.orchestrator() as orchestrator:
        results = await orchestrator.map(["job"] * 12, toolsets=["git"])
    assert [result.text for result in results] == ["met"] * 12


async def test_a_turns_independent_calls_overlap_and_writes_keep_their_order(world, model):
    together = call("mcp__git__meet", count=2) + call("mcp__git__meet", count=2)
    in_order = call("mcp__git__effect", name="add", wait=0.2) + call("mcp__git__effect", name="commit")
    model.on("go", together + in_order, echo)
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit("go", toolsets=["git"])
        steps = [event.type async for event in handle.events() if event.type.startswith("call_")]
    assert (await handle).text.split("\n") == ["met", "met", "did add", "did commit"]
    assert steps[4:] == ["call_started", "call_finished"] * 2


async def test_tasks_above_the_limit_queue_and_one_failure_is_alone(world, model):
    world.config["delegation"] = {"max_concurrent_children": 3}
    model.on("lead", delegate("job 0", "job 1", "bad", "job 3", "job 4", "job 5"), echo)
    model.on("job", pause(0.2) + say("fine"))
    model.on("bad", lambda _: web.json_response({"error": {"message": "no such thing"}}, status=400))
    result = await world.run("lead", toolsets=["delegation"])
    results = json.loads(result.text)["results"]
    assert [r["status"] for r in results] == ["completed"] * 2 + ["failed"] + ["completed"] * 3
    assert "no such thing" in results[2]["error"]
    assert model.most_in_flight <= 3


async def test_hundreds_of_long_summaries_keep_every_status_and_can_be_read_whole(world, model):
    world.config["delegation"] = {"max_concurrent_children": 64}
    long = "0123456789" * 3000
    model.on("short", "brief")
    model.on("long", long)
    model.on(
        "lead",
        delegate(*["long", "short"] * 250),
        lambda r: call("read_result", handle=r.children[0]["handle"]),
        echo,
    )
    result = await world.run("lead", toolsets=["delegation"])
    seen = model.sent("lead")[1]
    assert [child["task_index"] for child in seen.children] == list(range(500))
    assert {child["status"] for child in seen.children} == {"completed"}
    assert {child["summary"] for child in seen.children[1::2]} == {"brief"}
    assert len(seen.last_results[0]) < 150_000
    assert result.text.startswith(f"{long}\n")


async def test_a_blocked_tool_is_refused_although_the_model_calls_it(world, model):
    world.config["delegation"] = {"blocked_tools": ["mcp__db__drop"]}
    model.on("lead", delegate("job"), "done")
    model.on("job", call("mcp__db__drop") + call("delegate_task", goal="job"), echo)
    result = await world.run("lead", toolsets=BOTH)
    assert "mcp__db__drop" in model.sent("lead")[0].tools
    assert "mcp__db__drop" not in model.sent("job")[0].tools
    assert result.children[0].text.count("is not among this task's tools") == 2
    assert result.children[0].tool_errors == 2
    assert not world.logged("db", "tools/call")


async def test_a_task_narrows_its_toolsets_and_one_that_widens_is_refused_alone(world, model):
    tasks = [{"goal": "job narrow", "toolsets": ["git"]}, {"goal": "job wide", "toolsets": ["terminal"]}, "job plain"]
    model.on("lead", delegate(*tasks), echo)
    model.on("job", "fine")
    results = json.loads((await world.run("lead", toolsets=BOTH)).text)["results"]
    assert advertised(model.sent("lead")[0]) == ["mcp-db", "mcp-git"]
    assert servers_in(model.sent("job narrow")[0]) == {"git"}
    assert servers_in(model.sent("job plain")[0]) == {"git", "db"}
    assert not model.sent("job wide")
    assert [r["status"] for r in results] == ["completed", "failed", "completed"]
    assert results[0]["toolsets"] == ["mcp-git"]
    assert "It may ask for: mcp-db, mcp-git" in results[1]["error"]


async def test_a_server_that_connects_late_reaches_the_list_and_the_next_child(world, model):
    gate = world.folder / "gate"
    world.server("db", "--gate", gate, connect_timeout=0.2)
    model.on("lead", call("open_gate"), delegate("job"), "done")
    model.on("job", "fine")
    async with world.orchestrator() as orchestrator:

        @orchestrator.tool("gates")
        async def open_gate() -> str:
            gate.touch()
            while (await orchestrator.tools(["db"])).degraded:
                await until(lambda: world.logged("db", "tools/list"))
            return "open"

        result = await orchestrator.run("lead", toolsets=[*BOTH, "gates"])
    before, after, _ = model.sent("lead")
    assert "mcp-db" not in advertised(before)
    assert "mcp-db" in advertised(after)
    assert servers_in(model.sent("job")[0]) == {"git", "db"}
    assert result.degraded


async def test_a_servers_new_tools_reach_the_next_child_less_the_blocked(world, model):
    world.config["delegation"] = {"blocked_tools": ["*secret*"]}
    model.on(
        "lead", call("mcp__git__grow", name="fresh"), call("mcp__git__grow", name="secret"), delegate("job"), "done"
    )
    model.on("job", call("mcp__git__fresh"), echo)
    result = await world.run("lead", toolsets=BOTH)
    assert "mcp__git__fresh" in model.sent("lead")[1].tools
    assert "mcp__git__secret" not in model.sent("job")[0].tools
    assert result.children[0].text == "fresh ran"


async def test_nesting_does_not_deadlock_at_a_concurrency_of_one(world, model):
    world.config["delegation"] = {"max_concurrent_children": 1, "max_spawn_depth": 3}
    model.on("lead", delegate("middle", "middle"), "done")
    model.on("middle", delegate("lower", "lower"), "done")
    model.on("lower", delegate({"goal": "leaf", "toolsets": ["git"]}), "done")
    model.on("leaf", "done")
    result = await world.run("lead", toolsets=BOTH)
    leaves = [leaf for middle in result.children for lower in middle.children for leaf in lower.children]
    assert [(leaf.status, leaf.toolsets) for leaf in leaves] == [("completed", ("mcp-git",))] * 4
    assert model.most_in_flight == 1


async def test_map_gives_sub_agents_grants_and_keeps_the_order(world, model):
    world.config["delegation"] = {"blocked_tools": ["mcp-db"]}
    model.on("slow", pause(0.3) + say("first"))
    model.on("quick", "second")
    async with world.orchestrator() as orchestrator:
        results = await orchestrator.map([Task(goal="slow"), "quick"], toolsets=BOTH)
        assert await orchestrator.map([]) == []
    assert [(result.text, result.toolsets) for result in results] == [("first", ("mcp-git",)), ("second", ("mcp-git",))]


async def test_listed_tasks_have_the_selected_servers_though_children_would_not_inherit_them(world, model):
    world.server("db")
    world.config["delegation"] = {"inherit_mcp_toolsets": False}
    model.on("job", "done")
    async with world.orchestrator() as orchestrator:
        assert (await orchestrator.map(["job"], toolsets=["db"]))[0].toolsets == ("mcp-db",)
