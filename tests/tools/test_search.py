import json

import pytest

from retinue.tools.search import Index
from retinue.toolsets.catalogue import Tool
from retinue.toolsets.names import name_tools
from support.host import awkward
from support.model import call, echo

VERBS = ["list", "get", "create", "update", "delete", "archive"]
NOUNS = ["invoice", "customer", "refund", *(f"record{n}" for n in range(47))]


def definition(verb, noun):
    fields = {name: {"type": "string", "description": f"The {noun}'s {name}."} for name in ("id", "note")}
    return {"name": f"{verb}_{noun}", "description": f"{verb} a {noun}.", "inputSchema": {"properties": fields}}


@pytest.fixture
def shop(world):
    tools = [definition(verb, noun) for verb in VERBS for noun in NOUNS]
    awkward(world, "shop", does={"tools": tools}, tools={"include": [f"{verb}_*" for verb in VERBS]})


def tools_of(server, *names):
    given = name_tools(f"mcp__{server}__", names, {})
    return [Tool(given[name], f"mcp-{server}", server=server, original=name) for name in names]


async def test_at_300_tools_the_request_is_a_fifth_of_the_size_or_less(world, model, shop):
    model.on("go", "done")
    await world.run("go", toolsets=["shop"])
    world.config["tools"] = {"tool_search": {"enabled": "off"}}
    await world.run("go", toolsets=["shop"])
    searching, whole = (json.dumps(request.body) for request in model.requests)
    names = model.requests[1].tools.keys() - {"read_result"}
    assert len(names) == 300
    assert len(searching) <= 0.2 * len(whole)
    assert all(name.removeprefix("mcp__shop__") in searching for name in names)


async def test_a_tool_is_found_described_and_called_but_never_outside_the_grant(world, model, shop):
    wanted, blocked = "mcp__shop__create_refund", "mcp__shop__delete_refund"
    model.on(
        "go",
        call("tool_search", queries=["create refunds", "delete refund"], limit=3),
        call("tool_describe", names=[wanted]) + call("tool_describe", names=[blocked]),
        call("tool_call", name=wanted, arguments={"id": "7"}) + call("tool_call", name=blocked),
        "done",
    )
    await world.run("go", toolsets=["shop"], block=[blocked])
    found, described, hidden, ran, refused = model.requests[-1].results
    assert json.loads(found)[0]["name"] == wanted
    assert "delete_refund" not in found + json.dumps(model.requests[0].body)
    assert json.loads(described)[0]["parameters"]["properties"].keys() == {"id", "note"}
    assert json.loads(ran) == ["create_refund", {"id": "7"}]
    assert "there is no tool" in hidden and "not among this task's tools" in refused
    assert len(world.logged("shop", "tools/call")) == 1


@pytest.mark.parametrize(("enabled", "shown"), [("auto", "mcp__it__echo"), ("on", "tool_search")])
async def test_a_few_tools_are_shown_whole_unless_search_is_on(world, model, enabled, shown):
    awkward(world)
    world.config["tools"] = {"tool_search": {"enabled": enabled}}
    model.on("go", call("mcp__it__echo", text="by its own name"), echo)
    assert (await world.run("go", toolsets=["it"])).text == "by its own name"
    assert model.requests[0].tools.keys() & {"tool_search", "mcp__it__echo"} == {shown}


def test_the_largest_server_gives_way_to_a_count():
    index = Index([*tools_of("big", *(f"tool{n}" for n in range(100))), *tools_of("small", "a", "b")])
    assert index.listing(50).splitlines()[1:] == ["mcp__big__: 100 tools", "mcp__small__: a, b"]


def test_the_listing_spells_out_every_name_when_long_keys_cut_the_prefix_short():
    tools = [*tools_of("a" * 60, "x", "y"), *tools_of("b", "_x", "y__z"), *tools_of("c" * 60, "x")]
    lines = [line.split(": ") for line in Index(tools).listing(4000).splitlines()[1:]]
    assert {prefix + name for prefix, names in lines for name in names.split(", ")} == {tool.name for tool in tools}


def test_search_reads_camel_case_and_other_scripts():
    index = Index([*tools_of("s", "getPullRequest", "other"), Tool("mcp__s__w", "mcp-s", "查询城市天气", server="s")])
    assert [tool.original for tool in index.search("pull requests", 5)] == ["getPullRequest"]
    assert [tool.name for tool in index.search("天气", 5)] == ["mcp__s__w"]
    assert index.search("nothing like it", 5) == Index([]).search("x", 5) == []
