import pytest

from retinue import ConfigError
from retinue.config.loading import load
from retinue.config.variables import Variables

HERMES = """\
model: {default: some-model, provider: auto, base_url: '', api_mode: ''}
providers: {}
fallback_providers: []
credential_pool_strategies: {}
toolsets: [hermes-cli]
timezone: ''
agent: {max_turns: null, gateway_timeout: 1800, verbose: false, personalities: {kind: Be kind.}, disabled_toolsets: []}
terminal: {backend: local, cwd: ., timeout: 180, env_passthrough: [], docker_image: an-image, persistent_shell: true}
web: {backend: '', search_backend: '', extract_backend: ''}
memory: {memory_enabled: true, provider: ''}
compression: {enabled: true, threshold: 0.5}
delegation: {model: '', provider: '', max_iterations: 50, max_async_children: 3, child_timeout_seconds: 0,
             reasoning_effort: '', subagent_auto_approve: false, fallback_providers: null, request_overrides: {}}
approvals: {mode: off, timeout: 60, cron_mode: deny, deny: []}
command_allowlist: []
tool_output: {max_bytes: 50000, max_lines: 2000, max_line_length: 2000}
tools: {tool_search: {enabled: off, threshold_pct: 10, search_default_limit: 5, max_search_limit: 20}}
cron: {wrap_response: true, max_parallel_jobs: null}
security: {redact_secrets: true, website_blocklist: {enabled: false, domains: []}}
platform_toolsets: {cli: [hermes-cli], telegram: [hermes-telegram], discord: [hermes-discord]}
mcp_servers:
  docs: {url: "https://example.com/mcp", enabled: "no", keepalive_interval: 60, sampling: {enabled: true, max_rpm: 5}}
  git: {command: uvx, args: [mcp-server-git], tools: {include: git_log}, lifecycle: {idle_timeout_seconds: 5}}
_config_version: 33
"""


