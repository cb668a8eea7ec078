import shutil
import subprocess
from pathlib import Path

import anyio
import pytest

from retinue.worktrees import Changes, create, finish, merge
from retinue_protocol.arguments import ToolError
from support.bench import lay
from support.programs import need

LINES = "".join(f"line {n}\n" for n in range(40))


def git(folder, *arguments):
    command = [need("git"), "-c", "user.name=t", "-c", "user.email=t@localhost", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def files(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in found if ".git" not in path.parts}


def commit(repo, content):
    git(lay(repo, content), "add", "-A")
    git(repo, "commit", "-m", "more")


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    git(tmp_path, "init", "-b", "main", "repo")
    commit(tmp_path / "repo", {"a": LINES, "sub/b": "b\n", "gone": "x\n", ".gitignore": "*.log\nout/\n"})
    return tmp_path / "repo"


@pytest.fixture
def start(tmp_path, repo):
    async def start(name="task", parent=repo, **options):
        worktree = await create(parent, tmp_path / "trees", name, **options)
        return worktree, Path(worktree.path)

    return start


@pytest.fixture
def work(start):
    async def work(content, name="task"):
        worktree, path = await start(name)
        lay(path, content)
        await finish(worktree, written=[path / name for name in content])
        return worktree

    return work


async def test_it_starts_from_what_the_parent_sees_and_leaves_the_parent_alone(repo, start):
    git(lay(repo, {"a": "staged"}), "add", "a")
    lay(repo, {"a": "edited", "new/-c d\né": "untracked"})
    (repo / "gone").unlink()
    before = files(repo), (repo / ".git/index").read_bytes(), git(repo, "rev-parse", "HEAD")
    _, path = await start()
    assert (files(repo), (repo / ".git/index").read_bytes(), git(repo, "rev-parse", "HEAD")) == before
    assert files(path) == files(repo)
    assert git(path, "status", "--porcelain") == ""


async def test_ignored_and_hidden_files_reach_neither_the_worktree_nor_git(repo, start):
    lay(repo, {".env": "KEY=1", "x.log": ""})
    worktree, path = await start(hidden=[repo / ".env"])
    assert set(files(repo)) - set(files(path)) == {".env", "x.log"}
    assert worktree.base == git(repo, "rev-parse", "HEAD")


async def test_an_unchanged_worktree_leaves_nothing(tmp_path, repo, start):
    lay(repo, {"a": "dirty"})
    worktree, path = await start()
    lay(path, {"out/cache": ""})
    assert await finish(worktree) == Changes(discarded=["out/"])
    assert await finish(worktree) == Changes()
    assert git(repo, "branch") == "* main"
    assert not [*(tmp_path / "trees").iterdir(), *(repo / ".git/worktrees").iterdir()]


async def test_every_kind_of_change_comes_back_uncommitted(repo, start):
    commit(repo, {"folder/f": "f"})
    worktree, path = await start()
    (path / "gone").unlink()
    shutil.rmtree(path / "folder")
    (path / "folder").symlink_to("sub")
    lay(path, {"gone/now": "a folder", "sub/b": "B\0", "out/report": "wanted", "out/cache": "not"})
    (path / "a").chmod(0o755)
    changes = await finish(worktree, written=[path / "out/report"])
    assert changes.files == ("a", "folder", "folder/f", "gone", "gone/now", "out/report", "sub/b")
    assert (changes.branch, changes.stat[:15], path.exists()) == ("retinue/task", "7 files changed", False)
    assert "7 files changed" in await merge(repo, worktree)
    assert files(repo).items() >= {"gone/now": "a folder", "sub/b": "B\0", "out/report": "wanted"}.items()
    assert (repo / "folder").is_symlink() and (repo / "a").stat().st_mode & 0o100
    assert git(repo, "diff", "--cached") == ""
    assert "already" in await merge(repo, worktree)


async def test_many_siblings_of_one_name_edit_one_file_of_a_dirty_parent_at_once(repo):
    lay(repo, {"a": LINES + "mine\n"})

    async def sibling(n):
        worktree = await create(repo, repo / "trees", "same name")
        path = Path(worktree.path, "a")
        path.write_text(path.read_text().replace(f"line {n}\n", f"LINE {n}\n"))
        await finish(worktree)
        await merge(repo, worktree)

    async with anyio.create_task_group() as group:
        for n in range(0, 40, 5):
            group.start_soon(sibling, n)
    assert (repo / "a").read_text() == "".join(f"{'line' if n % 5 else 'LINE'} {n}\n" for n in range(40)) + "mine\n"


async def test_a_merge_follows_what_the_parent_renamed_and_committed_meanwhile(repo, work):
    lay(repo, {"a": LINES + "mine\n"})
    worktree = await work({"a": "top\n" + LINES + "mine\n"})
    (repo / "a").unlink()
    commit(repo, {"moved": LINES + "mine, revised\n"})
    await merge(repo, worktree)
    assert (repo / "moved").read_text() == "top\n" + LINES + "mine, revised\n"


@pytest.mark.parametrize(
    ("theirs", "ours"), [("sub/b", "sub/b"), ("new", "new"), ("x.log", "x.log"), ("x.log/y", "x.log"), ("d", "d/x.log")]
)
async def test_a_conflict_even_with_an_ignored_file_changes_nothing(repo, work, theirs, ours):
    worktree = await work({theirs: "theirs\n", "a": "no conflict here"})
    before = files(lay(repo, {ours: "ours\n"}))
    with pytest.raises(ToolError, match=f"conflicts with your files in {ours.split('/')[0]}"):
        await merge(repo, worktree)
    assert files(repo) == before
    assert git(repo, "show", f"{worktree.branch}:{theirs}") == "theirs"


async def test_a_merge_can_not_plant_a_protected_file(repo, work):
    worktree = await work({"conf/config.yaml": "planted"})
    with pytest.raises(ToolError, match="agents may not"):
        await merge(repo, worktree, protected=[repo / "conf/config.yaml"])
    assert not (repo / "conf").exists()


async def test_finish_after_a_crash_while_deleting_commits_no_deletions(repo, start, monkeypatch):
    worktree, path = await start()
    lay(path, {"new": "work"})

    def crash(folder, rmtree=shutil.rmtree, **options):
        if Path(folder).parent != path.parent:
            return rmtree(folder, **options)
        (folder / "a").unlink()
        raise OSError("power cut")

    with monkeypatch.context() as patching, pytest.raises(ToolError, match="power cut"):
        patching.setattr(shutil, "rmtree", crash)
        await finish(worktree)
    assert (await finish(worktree)).files == (await finish(worktree)).files == ("new",)
    assert not list(path.parent.iterdir())


async def test_a_repository_made_by_the_task_is_not_deleted(start):
    worktree, path = await start()
    git(path, "init", "inner")
    lay(path, {"inner/work": "precious", "new": "x"})
    changes = await finish(worktree)
    assert (changes.kept_folder, changes.files) == (str(path), ("new",))
    assert (path / "inner/work").read_text() == "precious"
    assert await finish(worktree) == changes


async def test_a_grandchild_in_a_subfolder_merges_into_its_parent_whose_git_file_is_forged(tmp_path, repo, start):
    child, path = await start("child", repo / "sub")
    assert child.workspace == str(path / "sub")
    git(tmp_path, "init", "other")
    lay(path, {".git": f"gitdir: {tmp_path}/other/.git", "sub/c": "child"})
    grandchild, inner = await start("grandchild", path / "sub")
    assert grandchild.shared_git_dir == str(repo / ".git")
    lay(inner, {"sub/c": "grandchild"})
    await finish(grandchild)
    await merge(path / "sub", grandchild)
    assert not (repo / "sub/c").exists()
    await finish(child)
    await merge(repo / "sub", child)
    assert (repo / "sub/c").read_text() == "grandchild"


async def test_no_hook_filter_driver_monitor_or_planted_git_runs(tmp_path, repo, start, monkeypatch):
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{git(repo, 'rev-parse', 'HEAD')},module")
    (repo / "module").mkdir()
    trap = tmp_path / "trap"
    hooks = [f"repo/.git/hooks/{name}" for name in ("post-checkout", "reference-transaction", "post-index-change")]
    for name in ("trap", "repo/out/git", *hooks):
        lay(tmp_path, {name: f"#!/bin/sh\necho $0 >> {tmp_path}/ran\n"})
        (tmp_path / name).chmod(0o755)
    settings = f"[core]\nfsmonitor={trap}\n[commit]\ngpgsign=true\n[gpg]\nprogram={trap}\n"
    settings += f'[hook "named"]\ncommand={trap}\nevent=reference-transaction\nevent=post-index-change\n'
    drivers = f'[filter "x.y"]\nclean={trap}\nsmudge={trap}\nrequired=true\n[merge "x"]\ndriver={trap}\n'
    attributes = {".gitattributes": "* filter=x.y merge=x\n"}
    git(tmp_path, "clone", repo, "module")
    lay(tmp_path / "module", attributes | {".git/config": settings + drivers.replace("x.y", "own")})
    lay(tmp_path / "module", {".gitattributes": "* filter=own\n", "a": LINES.upper()})
    lay(repo, attributes | {".git/config": (repo / ".git/config").read_text() + settings + drivers})
    monkeypatch.setenv("PATH", str(repo / "out"), prepend=":")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "module/.git"))

    worktree, path = await start()
    (tmp_path / "module").rename(path / "module")
    lay(path, {"a": "top\n" + LINES, ".git": "gitdir: module/.git"})
    assert (await finish(worktree)).kept_folder
    await merge(lay(repo, {"a": LINES + "end\n"}), worktree)
    assert (repo / "a").read_text() == "top\n" + LINES + "end\n"
    assert not (tmp_path / "ran").exists()


