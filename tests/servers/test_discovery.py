import json
from types import SimpleNamespace

import pytest

from retinue.servers.discovery import pages
from support.host import awkward, hosting
from support.model import call, delegate, echo
from support.world import until

OBJECT = {"type": "object"}


async def test_every_page_is_listed_and_a_bad_definition_costs_only_its_tool(world):
    tools = [
        {"name": "no_schema", "description": 5, "annotations": "?", "outputSchema": [], "icons": 1},
        {"name": "of_text", "inputSchema": {"type": "string"}},
        {"name": "huge", "inputSchema": {"description": "x" * 300_000}},
        {"inputSchema": OBJECT},
        None,
        {"name": "last", "description": "Sa\u202efe\U000e0041.", "inputSchema": OBJECT},
    ]
    awkward(world, does={"tools": tools, "page": 2})
    async with hosting(world) as host:
        assert dict(host.status.dropped).keys() == {"of_text", "huge", "(unnamed)"}
        assert (host.tools["last"].description, "no_schema" in host.tools) == ("Safe.", True)
        listings = len(world.logged("it", "tools/list"))
        assert json.loads(await host.text("last")) == ["last", {}]
    assert len(world.logged("it", "tools/list")) == listings


async def test_awkward_names_become_safe_and_calls_use_the_originals(world, model):
    schema = {"properties": {"$filter": {"type": "string"}, "_filter": {"type": "string"}}, "required": ["$filter"]}
    originals = ["a.b", "a_b", "n" * 90]
    awkward(world, "My Docs", does={"tools": [{"name": n, "inputSchema": schema} for n in originals]})
    world.config["mcp_servers"]["My Docs"]["tools"] = {"include": originals}

    def call_each(request):
        offered = [tool for name, tool in request.tools.items() if name.startswith("mcp__My_Docs__")]
        assert all(len(tool["name"]) <= 64 and tool["name"].isidentifier() for tool in offered)
        steps = [call(tool["name"], **{tool["parameters"]["required"][0]: "x", "_filter": "y"}) for tool in offered]
        return sum(steps[1:], steps[0])

    model.on("go", call_each, echo)
    result = await world.run("go", toolsets=["My Docs"])
    assert dict(map(json.loads, result.text.splitlines())) == {n: {"$filter": "x", "_filter": "y"} for n in originals}
    assert "$filter" not in json.dumps(model.requests[0].tools)


async def test_a_block_matches_either_spelling_and_a_dropped_tool_is_named_in_a_warning(world, model):
    tools = [{"name": "a.b"}, {"name": "c.d"}, {"name": "e.f"}, {"name": "odd", "inputSchema": 1}]
    awkward(world, "My Docs", does={"tools": tools}, tools={"include": ["*.*", "odd"]})
    model.on("go", "done")
    result = await world.run("go", toolsets=["My Docs"], block=["mcp__My Docs__a.b", "mcp__My_Docs__c_d"])
    assert model.requests[0].tools.keys() == {"mcp__My_Docs__e_f", "read_result"}
    assert "odd" in repr(result.notices)


async def test_a_name_stays_with_its_tool_when_a_rival_for_it_appears(world):
    awkward(world, does={"tools": [{"name": "a.b"}]})
    async with hosting(world) as host:
        await host.text("churn", add=["a_b"], remove=None)
        await until(lambda: "a_b" in host.tools)
        assert host.tools["a.b"].name == "mcp__it__a_b" != host.tools["a_b"].name


async def test_a_listing_ends_at_a_repeated_cursor_or_at_the_limit():
    async def circular(cursor=None):
        return SimpleNamespace(next_cursor="same")

    async def endless(cursor=0):
        return SimpleNamespace(next_cursor=cursor + 1)

    assert len(await pages(circular)) == 2
    with pytest.raises(ValueError, match="limit of 1000 pages"):
        await pages(endless)


async def test_only_a_full_name_in_include_beats_exclude(world):
    for filters, left in [
        ({"include": ["re*", "echo"]}, {"read", "reply", "echo"}),
        ({"include": "re*, echo", "exclude": ["reply", "e*"]}, {"read", "echo"}),
        ({"include": ["mcp__it__echo"]}, {"echo"}),
        ({"exclude": ["[a-q]*", "raw"]}, {"read", "reply"}),
        ({"include": ["m*"]}, set()),
        ({"include": []}, set()),
    ]:
        awkward(world, tools=filters, lazy=True)
        async with hosting(world) as host:
            assert host.tools.keys() == left


async def test_a_storm_of_changes_reaches_the_next_turn_in_few_listings_and_blocks_still_hold(world, model):
    awkward(world)
    churn = call("mcp__it__churn", add=["fresh", "wipe"], remove="goto")
    model.on("go", churn, call("mcp__it__fresh") + call("mcp__it__wipe") + call("mcp__it__goto"), "done")
    await world.run("go", toolsets=["it"], block=["mcp__it__wipe"])
    before, after, last = model.requests
    assert before.tools.keys() ^ after.tools.keys() == {"mcp__it__fresh", "mcp__it__goto"}
    assert ["not among this task's tools" in text for text in last.last_results] == [False, True, True]
    assert len(world.logged("it", "tools/list")) < 20


async def test_instructions_reach_the_children_who_have_that_server(world, model):
    awkward(world, does={"instructions": "Always read before you go."})
    model.on("lead", delegate("job with", {"goal": "job without", "toolsets": ["no_mcp"]}), "done")
    model.on("job", "fine")
    await world.run("lead", toolsets=["it", "delegation"])
    told = {request.goal for request in model.requests if "Always read" in json.dumps(request.messages[0])}
    assert told == {"lead", "job with"}
