import pytest

from retinue.config.loading import load

HERMES = """
_config_version: 12
model: {default: claude-sonnet-5, provider: anthropic, base_url: ''}
display: {skin: mono}
agent: {max_turns: 90, verbose: false, disabled_toolsets: [web]}
approvals: {mode: manual, deny: ["git push*"]}
terminal: {backend: docker, docker_image: python}
platform_toolsets:
  cli: [hermes-cli, memory]
  cron: [file, github]
  acp: [file, no_mcp]
  telegram: [hermes-telegram]
mcp_servers:
  github:
    command: npx
    args: [-y, "@modelcontextprotocol/server-github", 1.10]
    env: {GITHUB_TOKEN: "${GITHUB_TOKEN}", FLAG: no}
    timeout: 120
    keepalive_interval: 60
    tools: {include: [], prompts: false}
  docs: {url: "https://example.com/mcp", auth: oauth, enabled: false, trust: untrusted}
  pasted: {command: x, disabled: 1}
"""


@pytest.fixture
def hermes(tmp_path):
    (home := tmp_path / "hermes").mkdir()
    (home / "config.yaml").write_text(HERMES)
    (home / ".env").write_text('export GITHUB_TOKEN="it\'s \\\\ #1"\nANTHROPIC_API_KEY=k\nTELEGRAM_BOT_TOKEN=t\n')
    (home / "mcp-tokens").mkdir()
    return home


def test_a_hermes_home_means_the_same_afterwards_and_the_rest_is_named(bring, hermes):
    setup, said = bring(hermes)
    ours, theirs = setup.config, load(hermes / "config.yaml").config
    assert ours.model_dump(exclude={"platform_toolsets"}) == theirs.model_dump(exclude={"platform_toolsets"})
    assert ours.platform_toolsets.model_dump(exclude_none=True) == {
        "cli": ("hermes-cli", "memory", "mcp-*"),
        "cron": ("file", "github"),
        "acp": ("file", "no_mcp"),
    }
    assert setup.variables.dotenv == {"GITHUB_TOKEN": "it's \\ #1", "ANTHROPIC_API_KEY": "k"}
    assert setup.path.with_name(".env").stat().st_mode & 0o777 == 0o600
    for left in ("display", "agent.verbose", "github.keepalive_interval", "telegram", "TELEGRAM_BOT", "mcp login"):
        assert left in said
    assert "github offers no tools" in said


def test_guards_arrive_in_a_section_that_the_config_already_has(bring, hermes, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "config.yaml").write_text("approvals: {timeout: 5}\nagent:\n  max_turns: 7\n")
    setup, said = bring(hermes)
    assert (setup.config.approvals.deny, setup.config.approvals.timeout) == (("git push*",), 5)
    assert (setup.config.agent.disabled_toolsets, setup.config.agent.max_turns) == (("web",), 7)
    assert "agent.max_turns: the config already has it" in said


def test_importing_again_changes_nothing(bring, hermes):
    folder = bring(hermes)[0].path.parent
    before = {path: path.read_text() for path in folder.iterdir()}
    said = bring(hermes)[1]
    assert {path: path.read_text() for path in folder.iterdir()} == before
    assert "mcp_servers.github: the config already has it" in said
    assert "the .env already has: ANTHROPIC_API_KEY, GITHUB_TOKEN" in said
