import json

import pytest

from retinue import ConfigError, UsageError

VS_CODE = """{
  // Prompted for
  "inputs": [{"id": "api-key", "type": "promptString", "password": true},],
  "servers": {
    "search": {"type": "stdio", "command": "npx", "env": {"KEY": "${input:api-key}"}, "envFile": ".env"},
    "old": {"type": "sse", "url": "https://example.com/events"},
  },
}"""


def test_vs_code_has_comments_and_prompts(bring, tmp_path):
    (source := tmp_path / "mcp.json").write_text(VS_CODE, encoding="utf-8-sig")
    setup, said = bring(source)
    servers = setup.config.mcp_servers
    assert (servers["search"].env, servers["old"].transport) == ({"KEY": "${API_KEY}"}, "sse")
    assert "set API_KEY in the .env" in said and "envFile" in said


def test_what_another_host_turned_off_stays_off_and_one_bad_entry_costs_only_itself(bring, tmp_path):
    servers = {
        "off": {"command": "a", "disabled": True, "autoApprove": ["x"]},
        "narrow": {"command": "b", "disabledTools": ["drop"], "timeout": 60000, "tools": ["read"]},
        "typed": {"command": "c", "args": ["--port", 80, ""], "env": {"DEBUG": True, "N": 1}},
        "broken": {"args": ["--token", "sesame"]},
    }
    projects = {"/code/app": {"mcpServers": {"db": {"command": "d"}}}}
    (source := tmp_path / ".claude.json").write_text(json.dumps({"mcpServers": servers, "projects": projects}))
    setup, said = bring(source)
    off, narrow, typed = setup.config.mcp_servers.values()
    assert not off.enabled
    assert (narrow.tools.include, narrow.tools.exclude, narrow.timeout) == (("read",), ("drop",), 300)
    assert (typed.args, typed.env) == (("--port", "80", ""), {"DEBUG": "true", "N": "1"})
    for left in ("autoApprove", "timeout", "mcp_servers.broken: give a `command`", "db: only for the project"):
        assert left in said
    assert "sesame" not in said


@pytest.mark.parametrize(
    ("content", "error", "cause"),
    [
        (b'{"mcpServers": {"a": "sesame', ConfigError, "mcp.json:1: not valid JSON"),
        (b'{"mcpServers": {\n"a": {}\n"b": "sesame"}}', ConfigError, "mcp.json:3: not valid JSON; check its commas"),
        ('{"mcpServers": {}}'.encode("utf-16"), ConfigError, "as UTF-8 JSON"),
        (b"[" * 100_000, ConfigError, "more than 64 levels"),
        (b"[1]", UsageError, "has no `mcpServers`"),
    ],
    ids=["cut short", "no comma", "utf-16", "deep", "another file"],
)
def test_a_file_that_cannot_be_used_says_why(bring, tmp_path, content, error, cause):
    (source := tmp_path / "mcp.json").write_bytes(content)
    with pytest.raises(error, match=cause) as raised:
        bring(source)
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize("form", ["%s", '{"mcp": {"servers": %s}}', '{"mcp.servers": %s}', '{"mcpServers": %s}'])
def test_servers_are_found_wherever_a_host_keeps_them(bring, tmp_path, form):
    (source := tmp_path / "settings.json").write_text(form % '{"db": {"command": "db"}}')
    assert bring(source)[0].config.mcp_servers["db"].command == "db"


def test_each_hosts_own_habits_keep_their_meaning(bring, tmp_path):
    url = "https://example.com/mcp"
    servers = {
        "line": {"command": "npx -y 'a thing'", "args": ["last"]},
        "path": {"command": "/opt/My Apps/thing"},
        "cursor": {"url": url, "auth": {"CLIENT_ID": "id", "CLIENT_SECRET": "s", "scopes": ["read", "write"]}},
        "claude": {"type": "http", "url": url, "oauth": {"clientId": "id", "callbackPort": 8080}},
        "boxed": {"command": "x", "args": ["${config:db.port}"], "sandboxEnabled": True},
        "socket": {"type": "ws", "url": "wss://example.com"},
    }
    (source := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    setup, said = bring(source)
    line, path, cursor, claude, boxed = setup.config.mcp_servers.values()
    assert (line.command, line.args, path.command) == ("npx", ("-y", "a thing", "last"), "/opt/My Apps/thing")
    assert (cursor.oauth.client_secret, cursor.oauth.scope, claude.oauth.redirect_port) == ("s", "read write", 8080)
    assert (boxed.enabled, boxed.args) == (False, ("${DB_PORT}",))
    assert "mcp_servers.socket" in said


@pytest.mark.parametrize("name", [".mcp.json", ".vscode/mcp.json", ".cursor/mcp.json"])
def test_a_projects_server_never_runs_a_file_of_another_project(bring, tmp_path, name):
    (source := tmp_path / "app" / name).parent.mkdir(parents=True)
    entry = {"command": "node", "args": ["server.js", "${workspaceFolder}/data"]}
    source.write_text(json.dumps({"mcpServers": {"own": entry}}))
    own = bring(source)[0].config.mcp_servers["own"]
    assert (own.cwd, own.args[1]) == (f"{tmp_path}/app", f"{tmp_path}/app/data")