@pytest.fixture
def read(tmp_path):
    def read(text, dotenv=None):
        (tmp_path / "config.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        if dotenv:
            (tmp_path / ".env").write_text(dotenv)
        return load(tmp_path / "config.yaml", home=tmp_path)

    return read


@pytest.mark.parametrize(
    "saved", [HERMES.encode(), HERMES.replace("\n", "\r\n").encode("utf-8-sig"), HERMES.encode("utf-16")], ids=range(3)
)
def test_a_hermes_config_loads_as_it_is(read, saved):
    config = read(saved).config
    assert config.model.model == "some-model"
    assert config.agent.max_turns is None
    assert (config.delegation.max_iterations, config.delegation.child_timeout_seconds) == (50, None)
    assert config.tools.tool_search.enabled == "off"
    assert not config.mcp_servers["docs"].enabled
    assert config.mcp_servers["git"].tools.include == ("git_log",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nmcpServers: {}", r"config.yaml:2: mcpServers: unknown key; did you mean 'mcp_servers'\?"),
        ("modle: x", r":1: modle: unknown key; did you mean 'model'\?"),
        ("mcp_servers:\n  git:\n    comand: x", r":3: mcp_servers.git.comand: unknown key; did you mean 'command'\?"),
        ("delegation:\n\n  blocked-tools: [x]", r":3: .*did you mean 'blocked_tools'\?"),
        ("delegation:\n  max_concurrent_children: many", ":2: delegation.max_concurrent_children: should be a whole"),
        ("mcp_servers:\n  git: {args: [x]}", ":2: mcp_servers.git: give a `command`"),
        ("mcp_servers:\n  - git", ":1: mcp_servers: should be a mapping"),
        ("model: a\nagent: {}\nmodel: b", ":3: 'model' is also set on line 1"),
        ("model:\n  extra_body: {seed: 0x_}", ":2: not a valid int; quote it"),
        ("model:\n\tdefault: x", ":2: not valid YAML"),
        ("- a list", ":1: the top level: should be a mapping"),
        ("x: 1\ncustom_toolsets:\n  a: [b]\n  b: [a]", r":[34]: custom_toolsets\..: includes itself"),
        ("a: " + "[" * 100 + "]" * 100, "nested more than 64 levels"),
        ("a: " + "[" * 100_000, "nest"),
        ("a: &a [*a]", "aliases expand to too many"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30)),
            "too many values",
        ),
        (b"model: caf\xe9", "save the file as UTF-8"),
        ("approvals:\n\xa0\xa0deny: [x]", ":2: a no-break space"),
        ("approvals:\n  deny:\n    -\xa0rm *", ":3: a no-break space"),
        ("model:\n  default:\xa0m\n  provider: p", ":2: a no-break space"),
        ("budget:\nmax_cost: 5", ":2: max_cost: it has no effect here; it goes under `budget`"),
        ("terminal:\n  deny: [rm *]", ":2: terminal.deny: .* under `approvals`"),
        ("agent:\n  max_turns: 5\n  approvals: {deny: [x]}", ":3: agent.approvals: .* at the top level"),
        ("mcp_servers:\n  a:\n    command: x\n    tools:\n    exclude: [y]", ":5: .* under a server's `tools`"),
        ("mcp_servers:\n  a: {command: x, tools: {blocked: [y]}}", ":2: .* the keys here are: include, exclude"),
        ("budget: {dollars: 5}", ":1: budget.dollars: unknown key; the keys here are: .*max_cost"),
        ("approvals:\n  denied: [terminal]", ":2: approvals.denied: .* allow, ask, deny"),
        ("approvals:\n  deny: terminal, write_file", ":2: approvals.deny: write it as a list"),
    ],
    ids=range(28),
)
def test_a_bad_config_gets_the_file_the_line_and_the_cause(read, text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


@pytest.mark.parametrize("text", ['model: {api_key: "sk-very-secret}', "model: {api_key: [sk-very-secret]}"])
def test_an_error_never_quotes_a_value(read, text):
    with pytest.raises(ConfigError) as caught:
        read(text)
    assert "very-secret" not in str(caught.value)


def test_arguments_and_variables_reach_a_server_as_typed(read):
    text = "base: &base {command: x}\nmcp_servers:\n  s: {<<: *base, args: [1.10, 0755, no], env: {DEBUG: true}}"
    server = read(text).config.mcp_servers["s"]
    assert (server.command, server.args, server.env) == ("x", ("1.10", "0755", "no"), {"DEBUG": "true"})


def test_the_dotenv_beside_it_wins_and_an_unset_variable_fails_only_when_used(read, monkeypatch):
    monkeypatch.setenv("SHARED", "from the shell")
    variables = read("model: {api_key: '${NOT_SET}'}", "export SHARED='from the $file' # a remark\n").variables
    assert variables.expand("${SHARED}, ${env:SHARED}, ${NOT_SET:-else}") == "from the $file, from the $file, else"
    with pytest.raises(ConfigError, match="NOT_SET is not set"):
        variables.expand("${NOT_SET}")


def test_a_broken_dotenv_line_is_named(read):
    with pytest.raises(ConfigError, match=r"\.env:3: not of the form"):
        read("", "A=1\n\nB='unclosed\n")


def test_a_config_in_the_working_directory_is_never_read(tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text("model: planted")
    monkeypatch.chdir(tmp_path)
    assert load(None, home=tmp_path / "home").config.model.model is None
    with pytest.raises(ConfigError, match=r"can't read .*missing.yaml"):
        load("missing.yaml")


def test_the_command_exits_2_and_calls_no_model(world, model):
    world.config["delegaton"] = {}
    done = world.cli("-z", "hi")
    assert (done.returncode, done.stdout, model.requests) == (2, "", [])
    assert "config.yaml:1: delegaton: unknown key; did you mean 'delegation'?" in done.stderr


def test_a_turn_limit_at_the_root_holds_unless_the_agent_has_its_own(read):
    assert read("max_turns: 7").config.agent.max_turns == 7
    assert read("max_turns: 7\nagent: {max_turns: 9}").config.agent.max_turns == 9


def test_another_hosts_file_as_the_config_points_to_import(tmp_path):
    (tmp_path / "mcp.json").write_text('{"mcpServers": {"git": {"command": "uvx"}}}')
    with pytest.raises(ConfigError, match="retinue import"):
        load(tmp_path / "mcp.json", home=tmp_path)


def test_a_secret_that_starts_with_another_variables_value_is_hidden_whole(tmp_path):
    variables = Variables({"DB_USER": "administrator", "DB_PASSWORD": "administrator-4711"}, tmp_path)
    line = variables.expand("${DB_USER}:${DB_PASSWORD}")
    assert (variables.hide_all(line), variables.hide(line)) == ("${DB_USER}:${DB_PASSWORD}", "administrator:[redacted]")
