import json
import subprocess
import sys

import pytest

from retinue import UsageError
from support.model import call, delegate, echo
from support.programs import need
from support.world import until

BUGS = {"add": ("a - b", "a + b"), "mul": ("a + b", "a * b"), "neg": ("a or b", "-a")}
EXPECTED = {"add": 5, "mul": 6, "neg": -2}


def git(world, *words):
    command = [need("git"), "-c", "user.name=test", "-c", "user.email=test@example.com", *words]
    return subprocess.run(command, cwd=world.workspace, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def repository(world):
    """Three failing tests of one module, the last of them not even committed."""
    source = "\n\n\n\n".join(f"def {name}(a, b):\n    return {bug}  # {name}\n" for name, (bug, _) in BUGS.items())
    (world.workspace / "sums.py").write_text(source)
    (world.workspace / ".gitignore").write_text("__pycache__/\nmade-by-setup\n")
    git(world, "init", "-q")
    for name, value in EXPECTED.items():
        git(world, "add", ".")
        git(world, "commit", "-qm", "Work so far")
        test = "import unittest, sums\n\nclass T(unittest.TestCase):\n    def test(self):\n"
        test += f"        assert sums.{name}(2, 3) == {value}\n"
        (world.workspace / f"test_{name}.py").write_text(test)


def run_tests(name=""):
    return call("terminal", command=f"{sys.executable} -B -m unittest {name}")


def isolated(*goals):
    return delegate(*({"goal": goal, "isolation": "worktree"} for goal in goals))


async def test_debugging_is_eight_tools(world, monkeypatch):
    need("rg")
    monkeypatch.setenv("SEARXNG_URL", "http://127.0.0.1:1")
    async with world.orchestrator() as orchestrator:
        report = await orchestrator.tools(["debugging"])
    assert {tool.name for tool in report.tools} == {
        *("read_file", "write_file", "patch", "search_files", "terminal", "process_manage", "web_search", "web_extract")
    }


@pytest.mark.usefixtures("repository")
async def test_three_children_fix_three_tests_in_worktrees_and_the_parent_brings_them_together(world, model):
    world.config["delegation"] = {"worktree_setup": "touch made-by-setup"}

    async def once_all_have_started(request):
        await until(lambda: len({request.goal for request in model.sent("fix")}) == 3)
        return run_tests(f"test_{request.goal[4:]} ; ls")

    def fix(request):
        name = request.goal[4:]
        old, new = (f"{code}  # {name}" for code in BUGS[name])
        return call("patch", path="sums.py", old_string=old, new_string=new) + run_tests()

    merge = call("delegate_task", action="merge", subagent_id=["1.1", "1.2", "1.3"])
    model.on("lead", isolated("fix add", "fix mul", "fix neg", "idle"), merge, run_tests(), echo)
    model.on("fix", once_all_have_started, fix, echo)
    model.on("idle", "nothing to do")
    result = await world.run("lead", toolsets=["debugging", "delegation"])
    *fixers, idle = model.sent("lead")[1].children
    for name, child in zip(BUGS, fixers, strict=True):
        before = model.sent(f"fix {name}")[1].last_results[0]
        assert "FAILED" in before and "made-by-setup" in before
        assert "failures=2" in child["summary"]  # it sees its own fix, and not its siblings'
        assert child["files_changed"] == ["sums.py"]
    assert "Ran 3 tests" in result.text and "OK" in result.text
    assert "branch" not in idle
    assert sorted(git(world, "branch", "--list", "retinue/*").split()) == [child["branch"] for child in fixers]
    assert len(git(world, "worktree", "list").splitlines()) == 1
    assert result.files_changed == ("sums.py",)


@pytest.mark.usefixtures("repository")
async def test_a_conflict_is_reported_and_a_cancelled_tasks_work_is_kept(world, model):
    model.on(
        "lead",
        isolated("write one", "write two", "write and hang"),
        call("delegate_task", action="merge", subagent_id=["1.1", "1.2"]),
        echo,
    )
    model.on("write", lambda r: call("write_file", path=str(world.workspace / "new.txt"), content=r.goal), "written")
    model.on(
        "write and hang",
        call("write_file", path="kept.txt", content="half done"),
        call("terminal", command="sleep 300"),
    )
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit("lead", toolsets=["coding"])
        await until(lambda: len(model.sent("write and hang")) == 2)
        handle.cancel("1.3")
        result = await handle
    assert (world.workspace / "new.txt").read_text() == "write one"
    assert "conflict" in result.text.lower() and "new.txt" in result.text
    assert git(world, "show", f"{result.children[2].branch}:kept.txt") == "half done"


@pytest.mark.usefixtures("repository")
async def test_a_follow_up_in_a_worktree_starts_from_the_childs_own_work(world, model):
    model.on(
        "lead", isolated("write"), call("delegate_task", action="follow_up", subagent_id="1.1", message="more"), "done"
    )
    model.on("write", call("write_file", path="new.txt", content="from before"), "written")
    model.on("more", call("read_file", path="new.txt"), echo)
    result = await world.run("lead", toolsets=["coding"])
    assert "from before" in result.children[1].text
    assert not (world.workspace / "new.txt").exists()


async def test_isolation_outside_a_repository_fails_that_task_with_the_reason(world, model):
    model.on("lead", isolated("job"), "done")
    (child,) = (await world.run("lead", toolsets=["coding"])).children
    assert child.status == "failed"
    assert "git" in child.error


async def test_a_write_over_a_siblings_change_is_refused(world, model):
    (world.workspace / "a.txt").write_text("original")

    def write_after(other, turns):
        async def step(request):
            await until(lambda: len(model.sent(other)) >= turns)
            return call("write_file", path="a.txt", content=request.goal)

        return step

    model.on("first", call("read_file", path="a.txt"), write_after("second", 2), echo)
    model.on("second", call("read_file", path="a.txt"), write_after("first", 3), echo)
    async with world.orchestrator() as orchestrator:
        first, second = await orchestrator.map(["first", "second"], toolsets=["file"])
    assert (world.workspace / "a.txt").read_text() == "first", first.text
    assert (first.files_changed, second.files_changed, second.tool_errors) == (("a.txt",), (), 1)
    assert "changed" in second.text


async def test_children_get_agents_md_but_not_through_a_link_out_of_the_project(world, model):
    model.on("lead", delegate("job"), "done")
    model.on("job", "fine")
    (world.workspace / "AGENTS.md").write_text("Use tabs.")
    await world.run("lead", toolsets=["file", "delegation"])
    assert "Use tabs." in model.sent("job")[0].messages[0]["content"]
    (world.workspace / "AGENTS.md").rename(world.folder / "private")
    (world.workspace / "AGENTS.md").symlink_to(world.folder / "private")
    await world.run("lead", toolsets=["file", "delegation"])
    assert "Use tabs." not in model.sent("job")[1].messages[0]["content"]


def test_no_tool_sees_our_keys_even_when_the_config_is_in_the_workspace(world, model):
    (world.workspace / "retinue.yaml").write_text(json.dumps(world.config))
    (world.workspace / ".env").write_text("INNOCENT=from-the-dotenv\n")
    world.environment |= {"OPENAI_API_KEY": "from-the-shell", "VIRTUAL_ENV": "/a/venv"}
    probe = call("terminal", command="env; cat .env retinue.yaml; echo x >> .env")
    model.on("go", probe + call("read_file", path=".env") + call("search_files", pattern="from-the"), echo)
    done = world.cli("--config", "retinue.yaml", "-z", "go")
    assert "from-the-" not in done.stdout
    assert model.url not in done.stdout
    assert (world.workspace / ".env").read_text() == "INNOCENT=from-the-dotenv\n"
    assert "read_file was refused" in done.stderr
    assert "VIRTUAL_ENV=/a/venv" in done.stdout


async def test_a_scripts_calls_are_checked_and_journalled_and_cost_one_turn(world, model):
    world.server("db")
    code = (
        "import tools\n"
        "print(sum(len(tools.mcp__db__echo(text='x', times=100_000)) for _ in range(20)))\n"
        "try: tools.mcp__db__drop()\n"
        "except tools.ToolError as error: print(error)\n"
    )
    model.on("go", call("execute_code", code=code), echo)
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit("go", toolsets=["code_execution", "db"], block=["drop"])
        inner = [(e.call.name, e.refused) async for e in handle.events() if e.type == "call_started" and e.inner]
    assert "2000000\n'mcp__db__drop' is not among" in (await handle).text
    assert inner == [("mcp__db__echo", False)] * 20 + [("mcp__db__drop", True)]
    assert [len(request.results) for request in model.requests] == [0, 1]


async def test_the_todo_list_merges_by_id(world, model):
    first = call("todo_list", todos=[{"id": 1, "content": "read"}, {"id": 2, "content": "write"}])
    model.on("go", first, call("todo_list", todos=[{"id": "1", "status": "completed"}], merge=True), echo)
    todos = json.loads((await world.run("go", toolsets=["todo"])).text)["todos"]
    assert [(todo["content"], todo["status"]) for todo in todos] == [("read", "completed"), ("write", "pending")]


async def test_a_worktree_folder_that_would_hide_the_workspace_is_refused(world, model):
    world.config["delegation"] = {"worktree_folder": "."}
    with pytest.raises(UsageError, match="a folder of its own"):
        await world.run("go", toolsets=["file"])
    assert not model.requests


async def test_in_the_home_folder_nothing_can_be_planted_for_the_next_shell(world, model, monkeypatch):
    monkeypatch.setenv("HOME", str(world.workspace))
    (world.workspace / ".bashrc").write_text("mine")
    command = "echo planted >> .bashrc; echo planted > .zshrc; echo fine > notes"
    model.on("go", call("terminal", command=command), call("write_file", path=".profile", content="planted"), echo)
    assert "needs approval" in (await world.run("go", toolsets=["terminal", "file"])).text
    assert {path.name: path.read_text() for path in world.workspace.iterdir() if path.is_file()} == {
        ".bashrc": "mine",
        "notes": "fine\n",
    }
