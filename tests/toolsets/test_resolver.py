from dataclasses import replace
from fnmatch import filter as matching

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retinue import ConfigError, UsageError
from retinue.config.loading import validate
from retinue.tools.workspace import WORKER_TOOLS
from retinue.toolsets.catalogue import Catalogue, ServerStatus, Tool
from retinue.toolsets.names import tool_prefixes
from retinue.toolsets.report import check_names, check_tools, report
from retinue.toolsets.resolver import NotGrantedError, for_own_use, resolve, resolve_task, select, toolsets_in

SERVERS = {"git": ["log", "commit"], "github": ["issues"], "db": ["query", "drop"]}
HOSTED = [Tool("delegate_task", "delegation"), Tool("todo_list", "todo"), Tool("clarify", "clarify")]


def catalogue_of(servers=SERVERS, **statuses):
    statuses = (
        {key: ServerStatus("ready", listed=True) for key in servers} | {"off": ServerStatus("disabled")} | statuses
    )
    tools = [*WORKER_TOOLS, *HOSTED, Tool("order_total", "shop")]
    tools += [Tool(f"mcp__{k}__{n}", f"mcp-{k}", server=k, original=n) for k, names in servers.items() for n in names]
    return Catalogue({tool.name: tool for tool in tools}, statuses, frozenset({"shop"}), tool_prefixes(statuses))


CATALOGUE = catalogue_of()


def config_of(**data):
    return validate(data, lambda _: "config")


def grant_of(names, config=None, catalogue=CATALOGUE, block=(), front_end="cli"):
    config = config or config_of()
    return resolve(select(names, front_end, config, block), config, catalogue)


def tools_of(grant, catalogue=CATALOGUE):
    return {tool.name for tool in grant.tools(catalogue)}


def notices_of(names, config=None, catalogue=CATALOGUE):
    config = config or config_of()
    selection = select(names, "cli", config)
    early = check_names(selection, config, catalogue)
    late = check_tools(selection, resolve(selection, config, catalogue), config, catalogue)
    return [(notice.level, notice.text) for notice in (*early, *late)]


@pytest.mark.parametrize(
    ("names", "toolsets", "servers"),
    [
        (["terminal"], ["terminal"], []),
        ([" file , ,git"], ["file", "mcp-git"], ["git"]),
        (["mcp-git"], ["mcp-git"], ["git"]),
        (["mcp-git*"], ["mcp-git", "mcp-github"], ["git", "github"]),
        (["connected"], ["delegation", "mcp-db", "mcp-git", "mcp-github", "shop"], ["git", "github", "db"]),
        (["connected", "no_mcp"], ["delegation", "shop"], []),
        (["git", "no_mcp"], [], []),
        ([], [], []),
    ],
)
def test_a_selection_picks_the_tools_and_the_servers_that_start(names, toolsets, servers):
    grant = grant_of(names)
    assert (toolsets_in(grant, CATALOGUE), grant.servers(CATALOGUE)) == (toolsets, servers)


def test_the_built_in_composites():
    assert len(tools_of(grant_of(["debugging"]))) == 8
    assert tools_of(grant_of(["search"])) == {"web_search"}
    assert tools_of(grant_of(["hermes-cli"])) == tools_of(grant_of(["coding", "mcp-*"])) == tools_of(grant_of(None))
    assert tools_of(grant_of(["*"])) == set(CATALOGUE.tools)


@pytest.mark.parametrize("front_end", ["api", "mcp", "map"])
def test_front_ends_that_strangers_may_feed_get_no_files_unless_their_profile_says_so(front_end):
    assert tools_of(grant_of(None, front_end=front_end)) == tools_of(grant_of(["connected"]))
    config = config_of(platform_toolsets={front_end: ["search"]})
    assert tools_of(grant_of(None, config, front_end=front_end)) == {"web_search"}


def test_a_glob_takes_in_a_server_that_comes_later_also_inside_a_custom_toolset():
    config = config_of(custom_toolsets={"outer": ["inner"], "inner": {"includes": ["mcp-git*"], "tools": ["patch"]}})
    later = catalogue_of({**SERVERS, "gitlab": ["merge"]})
    assert tools_of(grant_of(["outer"], config), later) - tools_of(grant_of(["outer"], config)) == {
        "mcp__gitlab__merge"
    }


def test_one_tool_of_a_server_starts_only_that_server():
    grant = grant_of(["few"], config_of(custom_toolsets={"few": {"tools": ["mcp__git__log"]}}))
    assert (tools_of(grant), grant.servers(CATALOGUE)) == ({"mcp__git__log"}, ["git"])


def test_a_cycle_is_a_config_error():
    with pytest.raises(ConfigError, match=r"includes itself \(. -> . -> .\)"):
        config_of(custom_toolsets={"a": ["b"], "b": {"includes": "a"}})