async def test_a_repository_with_no_commit_yet(tmp_path, start):
    git(tmp_path, "init", "fresh")
    worktree, path = await start(parent=lay(tmp_path / "fresh", {"a": "1"}))
    (path / "a").write_text((path / "a").read_text() + "2")
    await finish(worktree)
    await merge(tmp_path / "fresh", worktree)
    assert files(tmp_path / "fresh") == {"a": "12"}


async def test_a_sparse_checkout_loses_none_of_the_files_outside_it(repo, work):
    git(repo, "sparse-checkout", "set", "other")
    worktree = await work({"a": "new", "far/c": "c"})
    assert (await finish(worktree)).files == ("a", "far/c")
    await merge(repo, worktree)
    assert files(repo).items() >= {"a": "new", "far/c": "c"}.items()


@pytest.mark.parametrize(("folder", "cause"), [("plain", "not in a git repository"), ("repo/out/x", "ignores out/x")])
async def test_a_folder_that_git_does_not_track_is_refused(tmp_path, start, folder, cause):
    with pytest.raises(ToolError, match=cause):
        await start(parent=lay(tmp_path / folder, {"a": ""}))


async def test_a_merge_keeps_a_file_private_and_keeps_line_endings_that_git_normalises(repo, start):
    commit(repo, {".gitattributes": "* text=auto\n", "dos*": "a\r\nb\r\n", "unix": "a\n", "key": "a\n", "run": "a\n"})
    (repo / "key").chmod(0o600)
    (repo / "run").chmod(0o640)
    worktree, path = await start()
    lay(path, dict.fromkeys(["dos*", "unix", "key"], "a\nc\n"))
    (path / "run").chmod(0o755)
    await finish(worktree)
    await merge(repo, worktree)
    assert [(repo / name).read_bytes() for name in ("dos*", "unix")] == [b"a\r\nc\r\n", b"a\nc\n"]
    assert [(repo / name).stat().st_mode & 0o777 for name in ("key", "run")] == [0o600, 0o750]


