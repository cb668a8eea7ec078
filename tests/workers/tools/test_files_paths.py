import pytest

from retinue_protocol.arguments import ToolError
from retinue_workers.tools.bench import NeedsApprovalError
from retinue_workers.tools.disk import reach
from retinue_workers.tools.files import patch, read_file, write_file
from retinue_workers.tools.paths import to_read
from support.bench import Hand, lay


@pytest.fixture
def root(tmp_path):
    lay(tmp_path, {"root/.env": "KEY=1", "root/.git/config": "", "root/sub/a": "in", "root-2/a": "out"})
    return tmp_path / "root"


@pytest.mark.parametrize(
    "path", ["../root-2/a", "{}/root-2/a", "folder/a", "file", "dangling", "no/../folder/n", "~/a"]
)
async def test_no_path_leads_out_even_with_approval(tmp_path, root, path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "root-2"))
    for name, target in {"folder": "../root-2", "file": "../root-2/a", "dangling": "../root-2/new"}.items():
        (root / name).symlink_to(target)
    for tool in (read_file, write_file, patch):
        with pytest.raises(ToolError, match="outside the workspace"):
            await Hand(root).use(tool, True, path=path.format(tmp_path), content="", old_string="o", new_string="")


async def test_an_added_folder_is_inside(tmp_path, root):
    assert await Hand(root, extra_folders=[str(tmp_path / "root-2")]).text(read_file, path="../root-2/a") == "1|out"


def test_a_folder_swapped_for_a_symlink_after_the_check_is_not_followed(root):
    workspace = Hand(root).bench.workspace
    path = to_read(workspace, "sub/a", False)
    (root / "sub").rename(root / "was")
    (root / "sub").symlink_to("../root-2")
    with pytest.raises(ToolError), reach(workspace, path) as entry:
        entry.read()


@pytest.mark.parametrize("path", [".env", "sub/../.env", "link", ".ENV"])
async def test_a_hidden_file_needs_approval_by_any_name(root, path):
    (root / "link").symlink_to(".env")
    hand = Hand(root, hidden=[str(root / ".env")])
    for tool in (read_file, write_file, patch):
        with pytest.raises(NeedsApprovalError):
            await hand.use(tool, path=path, content="", old_string="1", new_string="2")
    assert await hand.text(read_file, approved=True, path="link") == "1|KEY=1"


@pytest.mark.parametrize("path", [".git/hooks/pre-commit", ".git/config", "locked/new"])
async def test_git_control_and_read_only_paths_are_written_only_with_approval(root, path):
    hand = Hand(root, read_only=[str(root / "locked")])
    before = sorted(root.rglob("*"))
    with pytest.raises(NeedsApprovalError):
        await hand.use(write_file, path=path, content="x")
    assert sorted(root.rglob("*")) == before
    await hand.use(write_file, approved=True, path=path, content="x")
    assert await hand.text(read_file, path=path) == "1|x"


async def test_a_worktree_in_a_hidden_folder_stands_for_its_parent(root):
    tree = lay(root / "home/tree", {"sub/a": "own", ".env": "KEY=1"})
    hand = Hand(tree, hidden=[str(root / "home"), str(root / ".env")], aliases={str(root): str(tree)})
    await hand.use(patch, path=str(root / "sub/a"), old_string="own", new_string="changed")
    assert await hand.text(read_file, path=str(tree / "sub/a")) == "1|changed"
    assert (root / "sub/a").read_text() == "in"
    with pytest.raises(NeedsApprovalError):
        await hand.use(read_file, path=".env")