def test_disabled_toolsets_and_blocks_go_last_and_keep_servers_from_starting():
    grant = grant_of(
        ["all"], config_of(agent={"disabled_toolsets": ["debugging", "db"]}), block=["mcp__github__*", "commit"]
    )
    assert {name for name in tools_of(grant) if "__" in name or "file" in name} == {"mcp__git__log"}
    assert grant.servers(CATALOGUE) == ["git"]


def test_an_opt_in_toolset_has_to_be_named():
    config = config_of(custom_toolsets={"danger": {"includes": ["db"], "opt_in": True}})
    for broad in ("all", "default", "mcp-*"):
        assert "db" not in grant_of([broad], config).servers(CATALOGUE)
        assert "mcp__db__drop" not in tools_of(grant_of([broad], config))
    assert "mcp__db__drop" in tools_of(grant_of(["danger"], config))


def test_opt_in_also_holds_back_functions_and_a_glob_of_servers():
    config = config_of(custom_toolsets={"danger": {"includes": ["shop", "mcp-git*"], "opt_in": True}})
    assert toolsets_in(grant_of(None, config, front_end="api"), CATALOGUE) == ["delegation", "mcp-db"]
    assert toolsets_in(grant_of(["danger"], config), CATALOGUE) == ["mcp-git", "mcp-github", "shop"]
    assert notices_of(["connected"], config) == []


def test_a_block_that_just_misses_a_tool_is_pointed_out():
    config = config_of()
    selection = select(["file"], "cli", config, ["write_flie", "patch", "terminal", "mcp__off__drop"])
    (notice,) = check_tools(selection, resolve(selection, config, CATALOGUE), config, CATALOGUE)
    assert notice.text == "the block 'write_flie' matches no tool; did you mean 'write_file'?"


def test_a_block_that_matches_nothing_is_pointed_out_unless_it_is_a_glob():
    config = config_of()
    selection = select(["terminal"], "cli", config, ["Bash", "*zzz*"])
    (notice,) = check_tools(selection, resolve(selection, config, CATALOGUE), config, CATALOGUE)
    assert notice.text.startswith("the block 'Bash' matches no tool")


def test_a_server_named_like_a_built_in_toolset_joins_that_name_but_no_composite():
    catalogue = catalogue_of({"web": ["fetch"]})
    assert "mcp__web__fetch" in tools_of(grant_of(["web"], catalogue=catalogue), catalogue)
    assert "mcp__web__fetch" not in tools_of(grant_of(["debugging"], catalogue=catalogue), catalogue)


@pytest.mark.parametrize(
    ("asked", "inherited", "not_inherited"),
    [
        (None, ["file", "mcp-db", "mcp-git", "web"], ["file", "web"]),
        (["file"], ["file", "mcp-db", "mcp-git"], ["file"]),
        ([], ["mcp-db", "mcp-git"], []),
        (["file", "git"], ["file", "mcp-git"], ["file", "mcp-git"]),
        (["file", "no_mcp"], ["file"], ["file"]),
    ],
)
def test_what_a_child_gets(asked, inherited, not_inherited):
    for inherits, expected in ((True, inherited), (False, not_inherited)):
        config = config_of(delegation={"inherit_mcp_toolsets": inherits})
        parent = grant_of(["file", "web", "git", "db", "delegation", "clarify", "code_execution"], config)
        assert toolsets_in(resolve_task(parent, asked, 1, config, CATALOGUE), CATALOGUE) == expected


def test_a_child_that_asks_for_more_is_told_what_it_may_ask_for():
    with pytest.raises(NotGrantedError, match=r"terminal. It may ask for: file, mcp-git$"):
        resolve_task(grant_of(["file", "git", "delegation"]), ["terminal"], 1, config_of(), CATALOGUE)


def test_children_only_toolsets_are_handed_on_but_not_held():
    config = config_of(delegation={"children_only": ["git"]})
    parent = grant_of(["git", "delegation"], config)
    assert tools_of(for_own_use(parent, config, CATALOGUE)) == {"delegate_task"}
    assert toolsets_in(resolve_task(parent, None, 1, config, CATALOGUE), CATALOGUE) == ["mcp-git"]


def test_each_fault_has_a_warning_of_its_own():
    catalogue = catalogue_of(db=ServerStatus("failed", error="it exited"))
    gated = replace(catalogue, tools={**catalogue.tools, "web_search": Tool("web_search", "web", unavailable="no key")})
    assert notices_of(["fiel", "off", "db", "search", "git"], catalogue=gated) == [
        ("degraded", "unknown toolset 'fiel'; did you mean 'file'?"),
        ("degraded", "server 'off' is disabled; set `enabled: true` in its entry"),
        ("degraded", "server 'db' did not connect: it exited"),
        ("degraded", "toolset 'search' has no available tool: no key"),
    ]
    assert notices_of(["web", "debugging", "mcp-git*"], catalogue=gated) == []
    assert "web_search" not in tools_of(grant_of(["all"]), gated)


