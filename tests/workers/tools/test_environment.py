import os
import shutil
import subprocess
import sys
import venv

import pytest

from support import commands
from support.bench import lay
from support.model import call, delegate, echo
from support.programs import need

site = commands.site
PACKAGES = f".venv/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"


@pytest.mark.parametrize("install", ["pth", "setuptools", "PYTHONPATH"])
def test_a_child_in_a_worktree_runs_its_own_code_with_the_parents_virtual_environment(world, model, install):
    root = lay(world.workspace, {"src/calc/__init__.py": "print('old code')\n", ".gitignore": ".venv\n"})
    venv.create(root / ".venv", symlinks=True)
    subprocess.run([need("git"), "init", "-q"], cwd=root, check=True)
    world.environment |= {"PATH": f"{root}/.venv/bin:{os.environ['PATH']}"}
    if install == "pth":
        lay(root / PACKAGES, {"_calc.pth": f"{root}/src\n"})
    elif install == "setuptools":
        mapping = f"MAPPING: dict[str, str] = {{'calc': '{root}/src/calc'}}\n"
        lay(root / PACKAGES, {"__editable___calc_0_1_finder.py": mapping})
    else:
        world.environment["PYTHONPATH"] = f"{root}/src"
    model.on("lead", delegate({"goal": "fix", "isolation": "worktree"}), echo)
    fix = call("patch", path="src/calc/__init__.py", old_string="old", new_string="new")
    model.on("fix", fix, call("terminal", command="python -c 'import calc'"), echo)
    assert '"summary":"new code' in world.cli("-z", "lead").stdout


async def test_a_variable_leads_to_the_tasks_copy_once_there_is_one(site, monkeypatch):
    parent = lay(site.folder / "parent", {".venv/bin/where": '#!/bin/sh\necho "$0 $VIRTUAL_ENV"'})
    (parent / ".venv/bin/where").chmod(0o755)
    (parent / PACKAGES).mkdir(parents=True)
    os.mkfifo(parent / PACKAGES / "stuck.pth")
    monkeypatch.setenv("PATH", str(parent / ".venv/bin"), prepend=":")
    settings = {"aliases": {str(parent): str(site.root)}, "environment": {"VIRTUAL_ENV": f"{parent}/.venv"}}
    async with site.attempt(**settings) as attempt:
        first = await attempt.run('where; cp -a "$RETINUE_RUN_DIR/.venv" .')
        second = await attempt.run("where")
    for outcome, folder in [(first, parent), (second, site.root)]:
        assert outcome.text == f"{folder}/.venv/bin/where {folder}/.venv\n[exit code 0]"


async def test_a_command_that_names_the_parents_folder_hears_that_its_changes_are_not_there(site):
    parent = site.folder / "parent"
    shutil.copytree(site.root, parent)
    async with site.attempt(aliases={str(parent): str(site.root)}) as attempt:
        assert f"{parent} lacks your changes" in (await attempt.run(f"cd {parent} && ls")).text
        assert "lacks" not in (await attempt.run(f"echo {parent}2 {site.root}")).text


@pytest.mark.parametrize(
    ("variables", "writable", "in_use"),
    [
        ({}, [], None),
        ({}, ["~/.cache/uv"], ".cache/uv"),
        ({"UV_CACHE_DIR": "mine"}, ["~/.cache/uv"], None),
        ({"UV_CACHE_DIR": "mine"}, ["~/mine"], "mine"),
        ({"UV_CACHE_DIR": "../project/cache"}, [], None),
        ({"XDG_CACHE_HOME": "all"}, ["~/.cache/uv"], None),
        ({"XDG_CACHE_HOME": "all"}, ["~/all"], "all/uv"),
    ],
)
async def test_uv_keeps_its_cache_if_it_can_write_there_and_otherwise_gets_a_spare(site, variables, writable, in_use):
    (site.folder / "big disk").mkdir()
    (site.home / ".cache").symlink_to(site.folder / "big disk")
    as_uv_does = 'c=${UV_CACHE_DIR:-${XDG_CACHE_HOME:-~/.cache}/uv}; mkdir -p "$c" && echo > "$c/.git"'
    environment = {name: str(site.home / folder) for name, folder in variables.items()}
    assert (await site.run(as_uv_does, environment=environment, writable=writable)).text == "[exit code 0]"
    assert not in_use or (site.home / in_use / ".git").exists()
