"""The scripted provider, as an application would use it in its own tests."""

import pytest

from retinue import ConfigError, Orchestrator


def scripted(tmp_path, *roles, **config):
    return Orchestrator.from_config({"model": {"provider": "scripted", "script": roles}, **config}, home=tmp_path)


async def test_a_parent_and_its_children_play_their_roles_with_real_tools(tmp_path):
    delegate = {"tool": "delegate_task", "arguments": {"tasks": [{"goal": "order 7"}, {"goal": "order 8"}]}}
    look_up = {"tool": "total", "arguments": {"order": "$goal"}}
    lead = {"match": "^Audit", "turns": [{"call": [delegate]}, {"say": "$summaries"}]}
    clerk = {"match": r"order \d", "turns": [{"call": [look_up]}, {"say": "$results, $5", "wait": 0.01}]}
    async with scripted(tmp_path, lead, clerk, budget={"max_cost": 1, "max_tokens": 1}) as orchestrator:

        @orchestrator.tool("shop")
        def total(order: str) -> str:
            return f"{order} is paid"

        result = await orchestrator.run("Audit", toolsets=["shop", "delegation"])
    assert result.text == "order 7 is paid, $5\n\norder 8 is paid, $5"
    assert (result.usage.requests, result.usage.cost) == (6, 0)


async def test_a_conversation_plays_the_role_of_each_new_prompt(tmp_path):
    parrot = {"turns": [{"say": "you said $goal"}]}
    async with scripted(tmp_path, parrot) as orchestrator, orchestrator.conversation(toolsets=[]) as conversation:
        assert [(await conversation.run(text)).text for text in ("one", "two")] == ["you said one", "you said two"]


async def test_a_script_that_runs_out_or_has_no_role_fails_the_task(tmp_path):
    async with scripted(tmp_path, {"match": "short", "turns": [{"call": [{"tool": "x"}]}]}) as orchestrator:
        short, stranger = await orchestrator.map(["short", "stranger"], toolsets=[])
    assert "has no turn 2 for the prompt 'short'" in short.error
    assert "no role in the script matches the prompt 'stranger'" in stranger.error


@pytest.mark.parametrize("role", [{"turns": [{"said": "hi"}]}, {"match": "(", "turns": []}])
def test_a_mistake_in_a_script_is_a_config_error(tmp_path, role):
    with pytest.raises(ConfigError, match=r"model\.script\.0"):
        scripted(tmp_path, role)


async def test_no_script_is_a_config_error(tmp_path):
    async with scripted(tmp_path) as orchestrator:
        with pytest.raises(ConfigError, match=r"needs `model\.script`"):
            await orchestrator.run("hello")
