import json

import anyio
import pytest

from retinue import Answer
from retinue.runs.approvals import Clocks
from support.clock import simulate
from support.model import call, delegate, echo


@pytest.fixture(autouse=True)
def server(world):
    world.server("db")


@pytest.mark.parametrize(
    ("selection", "rules", "runs"),
    [
        (["db"], {}, True),
        (["mcp-*"], {}, False),
        (["default"], {}, False),
        (["mcp-*"], {"allow": ["mcp__db__*"]}, True),
        (["db"], {"ask": ["*drop"], "allow": ["*"]}, False),
    ],
)
async def test_unattended_a_destructive_tool_runs_only_if_named_or_allowed(world, model, selection, rules, runs):
    world.config["approvals"] = rules
    model.on("go", call("mcp__db__drop"), echo)
    result = await world.run("go", toolsets=selection)
    assert bool(world.logged("db", "effect")) == runs
    assert ("nobody is there" in result.text) != runs
    assert any("mcp__db__drop was refused" in notice.text for notice in result.notices) != runs


async def test_many_children_ask_at_once_and_each_gets_its_own_answer(world, model):
    world.config["approvals"] = {"ask": ["mcp__db__effect"]}
    world.config["delegation"] = {"max_concurrent_children": 2}
    model.on("lead", delegate(*[f"job {n}" for n in range(6)]), "done")
    model.on("job", lambda r: call("mcp__db__effect", name=r.goal), echo)
    asked = []

    async def ask(question):
        asked.append((question.task_id, question.goal, question.arguments["name"]))
        await anyio.sleep(0.05)
        return int(question.goal[-1]) % 2 == 0

    result = await world.run("lead", toolsets=["delegation", "db"], ask=ask)
    assert sorted(asked) == [(f"1.{n + 1}", f"job {n}", f"job {n}") for n in range(6)]
    assert sorted(entry["name"] for entry in world.logged("db", "effect")) == ["job 0", "job 2", "job 4"]
    assert "did not approve" in result.children[1].text


async def test_always_answers_those_who_are_waiting_too(world, model):
    model.on("job", call("mcp__db__drop"), echo)
    asked = []

    async def ask(question):
        asked.append(question)
        await anyio.sleep(0.2)
        return Answer(accepted=True, remember=True)

    async with world.orchestrator(ask=ask) as orchestrator:
        results = await orchestrator.map(["job"] * 4, toolsets=["db"])
    assert ([result.text for result in results], len(asked)) == (["dropped"] * 4, 1)


def test_the_time_for_an_answer_starts_anew_when_an_earlier_question_is_answered():
    async def scene():
        clocks, person = Clocks(300), anyio.Lock()

        async def ask(seconds):
            with clocks.timing():
                async with person:
                    await anyio.sleep(seconds)
                    return True
            return False

        return list(await anyio.gather(*map(ask, [200, 200, 200, 9000, 9000]))), round(anyio.current_time())

    assert simulate(scene) == ([True, True, True, False, False], 900)


@pytest.mark.parametrize("answer", ["no", None, 1])
async def test_nothing_but_true_approves(world, model, answer):
    model.on("go", call("mcp__db__drop"), echo)

    async def ask(_):
        return answer

    assert "did not approve" in (await world.run("go", toolsets=["db"], ask=ask)).text


async def test_an_untrusted_server_needs_approval_except_to_read(world, model):
    world.server("db", trust="untrusted")
    model.on("go", call("mcp__db__echo", text="read") + call("mcp__db__environment"), echo)
    read, other = (await world.run("go", toolsets=["db"])).text.split("\n")
    assert read == "read"
    assert "its server is untrusted" in other


async def test_deny_matches_commands_as_in_hermes_and_holds_under_yolo(world, model):
    world.config["approvals"] = {"deny": ["touch *", "mcp__db__drop"]}
    commands = ["TOUCH a", "cd . && touch   b", "echo fine"]
    steps = [call("terminal", command=command) for command in commands]
    model.on(
        "go", sum(steps, call("mcp__db__drop")), lambda r: json.dumps(["forbids" in text for text in r.last_results])
    )
    result = await world.run("go", toolsets=["db", "terminal"], yolo=True)
    assert json.loads(result.text) == [True, True, True, False]
    assert not list(world.workspace.iterdir())


async def test_leaving_the_sandbox_asks_and_an_allowed_command_cant_smuggle_another(world, model):
    world.config["approvals"] = {"allow": ["touch *"]}
    first, second = world.folder / "first", world.folder / "second"
    steps = [call("terminal", command=c, outside_sandbox=True) for c in (f"touch {first}", f"touch x; touch {second}")]
    model.on("go", steps[0] + steps[1], echo)
    result = await world.run("go", toolsets=["terminal"])
    assert (first.exists(), second.exists()) == (True, False)
    assert "nobody is there" in result.text


async def test_a_terminal_backend_that_we_lack_takes_away_the_tools_it_guards(world):
    world.config["terminal"] = {"backend": "docker"}
    async with world.orchestrator() as orchestrator:
        report = await orchestrator.tools(["coding"])
    assert not {tool.toolset for tool in report.tools} & {"file", "terminal", "code_execution"}
    assert "terminal.backend is 'docker'" in next(tool.reason for tool in report.left_out if tool.name == "terminal")


async def test_a_hook_that_we_cant_run_takes_away_the_tools_it_guards(world):
    world.server("db")
    hooks = [{"matcher": "terminal|mcp__db__d.*", "command": "guard.sh"}]
    world.config["hooks"] = {"pre_tool_call": hooks, "post_tool_call": [{"command": "log.sh"}]}
    async with world.orchestrator() as orchestrator:
        report = await orchestrator.tools(["terminal", "db"])
    assert {"process_manage", "mcp__db__echo"} <= {tool.name for tool in report.tools}
    assert {tool.name for tool in report.left_out if "pre_tool_call" in tool.reason} == {"terminal", "mcp__db__drop"}


async def test_clarify_reaches_the_person_and_without_one_the_model_is_told_to_choose(world, model):
    model.on("go", call("clarify", question="Which?", choices=["this", "that"]), echo)

    async def ask(question):
        return question.choices[1]

    assert json.loads((await world.run("go", toolsets=["clarify"], ask=ask)).text)[0]["answer"] == "that"
    assert "Choose for yourself" in (await world.run("go", toolsets=["clarify"])).text
