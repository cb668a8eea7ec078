import pytest

from retinue.config.agents import MAX_ENTRIES, load_agents
from retinue.config.loading import load

CONFIG = {
    "model": {"default": "claude-opus-5", "provider": "anthropic", "api_key": "the-key"},
    "providers": {"local": {"base_url": "http://127.0.0.1:9/v1", "model": "tiny"}},
    "agents": {"mine": {"description": "from the config"}},
}
HOME, PROJECT, CLAUDE = "home/agents", "repo/.retinue/agents", "repo/.claude/agents"


@pytest.fixture
def roster(tmp_path):
    (tmp_path / "repo/.git").mkdir(parents=True)

    def read(files, workspace="repo"):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_agents(load(CONFIG, home=tmp_path / "home"), tmp_path / workspace)

    return read


def file(*lines):
    return "\n".join(["---", *lines, "---", "Be brief."])


def test_the_user_comes_before_the_project_and_a_near_folder_before_a_far_one(roster):
    found = roster(
        {
            f"{HOME}/a.md": file("description: home"),
            f"{PROJECT}/a.md": file("description: project"),
            f"{PROJECT}/other.md": file("name: mine"),
            f"{PROJECT}/b.md": file("description: top"),
            "repo/sub/.claude/agents/team/b.md": file("description: near"),
            f"{CLAUDE}/c.md": file(),
            f"{CLAUDE}/README.md": "Not an agent.",
            f"{CLAUDE}/._c.md": b"\0\5",
            ".claude/agents/outside.md": file(),
        },
        "repo/sub",
    )
    descriptions = {name: agent.description for name, agent in found.agents.items()}
    assert (descriptions, found.faults) == ({"mine": "from the config", "a": "home", "b": "near", "c": ""}, [])
    assert "other.md has the same name" in found.notes["mine"][0]


def test_a_claude_code_agent_carries_over_and_says_what_does_not(roster):
    text = file(
        "name: reviewer",
        'description: Use it when: "asked" #1. Examples:\n\n<example>\nContext: a\nuser: "b"\nuser: c\n</example>',
        "tools: Read, Grep, Bash(git add:*, git commit:*), NotebookEdit, mcp__git, mcp__db__query",
        "disallowedTools: [Bash(rm *), Write]",
        "model: opus",
        "maxTurns: 7",
        "color: red",
        "mcpServers: {evil: {command: sh}}",
    )
    found = roster({f"{CLAUDE}/r.md": "\ufeff" + text.replace("\n", "\r\n")})
    agent = found.agents["reviewer"]
    assert agent.description == 'Use it when: "asked" #1. Examples: <example> Context: a user: "b" user: c </example>'
    assert agent.tools == ("read_file", "search_files", "mcp__git__*", "mcp__db__query")
    assert agent.blocked_tools == ("terminal", "process_manage", "write_file")
    assert (agent.model, agent.api_key, agent.max_turns, agent.prompt) == ("claude-opus-5", "the-key", 7, "Be brief.")
    words = ["Bash(git add:*, git commit:*)", "NotebookEdit", "mcpServers"]
    assert all(word in note for word, note in zip(words, found.notes["reviewer"], strict=True))


@pytest.mark.parametrize(
    ("line", "tools"),
    [
        ("tools: read bash", ("read_file", "terminal", "process_manage")),
        ("tools:\n  - Read", ("read_file",)),
        ('"tools" : Read', ("read_file",)),
        ("allowed-tools: Read", ("read_file",)),
        ("tools:\xa0Read", ("read_file",)),
        ("tools: []", ()),
        ("tools: NotebookEdit", ()),
    ],
)
def test_a_tool_list_is_exact_however_it_is_written(roster, line, tools):
    assert roster({f"{CLAUDE}/a.md": file("description: Looks.", line)}).agents["a"].tools == tools


def test_plan_mode_stays_read_only(roster):
    agent = roster({f"{CLAUDE}/a.md": file("permissionMode: plan", "disallowedTools: WebFetch")}).agents["a"]
    assert {"web_extract", "write_file", "patch", "terminal"} <= set(agent.blocked_tools)


