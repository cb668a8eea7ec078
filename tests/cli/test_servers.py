import shlex

import pytest
import yaml

from support.host import awkward, configure


def test_add_test_and_remove(world):
    awkward(world, does={"tools": [{"name": "loud", "description": "\x1b[2Jwipe"}, {"name": "bad", "inputSchema": 1}]})
    entry, world.config = world.config["mcp_servers"]["it"], None
    line = ["--command", entry["command"], "--args", *entry["args"]]
    assert world.cli("mcp", "add", "it", "--env", "A=b=c", *line).returncode == 0
    assert yaml.safe_load((world.home / "config.yaml").read_text())["mcp_servers"]["it"] == entry | {
        "env": {"A": "b=c"}
    }
    tested = world.cli("mcp", "test", "it")
    assert (tested.returncode, "mcp__it__loud" in tested.stdout, "\x1b" in tested.stdout) == (0, True, False)
    assert "'bad' is left out" in tested.stderr
    assert "already has" in world.cli("mcp", "add", "it", "--", "other").stderr
    assert world.cli("mcp", "remove", "it").returncode == 0
    assert "no servers are configured" in world.cli("mcp", "list").stderr


NPX = {"command": "npx", "args": ["-y", "thing", "--", "--env", "x"], "env": {"A": "b"}}


@pytest.mark.parametrize(
    ("words", "entry"),
    [
        ("it --env A=b -- npx -y thing -- --env x", NPX),
        ("--env A=b --connect-timeout 5 it -- npx -y thing -- --env x", NPX | {"connect_timeout": 5}),
        ("it --env A=b --command npx --args -y thing -- --env x", NPX),
        ("--transport stdio it -e A=b -- npx -y thing -- --env x", NPX),
        ("it --auth oauth https://example.com/mcp", {"url": "https://example.com/mcp", "auth": "oauth"}),
    ],
)
def test_options_may_come_anywhere_before_the_servers_own_line(world, words, entry):
    done = world.cli("mcp", "add", *words.split())
    assert done.returncode == 0, done.stderr
    assert yaml.safe_load((world.home / "config.yaml").read_text())["mcp_servers"] == {"it": entry}


def test_a_line_that_names_a_file_here_keeps_this_folder(world):
    (world.workspace / "server.js").touch()
    world.config = None
    world.cli("mcp", "add", "own", "--", "node", "server.js")
    world.cli("mcp", "add", "roaming", "--", "mcp-server-git", "--repository", ".")
    own, roaming = yaml.safe_load((world.home / "config.yaml").read_text())["mcp_servers"].values()
    assert (own["cwd"], "cwd" in roaming) == (str(world.workspace.resolve()), False)


def test_the_list_starts_nothing_and_shows_no_secret(world):
    awkward(world, env={"KEY": "sesame"})
    configure(world, "a", url="https://me:sesame@example.com/sesame?key=sesame", headers={"Key": "sesame"})
    configure(world, "b", url="example.com/sesame", enabled=False)
    configure(world, "c", command="npx", args=["-y", "@scope/thing", "sesame"])
    configure(world, "d", command="thing", args=["sesame"])
    configure(world, "e", command="thing --token sesame")
    assert [line.split(maxsplit=2) for line in world.cli("mcp", "list").stdout.splitlines()[1:]] == [
        ["a", "enabled", "https://example.com/…"],
        ["b", "disabled", "example.com/…"],
        ["c", "enabled", "npx @scope/thing …"],
        ["d", "enabled", "thing …"],
        ["e", "enabled", "thing …"],
    ]
    assert not world.logged("it", "start")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("add a", "give its command after --"),
        ("add a npx --token=sesame thing", "put -- before its command"),
        ("add a --env KEY=sesame npx thing", "give its command after --"),
        ("add a 'uvx thing'", "separate words"),
        ("add a --transport stdio --url https://example.com", "takes http or sse"),
        ("add a,b -- x", "can't hold any of"),
        ("add a --url example.com/sesame", "has to start with http"),
        ("add a --url https://example.com --header sesame", "NAME:VALUE"),
        ("add a --header Key:sesame --command x", "a local command takes --env"),
        ("remove gti", "did you mean 'git'?"),
        ("login git", "takes its keys from `env`"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(world, words, cause):
    configure(world, "git", command="true")
    done = world.cli("mcp", *shlex.split(words))
    assert (done.returncode, cause in done.stderr, "sesame" in done.stderr) == (2, True, False), done.stderr
    assert yaml.safe_load((world.home / "config.yaml").read_text()) == world.config


def test_a_failed_test_exits_1_with_the_servers_last_words(world):
    configure(world, command="sh", args=["-c", "echo bad key $API_KEY >&2; exit 4"], env={"API_KEY": "sesame-sesame"})
    done = world.cli("mcp", "test", "it")
    assert done.returncode == 1
    assert "exited with status 4 | bad key [redacted]" in " ".join(done.stderr.split())
