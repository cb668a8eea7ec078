import os

import pytest

from retinue_protocol.arguments import ToolError
from retinue_workers.tools.bench import NeedsApprovalError
from retinue_workers.tools.search import search_files
from support.bench import Hand, lay
from support.programs import need


@pytest.fixture
def search(tmp_path):
    need("rg")

    async def search(pattern, workspace=None, **arguments):
        hand = Hand(tmp_path, **workspace or {})
        return (await hand.text(search_files, pattern=pattern, **arguments)).split("\n")

    return search


@pytest.mark.parametrize("repository", [{}, {".git/config": "hit"}])
async def test_ignored_files_are_skipped_even_under_a_glob_and_dot_files_are_not(tmp_path, search, repository):
    lay(tmp_path, dict.fromkeys(["a.py", ".ci/b.py", "made.py", "build/c.py", "d.txt"], "hit") | repository)
    lay(tmp_path, {".gitignore": "made.py\nbuild/", "blob": b"hit\0", "env/.gitignore": "*\n", "env/e": "hit"})
    assert await search("hit", output_mode="files_only") == [".ci/b.py", "a.py", "d.txt"]
    assert await search("hit", file_glob="*.py") == [".ci/b.py:1:hit", "a.py:1:hit"]
    assert await search("**/*", target="files") == [".ci/b.py", ".gitignore", "a.py", "blob", "d.txt"]
    assert await search("hit", path="build") == ["build/c.py:1:hit"]
    assert await search("hit", path="env") == ["env/e:1:hit"]
    assert await search("hit", path="made.py") == ["made.py:1:hit"]


@pytest.mark.parametrize("arguments", [{}, {"output_mode": "count"}, {"file_glob": "*"}, {"target": "files"}])
async def test_hidden_files_leave_no_trace(tmp_path, search, arguments):
    lay(tmp_path, {"key.env": "key", "home/key": "key"})
    (tmp_path / "key-link").symlink_to("key.env")
    (tmp_path / "folder-link").symlink_to("home")
    workspace = {"hidden": [str(tmp_path / "key.env"), str(tmp_path / "home")]}
    assert await search("key", workspace, **arguments) == await search("absent", workspace, **arguments)
    with pytest.raises(NeedsApprovalError):
        await search("key", workspace, path="folder-link", **arguments)
    assert (await search("key", workspace, path="home", approved=True, **arguments))[0].startswith("home/key")


async def test_a_root_inside_a_hidden_folder_is_searched(tmp_path, search):
    lay(tmp_path, {"a": "hit"})
    assert await search("hit", {"hidden": [str(tmp_path.parent)]}) == ["a:1:hit"]


@pytest.mark.parametrize("page", [{"limit": 2}, {"workspace": {"output_chars": 20}}])
async def test_pages_join_up_across_files(tmp_path, search, page):
    lay(tmp_path, {"a": "hit\nhit\nhit", "b": "no\nhit\nhit"})
    assert await search("hit", **page) == ["a:1:hit", "a:2:hit", "[1-2 of 5 matching lines. Go on with offset=2.]"]
    assert (await search("hit", offset=2, **page))[:2] == ["a:3:hit", "b:2:hit"]
    assert await search("hit", offset=4, **page) == ["b:3:hit"]


async def test_context_is_shown_once(tmp_path, search):
    lay(tmp_path, {"a": "0\n1\nhit\n2\nhit\nhit\n3\n4"})
    assert await search("hit", context=1) == ["a-2-1", "a:3:hit", "a-4-2", "a:5:hit", "a:6:hit", "a-7-3"]
    assert await search("hit", output_mode="count") == ["a:3"]


async def test_odd_names_patterns_and_encodings(tmp_path, search):
    lay(tmp_path, {"-a b:c": "--hit\r\n", "latin": b"\xe9 --hit", "wide": "--hit".encode("utf-16")})
    assert await search("--hit$") == ["-a b:c:1:--hit", "latin:1:\ufffd --hit", "wide:1:--hit"]
    assert await search("hit", path="-a b:c") == ["-a b:c:1:--hit"]


async def test_a_very_long_line_is_cut(tmp_path, search):
    lay(tmp_path, {"a": "x" * 10**6})
    (line,) = await search("x")
    assert 500 < len(line) < 600


async def test_files_by_part_of_a_name_by_path_and_by_age(tmp_path, search):
    lay(tmp_path, {"src/config.py": "", "src/deep/config.md": "", "other.py": ""})
    os.utime(tmp_path / "src/config.py", (1, 1))
    assert await search("config", target="files", order="modified") == ["src/deep/config.md", "src/config.py"]
    assert await search("./src/*.{py,md}", target="files") == ["src/config.py"]
    assert await search("config", target="files", file_glob="*.md") == ["src/deep/config.md"]


async def test_globs_as_models_write_them(tmp_path, search):
    lay(tmp_path, dict.fromkeys(["app/[id]/page.tsx", "src/a.py", "src/b.ts", "src/src/c.md", "README.md"], "hit"))
    assert await search("app/[id]/page.tsx", target="files") == ["app/[id]/page.tsx"]
    assert await search("[ab].*", target="files") == ["src/a.py", "src/b.ts"]
    assert await search("readme", target="files") == ["README.md"]
    assert await search(f"{tmp_path}/*.md", target="files") == ["README.md"]
    assert await search("hit", file_glob="*.py, *.ts") == ["src/a.py:1:hit", "src/b.ts:1:hit"]
    assert await search("hit", path="src", file_glob="src/*.py") == ["src/a.py:1:hit"]
    assert await search("hit", path="src", file_glob="src/*.md") == ["src/src/c.md:1:hit"]
    assert await search("hit", path="src", file_glob="!*.{py,md}") == ["src/b.ts:1:hit"]
    assert "is a glob" in (await search(r".*\.py$", target="files"))[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pattern": "f("}, "unclosed group"),
        ({"pattern": r"a\nb"}, "not allowed in a regex$"),
        ({"file_glob": "[a"}, "glob"),
        ({"path": "gone"}, "No such file"),
        ({"path": ".."}, "outside the workspace"),
        ({"offset": 1}, "past the end"),
    ],
)
async def test_bad_input_names_the_cause(tmp_path, search, arguments, cause):
    lay(tmp_path, {"a": "hit"})
    with pytest.raises(ToolError, match=cause):
        await search(**{"pattern": "hit"} | arguments)


async def test_an_rg_planted_in_the_workspace_is_not_run(tmp_path, search, monkeypatch):
    lay(tmp_path, {"a": "hit", "bin/rg": "#!/bin/sh\nexit 1"})
    (tmp_path / "bin/rg").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    assert await search("hit") == ["a:1:hit"]
