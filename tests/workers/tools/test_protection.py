import sys
from pathlib import Path

import pytest

from retinue_protocol.workspace_tools import WriteFile
from retinue_workers.tools.bench import NeedsApprovalError
from retinue_workers.tools.files import write_file
from retinue_workers.tools.protection import hidden_paths, is_git_control, read_only_paths
from support import commands
from support.bench import Hand

site = commands.site


@pytest.mark.parametrize("path", ["/p/.git", "/p/.git/commondir", "/p/sub/.GIT/hooks/x", "/p/.gitconfig"])
def test_git_control_files_are_known_at_any_depth_and_in_any_case(path):
    assert is_git_control(Path(path))


@pytest.mark.parametrize("path", ["/p/.gitignore", "/p/.github/workflows/ci.yml", "/p/hooks/config"])
def test_their_lookalikes_are_ordinary(path):
    assert not is_git_control(Path(path))


def test_a_linked_credential_folder_is_hidden_under_both_names(site):
    (site.home / ".ssh").symlink_to(site.root / "keys")
    assert {site.home / ".ssh", site.root / "keys"} <= set(hidden_paths(site.workspace()))


def test_the_script_behind_a_linked_hook_is_read_only(site):
    site.repository()
    (site.root / ".git/hooks").mkdir(exist_ok=True)
    (site.root / ".git/hooks/pre-push").symlink_to("../../scripts/check")
    assert site.root / "scripts/check" in read_only_paths(site.workspace())


def test_hooks_kept_at_the_top_do_not_freeze_the_workspace(site):
    site.repository()
    site.git("config", "core.hooksPath", ".")
    assert site.root not in read_only_paths(site.workspace())


async def test_an_environment_made_at_the_top_of_the_parents_folder_does_not_freeze_a_worktree(site, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(site.folder / "parent"))
    await Hand(site.root, aliases={sys.prefix: str(site.root)}).use(write_file, path="a", content="fine")
    assert (site.root / "a").read_text() == "fine"


@pytest.mark.parametrize("path", [".husky/pre-commit", "shared.cfg"])
async def test_file_tools_plant_no_hook_or_config_outside_dot_git_either(site, path):
    site.repository()
    site.git("config", "core.hooksPath", ".husky/_")
    site.git("config", "include.path", "../shared.cfg")
    hand = Hand(site.root)
    with pytest.raises(NeedsApprovalError):
        await hand.use(write_file, path=path, content="planted")
    await hand.use(write_file, path="ordinary", content="fine")
    assert not (site.root / path).exists()


async def test_the_environment_that_retinue_runs_in_is_not_changed_unasked(site, monkeypatch):
    (site.root / ".venv").mkdir()
    monkeypatch.setattr(sys, "prefix", str(site.root / ".venv"))
    async with site.attempt() as attempt:
        assert "Retinue's own Python" in (await attempt.run("mkdir other && echo > .venv/a.pth")).text
        with pytest.raises(NeedsApprovalError, match="outside the sandbox"):
            await write_file(WriteFile(path=".venv/a.pth", content=""), attempt.bench, False)
    assert sorted(path.name for path in site.root.rglob("*")) == [".venv", "other"]
