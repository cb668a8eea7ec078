import pytest
from acp import RequestError

from retinue.frontends.acp import agent
from retinue.frontends.acp.projects import Projects


async def test_sessions_are_listed_in_pages_and_other_conversations_stay_out_of_reach(world, model, monkeypatch):
    monkeypatch.setattr(agent, "_PAGE", 2)
    model.on("hello", "hi")
    async with world.orchestrator() as orchestrator:
        for name, front_end in (("a", "acp"), ("b", "acp"), ("other", "api"), ("c", "acp"), ("a", "acp")):
            async with orchestrator.conversation(name, front_end=front_end, toolsets=[]) as conversation:
                await conversation.run("hello")
        methods = agent.Agent(Projects(orchestrator, None, None), {})
        first = await methods.list_sessions(cwd=None, cursor=None)
        second = await methods.list_sessions(cwd=None, cursor=first.next_cursor)
        assert [[info.session_id for info in page.sessions] for page in (first, second)] == [["a", "c"], ["b"]]
        assert second.next_cursor is None
        with pytest.raises(RequestError, match="from the start"):
            await methods.list_sessions(cwd=None, cursor="other")
        with pytest.raises(RequestError, match="NUL"):
            await methods.list_sessions(cwd="/a\0", cursor=None)
        with pytest.raises(RequestError, match="not found"):
            await methods.load_session(session_id="other", cwd="/", mcp_servers=[], additional_directories=None)
