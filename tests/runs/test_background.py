import json

import pytest
from pydantic import BaseModel

from retinue import Task
from support.model import call, delegate, echo, pause, say
from support.world import until


def control(action, *ids, **more):
    return call("delegate_task", action=action, subagent_id=list(ids), **more)


async def test_a_parent_lists_steers_stops_and_collects(world, model):
    world.server("db")
    gate = world.folder / "gate"
    model.on("steered", call("mcp__db__effect", name="held", gate=str(gate)), lambda r: r.messages[-1]["content"])
    model.on("stopped", pause(300))
    model.on("plain", pause(300))

    async def steer_when_held(_):
        await until(lambda: world.logged("db", "effect"))
        return control("steer", "1.1", message="change course") + control("list")

    def release(_):
        gate.touch()
        return control("wait", "1.1") + control("stop", "1.2")

    model.on(
        "lead",
        delegate("steered", "stopped", "plain", background=True),
        steer_when_held,
        release,
        control("wait", timeout=0.1),
        control("stop", "1.3"),
        "done",
    )
    result = await world.run("lead", toolsets=["delegation", "db"])
    _, started, listed, collected, timed_out, _ = model.sent("lead")
    assert [task["task_id"] for task in json.loads(started.last_results[0])["tasks"]] == ["1.1", "1.2", "1.3"]
    assert {task["status"] for task in json.loads(listed.last_results[1])["tasks"]} == {"running"}
    assert collected.children[0]["summary"] == "change course"
    assert timed_out.children == [{"task_index": 0, "task_id": "1.3", "status": "running"}]
    assert [child.status for child in result.children] == ["completed", "cancelled", "cancelled"]


async def test_a_run_does_not_end_before_its_parent_has_heard_each_result_once(world, model):
    model.on("lead", delegate("job 1", "job 2", background=True), "too early", control("wait", "1.1"), "final")
    model.on("job", lambda r: pause(0.5) + say(f"outcome of {r.goal}"))
    result = await world.run("lead", toolsets=["delegation"])
    heard = json.dumps(model.sent("lead")[-1].messages)
    assert result.text == "final"
    assert (heard.count("outcome of job 1"), heard.count("outcome of job 2")) == (1, 1)


async def test_a_parent_that_runs_out_of_turns_passes_on_what_its_children_found(world, model):
    finished = []

    async def once_it_is_done(_):
        await until(lambda: finished)
        return call("todo_list")

    async def once_the_parent_is_busy(_):
        await until(lambda: len(model.sent("lead")) == 2)
        return "a finding"

    model.on("lead", delegate("job", background=True), once_it_is_done)
    model.on("job", once_the_parent_is_busy)
    async with world.orchestrator() as orchestrator:
        orchestrator.listen(lambda event: event.type == "task_finished" and finished.append(event))
        result = await orchestrator.run("lead", toolsets=["delegation", "todo"], max_turns=2)
    assert result.status == "over_budget"
    assert "a finding" in result.text


async def test_a_follow_up_keeps_the_childs_conversation_and_grant(world, model):
    world.server("db")
    world.server("git")
    model.on("lead", delegate({"goal": "job", "toolsets": ["db"]}), control("follow_up", "1.1", message="more"), echo)
    model.on("job", "the first answer")
    model.on("more", lambda r: " / ".join(message["content"] for message in r.messages[1:]))
    result = await world.run("lead", toolsets=["delegation", "db", "git"])
    (followed,) = json.loads(result.text)["results"]
    assert (followed["summary"], followed["toolsets"]) == ("job / the first answer / more", ["mcp-db"])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (control("stop", "7"), "you have no sub-agent '7'"),
        (control("steer"), "needs `subagent_id`"),
        (call("delegate_task"), "give `tasks`"),
        (delegate("job", " "), "tasks.1: goal: the goal is empty"),
    ],
)
async def test_a_mistaken_call_is_explained_and_starts_nothing(world, model, step, message):
    model.on("lead", step, echo)
    result = await world.run("lead", toolsets=["delegation"])
    assert message in result.text
    assert not result.children


SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


async def test_typed_results_are_corrected_a_bounded_number_of_times_and_a_miss_fails_alone(world, model):
    tasks = [{"goal": goal, "output_schema": SCHEMA} for goal in ("right", "corrected", "prose")]
    tasks += [{"goal": "right", "output_schema": schema} for schema in ({"type": "nope"}, {"$ref": "other.json"})]
    model.on("lead", delegate(*tasks), echo)
    model.on("right", 'Here it is:\n```json\n{"n": 1}\n```')
    model.on("corrected", '{"n": "two"}', '{"n": 2}')
    model.on("prose", "It is three.")
    result = await world.run("lead", toolsets=["delegation"])
    results = json.loads(result.text)["results"]
    assert [r["status"] for r in results] == ["completed", "completed", "failed", "failed", "failed"]
    assert [child.output for child in result.children[:3]] == [{"n": 1}, {"n": 2}, None]
    assert '"two" is not of type "integer"' in model.sent("corrected")[1].messages[-1]["content"]
    assert (len(model.sent("prose")), results[2]["summary"]) == (3, "It is three.")
    assert "not a valid JSON Schema" in results[3]["error"]
    assert "$ref" in results[4]["error"]


async def test_a_pydantic_model_comes_back_as_an_instance(world, model):
    class Count(BaseModel):
        n: int

    model.on("go", "{}", '{"n": 4}')
    assert (await world.run(Task(goal="go", output_schema=Count))).output == Count(n=4)
    assert '"required":["n"]' in model.requests[0].messages[1]["content"]


async def test_children_only_tools_are_offered_to_children_and_refused_to_the_parent(world, model):
    world.server("db")
    world.config["delegation"] = {"children_only": ["db"]}
    model.on("lead", call("mcp__db__echo") + delegate({"goal": "job", "toolsets": ["mcp-db"]}), echo)
    model.on("job", call("mcp__db__echo", text="from the child"), echo)
    result = await world.run("lead", toolsets=["delegation", "db"])
    assert set(model.sent("lead")[0].tools) == {"delegate_task", "read_result"}
    assert "is not among this task's tools" in result.text
    assert "from the child" in result.text


async def test_a_follow_up_that_asks_for_other_tools_is_refused(world, model):
    model.on("lead", delegate("job"), control("follow_up", "1.1", message="job", toolsets=["todo"]), echo)
    model.on("job", "done")
    result = await world.run("lead", toolsets=["delegation", "todo", "file"])
    assert "a follow-up keeps its" in result.text
    assert len(result.children) == 1