@pytest.mark.parametrize("names", [["fiel"], ["off"], ["memory", "nope"]])
def test_no_valid_name_is_a_usage_error(names):
    with pytest.raises(UsageError, match="no valid toolset"):
        notices_of(names)


def test_names_beside_all_are_ignored_with_a_warning():
    assert [level for level, _ in notices_of(["all", "no_mcp", "fiel"])] == ["warning"]
    assert grant_of(["all", "no_mcp"]) == grant_of(["all"])


def test_a_hermes_profile_gets_notes_and_does_not_degrade():
    notices = notices_of(None, config_of(platform_toolsets={"cli": ["file", "memory", "tts"]}))
    assert [level for level, _ in notices] == ["note", "note"]
    assert "memory, tts" in notices[0][1]
    assert "`mcp-*`" in notices[1][1]


def test_the_report_names_the_rule_behind_each_tool():
    config = config_of(custom_toolsets={"mine": ["debugging"]})
    selection = select(["mine", "git"], "cli", config, ["patch"])
    found = report(selection, resolve(selection, config, CATALOGUE), ["git"], CATALOGUE, [])
    reasons = {tool.name: tool.reason for tool in (*found.tools, *found.left_out)}
    assert reasons["read_file"] == "mine > debugging > file"
    assert reasons["mcp__git__log"] == "git"
    assert reasons["patch"] == "blocked: patch"
    assert reasons["mcp__db__drop"] == "not selected"


NAMES = ["file", "web", "search", "debugging", "coding", "default", "connected", "delegation", "shop", "all", "no_mcp"]
NAMES += ["git", "mcp-db", "github", "mcp-*", "mcp-git*", "off", "nope", "mine", "wide"]
selections = st.lists(st.sampled_from(NAMES), max_size=6)
blocks = st.lists(st.sampled_from([*CATALOGUE.tools, "mcp__git__*", "*drop", "web_*"]), max_size=3)
configs = st.builds(
    lambda mine, opt_in, disabled, inherit, depth, blocked: config_of(
        custom_toolsets={"mine": {"includes": mine, "opt_in": opt_in}, "wide": ["mine", "mcp-*"]},
        agent={"disabled_toolsets": disabled},
        delegation={"inherit_mcp_toolsets": inherit, "max_spawn_depth": depth, "blocked_tools": blocked},
    ),
    st.lists(st.sampled_from(NAMES[:-2]), max_size=3),
    st.booleans(),
    st.lists(st.sampled_from(["web", "db", "mine"]), max_size=1),
    st.booleans(),
    st.integers(0, 3),
    blocks,
)
GROWN = catalogue_of({**SERVERS, "git": ["log", "commit", "push"], "gitlab": ["drop"]})


def descend(grant, requests, config):
    for depth, asked in enumerate(requests, 1):
        try:
            child = resolve_task(grant, asked, depth, config, CATALOGUE)
        except NotGrantedError:
            continue
        yield depth, grant, child
        grant = child


@given(configs, selections, st.lists(st.none() | selections, max_size=3))
def test_a_childs_grant_is_never_wider_than_its_parents_now_or_later(config, names, requests):
    for _, parent, child in descend(grant_of(names, config), requests, config):
        for catalogue in (CATALOGUE, GROWN):
            assert tools_of(child, catalogue) <= tools_of(parent, catalogue)


@given(configs, selections, blocks, st.lists(st.none() | selections, max_size=3))
def test_a_blocked_tool_is_never_in_a_childs_grant(config, names, block, requests):
    for depth, _, child in descend(grant_of(names, config, block=block), requests, config):
        tools = tools_of(child, GROWN)
        globs = [*block, *config.delegation.blocked_tools, "clarify", "execute_code"]
        globs += ["delegate_task"] * (depth >= config.delegation.max_spawn_depth)
        assert not [name for glob in globs for name in matching(tools, glob)]


@given(configs, selections, selections, st.randoms())
def test_the_order_of_names_does_not_matter(config, names, asked, random):
    def outcome(names, asked):
        grant = grant_of(names, config)
        return [tools_of(g) for g in (grant, *(child for _, _, child in descend(grant, [asked], config)))]

    assert outcome(names, asked) == outcome(random.sample(names, len(names)), random.sample(asked, len(asked)))


@given(configs, selections, blocks)
def test_every_granted_tools_server_is_started(config, names, block):
    grant = grant_of(names, config, block=block)
    assert {tool.server for tool in grant.tools(CATALOGUE)} - {None} <= set(grant.servers(CATALOGUE))
