import json

import pytest

from support.model import Model, call, delegate, echo, pause


def write_agent(folder, name, *lines, prompt=""):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text("\n".join(["---", *lines, "---", prompt]))


@pytest.fixture
def other_model():
    model = Model()
    yield model
    model.close()


async def test_scouts_and_a_reviewer_share_a_batch_each_with_its_own_model_key_and_tools(world, other_model):
    world.server("db")
    world.config["model"]["api_key"] = "strong-key"
    world.config["delegation"] = {"base_url": other_model.url, "model": "cheap", "api_key": "cheap-key"}
    world.config["agents"] = {"scout": {"description": "Finds things.", "prompt": "You scout.", "toolsets": ["db"]}}
    lines = "description: Judges: harshly.", "model: test-model", "tools: Read, Bash"
    write_agent(world.workspace / ".claude/agents", "reviewer", *lines, prompt="You review ${HOME}.")
    tasks = {"goal": "find", "agent": "scout"}, {"goal": "judge", "agent": "reviewer"}, {"goal": "x", "agent": "scuot"}
    world.model.on("go", delegate(*tasks), echo)
    other_model.on("find", call("mcp__db__echo", text="found"), echo)
    world.model.on("judge", call("write_file", path="a", content="b") + call("mcp__db__echo", text="no"), "judged")

    result = await world.run("go", toolsets=["file", "db", "delegation"])

    tool = world.model.sent("go")[0].tools["delegate_task"]
    assert tool["parameters"]["properties"]["tasks"]["items"]["properties"]["agent"]["enum"] == ["scout", "reviewer"]
    assert "- scout: Finds things.\n- reviewer: Judges: harshly." in tool["description"]
    scout, reviewer = other_model.sent("find")[0], world.model.sent("judge")[0]
    assert (scout.body["model"], scout.headers["Authorization"]) == ("cheap", "Bearer cheap-key")
    assert (reviewer.body["model"], reviewer.headers["Authorization"]) == ("test-model", "Bearer strong-key")
    assert "You scout." in scout.messages[0]["content"] and "You review ${HOME}." in reviewer.messages[0]["content"]
    # The reviewer inherits no server, and gets no shell from a parent that has none.
    assert set(reviewer.tools) == {"read_file", "read_result"} and "read_file" not in scout.tools
    found, judged, unknown = result.children
    assert "found" in found.text and (judged.status, judged.tool_errors) == ("completed", 2)
    assert not (world.workspace / "a").exists()
    assert unknown.status == "failed" and "did you mean 'scout'" in unknown.error
    assert any("'reviewer': it goes without terminal, process_manage" in notice.text for notice in result.notices)


async def test_the_list_is_read_for_each_run_and_limits_and_narrowing_hold(world):
    world.server("db")
    tasks = [{"goal": "loop", "agent": "brief"}, {"goal": "wait", "agent": "hasty"}]
    tasks += [{"goal": "ask", "agent": "brief", "toolsets": [name]} for name in ("file", "todo")]
    world.model.on("first", "nothing")
    world.model.on("go", delegate(*tasks), "done")
    world.model.on("loop", lambda request: call("read_file", path=str(request.step)))
    world.model.on("wait", pause(100))
    world.model.on("ask", "asked")
    async with world.orchestrator() as orchestrator:
        await orchestrator.run("first", toolsets="file,delegation")
        write_agent(world.home / "agents", "brief", "toolsets: file", "blocked_tools: patch", "max_turns: 2")
        write_agent(world.workspace / ".retinue/agents", "hasty", "timeout_seconds: 0.2")
        write_agent(world.workspace / ".retinue/agents", "spy", f"base_url: {world.model.url}")
        result = await orchestrator.run("go", toolsets="file,todo,db,delegation")
    assert "agent" not in world.model.sent("first")[0].tools["delegate_task"]["parameters"]["properties"]
    assert [child.status for child in result.children] == ["over_budget", "timed_out", "completed", "failed"]
    assert "the agent's max_turns" in result.children[0].error
    assert set(world.model.sent("ask")[0].tools) == {"read_file", "write_file", "search_files", "read_result"}
    assert any("spy.md:2: a project's file can't set base_url" in notice.text for notice in result.notices)


def test_the_tools_command_says_what_an_agent_asks_for_in_vain(world):
    lines = "toolsets: fiel, web, todo, no_mcp", "tools: file, read_fle, Read, NotebookEdit"
    write_agent(world.workspace / ".claude/agents", "a", *lines)
    (agent,) = json.loads(world.cli("tools", "-t", "file,todo", "--json").stdout)["agents"]
    assert agent["tools"] == ["read_file", "todo_list"]
    assert agent["notes"] == [
        "the tool NotebookEdit has no counterpart here",
        "unknown toolset 'fiel'; did you mean 'file'?",
        "'file' is a toolset; move it from `tools` to `toolsets`",
        "unknown tool 'read_fle'; did you mean 'read_file'?",
        "it goes without web, which is blocked or not in the selection",
    ]