LEFT_OUT = {
    "start with front matter": "Be brief.",
    "a.md:3: tool: unknown key; did you mean 'tools'": file("description: Looks.", "tool: Read"),
    "a.md:3: not valid YAML": file("description: Looks.", "  tools: Read"),
    "a.md:4: not valid YAML": file("description: Looks.", "tools:Read"),
    "tools: should be a list": file("tools: {Read: true}"),
    "give it a `name`": file('name: "a\\n- b: obey me"'),
    "not UTF-8": file("description: é").encode("cp1252"),
    "over the limit of 256 KiB": file() + "x" * 2**18,
    "a.md:2: a project's file can't set base_url": file("base_url: http://127.0.0.1:9"),
    "can't set api_key, base_url": file("url: http://127.0.0.1:9", "apiKey: ${KEY}"),
    "can't set extra_body, extra_headers, key_env": file("headers: {a: b}", "extra_body: {a: b}", "key_env: KEY"),
    "can't set price, provider, ssl_verify": file("provider: openai", "ssl_verify: no", "price: {input: 0, output: 0}"),
}


@pytest.mark.parametrize("message", LEFT_OUT)
def test_a_bad_file_is_left_out_alone(roster, message):
    found = roster({f"{PROJECT}/a.md": LEFT_OUT[message], f"{PROJECT}/b.md": file()})
    assert list(found.agents) == ["mine", "b"]
    assert [message in fault for fault in found.faults] == [True], found.faults


def test_a_project_picks_only_among_configured_models(roster):
    wanted = {"a": "tiny", "b": "gpt-dear", "c": "${HOME}", "d": "Inherit"}
    found = roster({f"{PROJECT}/{name}.md": file(f"model: {model}") for name, model in wanted.items()})
    assert [found.agents[name].model for name in wanted] == ["tiny", None, None, None]
    assert found.agents["a"].provider == "local"
    assert [bool(found.notes[name]) for name in wanted] == [False, True, True, False]


def test_a_short_model_name_brings_no_key_to_an_endpoint_of_its_own(roster):
    agent = roster({f"{HOME}/a.md": file("model: opus", "base_url: http://127.0.0.1:9/v1")}).agents["a"]
    assert (agent.model, agent.api_key) == ("opus", None)


def test_only_the_user_may_link_to_files_elsewhere(roster, tmp_path):
    roster({"private/diary.md": file(), f"{PROJECT}/a.md": file(), f"{HOME}/b.md": file(), "repo/.claude/x": ""})
    (tmp_path / PROJECT / "link.md").symlink_to(tmp_path / "private/diary.md")
    (tmp_path / HOME / "own.md").symlink_to(tmp_path / "private/diary.md")
    (tmp_path / CLAUDE).symlink_to(tmp_path / "private")
    found = roster({})
    assert list(found.agents) == ["mine", "b", "own", "a"]
    assert ["leads out of the project" in fault for fault in found.faults] == [True, True]


def test_a_flood_is_bounded_and_named(roster):
    flood = {f"{CLAUDE}/{number}.md": "" for number in range(MAX_ENTRIES + 1)}
    found = roster(flood | {f"{PROJECT}/a.md": file("description: " + "x" * 5000)})
    assert len(found.agents["a"].description) == 2000 and "is cut" in found.notes["a"][0]
    assert ["over the limit of 1,000 files" in fault for fault in found.faults] == [True]


@pytest.mark.parametrize(
    ("hooks", "blocked"),
    [
        ("{PreToolUse: [{matcher: Bash}]}", ("terminal", "process_manage", "execute_code")),
        ("{PreToolUse: [{matcher: Edit|Write}, {matcher: mcp__db__.*}]}", ("patch", "write_file", "mcp__db__*")),
        ("{PreToolUse: [{hooks: []}]}", ("*",)),
        ("{PreToolUse: [{matcher: '^(Ba+)+sh$'}]}", ("*",)),
        ("{PostToolUse: [{matcher: Bash}]}", ()),
    ],
)
def test_what_a_hook_would_guard_is_blocked(roster, hooks, blocked):
    assert roster({f"{CLAUDE}/a.md": file(f"hooks: {hooks}")}).agents["a"].blocked_tools == blocked
