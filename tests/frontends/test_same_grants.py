import pytest

from support.front_ends import FRONT_ENDS
from support.model import call, delegate, echo

OF_A_SERVER = ("echo", "effect", "meet", "environment", "grow", "spawn")
FOR_A_CHILD = {
    *(f"mcp__{server}__{tool}" for server in ("git", "db") for tool in OF_A_SERVER),
    *("read_file", "write_file", "patch", "search_files", "read_result"),
}
FOR_THE_PARENT = FOR_A_CHILD | {"mcp__git__drop", "mcp__db__drop", "delegate_task", "clarify"}


@pytest.mark.parametrize("name", FRONT_ENDS)
async def test_one_delegation_gets_the_same_grants_through_every_front_end(world, model, name):
    for server in ("git", "db", "unselected"):
        world.server(server)
    world.config["delegation"] = {"blocked_tools": ["mcp__*__drop"]}
    world.config["agent"] = {"disabled_toolsets": ["todo"]}
    world.config["custom_toolsets"] = {"mine": ["file", "todo", "clarify"]}
    goals = ["child of git", "child of db"]
    model.on("lead", delegate(*goals), echo)
    model.on("child", lambda r: call(f"mcp__{r.goal.split()[-1]}__echo", text=f"<{r.goal}>"), echo)

    async with FRONT_ENDS[name](world, "delegation,mine,git,mcp-d*") as do:
        answer = await do("lead", goals)

    assert "<child of git>" in answer and "<child of db>" in answer
    assert [set(request.tools) for request in model.sent("child")] == [FOR_A_CHILD] * 4
    assert [set(request.tools) for request in model.sent("lead")] == [FOR_THE_PARENT] * 2 * (name not in ("map", "mcp"))
    assert [len(world.logged(server, "start")) for server in ("git", "db", "unselected")] == [1, 1, 0]
