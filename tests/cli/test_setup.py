import json
import re

import pytest

from retinue.config.loading import load, parse


def test_init_writes_a_config_whose_examples_are_valid_and_never_overwrites_one(world):
    world.config, path = None, world.home / "config.yaml"
    assert world.cli("init").returncode == 0
    text = path.read_text()
    examples = parse(re.sub(r"^# (?![A-Z])", "", text, flags=re.MULTILINE).encode(), path)
    assert examples.mcp_servers["git"].command == "uvx"
    assert (world.cli("init").returncode, path.read_text()) == (2, text)
    assert world.cli("init", "-m", "small", "--base-url", "http://127.0.0.1:8080/v1").returncode == 0
    assert load(path).config.model.base_url == "http://127.0.0.1:8080/v1"
    assert path.read_text().startswith(text)


def test_import_finds_a_program_by_name_prints_no_secret_and_writes_nothing_in_a_dry_run(world):
    world.config, path = None, world.home / "config.yaml"
    missing = world.cli("import", "cursor")
    assert (missing.returncode, "found no config at ~/.cursor/mcp.json" in missing.stderr) == (2, True)
    (folder := world.folder / "user" / ".cursor").mkdir(parents=True)
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"db": {"command": "db", "env": {"KEY": "sesame"}}}}))
    assert "mcp_servers.db" in world.cli("import", "cursor", "--dry-run").stdout
    assert not path.exists()
    assert "sesame" not in world.cli("import", "cursor").stdout
    assert (load(path).config.mcp_servers["db"].env, path.stat().st_mode & 0o777) == ({"KEY": "sesame"}, 0o600)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--provider antropic -m x", "did you mean 'anthropic'?"),
        ("-m x --base-url localhost:11434", "not an http:// or https:// URL"),
        ("-m sonnet", "can't tell who serves"),
    ],
)
def test_init_writes_no_model_that_leads_nowhere_but_needs_no_key(world, words, cause):
    world.config = None
    done = world.cli("init", *words.split())
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert world.cli("init", "--provider", "claude", "-m", "claude-sonnet-5").returncode == 0


def test_the_next_command_names_the_same_config(world):
    for words in (("init", "-m", "claude-sonnet-5"), ("mcp", "add", "it", "thing")):
        assert world.cli(*words, "--config", "my own.yaml").stdout.endswith(" --config 'my own.yaml'\n")