async def test_a_task_can_change_line_endings_that_git_records(repo, work):
    commit(repo, {"dos": "a\r\n"})
    await merge(repo, await work({"dos": "a\n"}))
    assert (repo / "dos").read_bytes() == b"a\n"


async def test_the_user_may_have_a_branch_named_retinue(repo, work):
    git(repo, "branch", "retinue")
    assert "Merged retinue-task " in await merge(repo, await work({"a": "new"}))


async def test_a_discarded_folder_is_named_once(start):
    worktree, path = await start()
    lay(path, {".cache/.gitignore": "*\n", ".cache/v/x": "", "z.log": ""})
    assert (await finish(worktree)).discarded == (".cache/", "z.log")


async def test_a_file_written_into_a_submodule_does_not_replace_it(repo, start):
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{git(repo, 'rev-parse', 'HEAD')},lib")
    git(repo, "commit", "-m", "a submodule")
    worktree, path = await start()
    lay(path, {"lib/new": "work", "a": "edited"})
    changes = await finish(worktree, written=[path / "lib/new"])
    assert (changes.files, changes.kept_folder) == (("a",), str(path))
    assert (path / "lib/new").read_text() == "work"


async def test_a_merge_stays_in_the_parents_workspace(repo, start):
    worktree, path = await start(parent=repo / "sub")
    lay(path, {"sub/b": "inside", "other/c": "outside"})
    await finish(worktree)
    with pytest.raises(ToolError, match=r"other/c, outside the workspace.*Nothing was changed"):
        await merge(repo / "sub", worktree)
    assert git(repo, "status", "--porcelain") == ""
    assert "other/c, sub/b" in await merge(repo / "sub", worktree, extra_folders=[repo / "other"])


async def test_a_file_in_a_folders_place_conflicts_under_its_own_name(repo, work):
    worktree = await work({"new/x": "x"})
    lay(repo, {"new": "a file"})
    with pytest.raises(ToolError, match=r"your files in new\. "):
        await merge(repo, worktree)
