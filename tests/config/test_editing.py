import pytest
import yaml

from retinue import ConfigError, ConfigFile, UsageError

ENTRY = {"command": "npx", "args": ["-y", "é😀: #x", "007", "no"]}
FILES = {
    "empty": "",
    "only comments": "# mine\n# also mine",
    "only a start mark": "---\n# mine\n",
    "no such section": "model: m  # mine",
    "empty section": "mcp_servers:  # mine\n\n# about the model\nmodel: m\n",
    "empty section at the end": "model: m\nmcp_servers:",
    "null section": "mcp_servers: null # mine\nmodel: m\n",
    "empty braces": "mcp_servers: {}  # mine\nmodel: m\n",
    "block": "# é😀\nmcp_servers:\n    a: # mine\n        command: x\n        args:\n        - y\n\n# next\nmodel: m\n",
    "literal text": "mcp_servers:\n  a:\n    command: sh\n    args:\n      - |\n        run # it\n# next\nmodel: m\n",
    "ends in an empty value": "mcp_servers:\n  a:\n    command: x\n    env:\n# next\nmodel: m\n",
    "flow": "mcp_servers: {a: {command: x}}  # mine\n",
    "json": '{\n  "mcp_servers": {"a": {"command": "x"}},\n  "model": "m"\n}\n',
    "tabs": "model:\tm\t# mine\nmcp_servers:\n  a: {command: x}\t\n",
    "windows": "\ufeff# mine\r\nmcp_servers:\r\n  a:\r\n    command: x\r\n",
    "end mark": "model: m\n...\n# mine\n",
    "alias": "base: &b {command: x}\n# mine\nmodel: m\nmcp_servers:\n  a: *b\n",
}


def comments(text):
    return [line[line.index("# ") :].strip() for line in text.splitlines() if "# " in line]


def load(path):
    return yaml.load(path.read_bytes(), yaml.CSafeLoader) or {}


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_adding_and_removing_change_nothing_else(tmp_path, text):
    (path := tmp_path / "config.yaml").write_bytes(text.encode())
    before = load(path)
    servers = before.pop("mcp_servers", None) or {}
    file = ConfigFile(path)
    file.add(("mcp_servers", "new"), ENTRY)
    file.save()
    assert load(path) == before | {"mcp_servers": servers | {"new": ENTRY}}
    assert (b"\r\n" in path.read_bytes()) == ("\r\n" in text)
    file = ConfigFile(path)
    file.remove_server("new")
    file.save()
    assert comments(path.read_text()) == comments(text)
    assert not servers or path.read_bytes().decode() == text.lstrip("\ufeff")
    for name in servers:
        file.remove_server(name)
    assert file.servers() == []


def test_removing_an_entry_that_another_refers_to_is_refused(tmp_path):
    (path := tmp_path / "config.yaml").write_text("mcp_servers:\n  a: &a {command: x}\n  b: *a\n")
    with pytest.raises(ConfigError, match="edit the file by hand"):
        ConfigFile(path).remove_server("a")


def test_a_section_of_the_wrong_shape_is_named(tmp_path):
    (path := tmp_path / "config.yaml").write_text("mcp_servers: [a]\n")
    with pytest.raises(ConfigError, match=r"config.yaml:1: mcp_servers: should be a mapping"):
        ConfigFile(path).add(("mcp_servers", "b"), ENTRY)
    with pytest.raises(UsageError, match="has no server 'a'"):
        ConfigFile(path).remove_server("a")


def test_a_linked_file_stays_linked_and_becomes_private_when_it_may_hold_a_key(tmp_path):
    (real := tmp_path / "dotfiles.yaml").write_text("model: m\n")
    real.chmod(0o644)
    (link := tmp_path / "config.yaml").symlink_to(real)
    for name, entry, mode in [("a", {"command": "x"}, 0o644), ("b", {"url": "https://example.com/k3y"}, 0o600)]:
        file = ConfigFile(link)
        file.add(("mcp_servers", name), entry)
        file.save()
        assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, mode)


def test_an_edit_never_overwrites_one_that_was_saved_meanwhile(tmp_path):
    first, second = (ConfigFile(tmp_path / "config.yaml") for _ in range(2))
    first.add(("mcp_servers", "a"), ENTRY)
    second.add(("mcp_servers", "b"), ENTRY)
    first.save()
    with pytest.raises(ConfigError, match="was changed meanwhile"):
        second.save()
    assert load(first.path) == {"mcp_servers": {"a": ENTRY}}


@pytest.mark.parametrize("key", ["apiKey", "baseUrl", "api_base"])
def test_other_spellings_of_a_key_or_an_address_make_the_file_private_too(tmp_path, key):
    (path := tmp_path / "config.yaml").write_text("model: m\n")
    path.chmod(0o644)
    file = ConfigFile(path)
    file.add(("providers", "own"), {key: "sesame"})
    file.save()
    assert path.stat().st_mode & 0o777 == 0o600
