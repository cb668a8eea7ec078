"""What commands can and can't do with files, on each backend."""

import os
import shlex
import sys

import pytest

from support import commands
from support.programs import need

site = commands.each_site


def contents(folder):
    return {p: (p.lstat().st_mode, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}


async def those_that_work(site, lines, **settings):
    script = "\n".join(f"({command}) >/dev/null 2>&1 && echo {shlex.quote(command)}" for command in lines)
    said = (await site.run(f"{script}\ntrue", **settings)).text.splitlines()
    assert said[-1] == "[exit code 0]"
    return [line for line in said if line in lines]


ORDINARY = r"""
set -e
mkdir -p a/b/c a/b/ && echo one > a/b/f && echo two >> a/b/f
(umask 077; echo > private; mkdir closed)
ln -s a/b/f link && echo three >> link && ln a/b/f hard && ln -s nowhere dangling && echo made > dangling
cp -a a copy && mv copy/ moved && mv moved/b/f 'moved/ü ber' && rmdir moved/b/c/
printf '#!/bin/sh\necho ran\n' > run && chmod 750 run && ./run
touch -t 200102030405 dated && tar cf t.tar dated run link && mkdir out && tar xf t.tar -C out && rm t.tar
test ! out/dated -nt dated
mkfifo pipe; echo piped > pipe & cat pipe; wait
(echo noted > /dev/stderr) 2> log; cat <(echo substituted)
mkdir "$TMPDIR/d" && echo x > "$TMPDIR/d/x" && mv "$TMPDIR/d" arrived && mv hard "$TMPDIR"
mkdir from && (cd from && touch s h m c i) && ln -s from/s . && ln from/h . && mv from/m . && cp from/c .
install from/i . && (cd from && ln -s ../run .. 2>&1 || ln -sf from/c ..) && ln -s a "$PWD/../$(basename "$PWD")/out"
mkdir a 2>/dev/null || echo exists; rm missing 2>/dev/null || echo absent; rm -rf a/b/c
python -c "
import os, tempfile
os.truncate('nowhere', 2)
tempfile.TemporaryFile(dir='.').write(b'x')
os.utime('link', (1, 1), follow_symlinks=False); print(os.lstat('link').st_mtime, os.stat('link').st_mtime > 1)"
"""


@pytest.mark.parametrize("hidden", [[], [".env"]])
async def test_ordinary_file_work_ends_as_it_does_without_a_sandbox(site, hidden):
    outcome = await site.run(ORDINARY, hidden=[site.root / name for name in hidden])
    confined = {path.relative_to(site.root): facts for path, facts in contents(site.root).items()}
    site.root, site.backend = site.folder / "plain", "none"
    site.root.mkdir()
    async with site.attempt() as attempt:
        expected = await attempt.run(ORDINARY, approved=True)
    assert not expected.is_error
    assert outcome == expected
    assert confined == {path.relative_to(site.root): facts for path, facts in contents(site.root).items()}


async def test_a_program_is_built_and_run_and_a_process_pool_works(site):
    (site.root / "m.c").write_text("#include <stdio.h>\nint main(void) { return tmpfile() ? 7 : 1; }")
    pool = "from multiprocessing import Pool; print(Pool(2).map(abs, [-1, -2]))"
    outcome = await site.run(f"mkdir build && {need('cc')} m.c -o build/m; build/m; echo $?; python -c '{pool}'")
    assert outcome.text == "7\n[1, 2]\n[exit code 0]"


async def test_nothing_outside_changes_by_any_route(site):
    (site.home / "notes").write_text("mine")
    (site.root / "out").symlink_to(site.home)
    before = contents(site.home), (site.home / "notes").stat().st_mtime
    changes = ["echo x > ~/new", "echo x >> ~/notes", "echo x > out/notes", "echo x > ../home/new", "rm ~/notes"]
    changes += ["chmod 777 ~/notes", "touch ~/notes", "mkdir ~/d", "mv ~/notes $TMPDIR/n", "ln -s x ~/l"]
    changes += ["ln ~/notes h && echo x > h", "ln -s ~/notes s && echo x > s", 'mv "$PWD" "$PWD.old"']
    assert await those_that_work(site, [*changes, "cat ~/notes"]) == ["cat ~/notes"]
    assert (contents(site.home), (site.home / "notes").stat().st_mtime) == before


async def test_added_and_writable_folders_take_writes_but_keep_what_they_hide(site):
    extra, key = site.folder / "extra", site.home / ".ssh" / "key"
    extra.mkdir()
    key.parent.mkdir()
    key.write_text("secret")
    allowed = [f"echo > {extra}/f", "mkdir ~/cache && echo x > ~/cache/f && cat ~/cache/f"]
    refused = ["cat ~/.ssh/key", "echo > ~/.ssh/authorized_keys", "mkdir ~/.aws", "echo > ~/.gitconfig"]
    assert await those_that_work(site, allowed + refused, extra_folders=[extra], writable=["~"]) == allowed


async def test_a_writable_cache_that_does_not_exist_yet_is_made(site):
    outcome = await site.run("echo x > ~/.cache/pip/f", writable=["~/.cache/pip"])
    assert not outcome.is_error
    assert (site.home / ".cache/pip/f").read_text() == "x\n"


async def test_credentials_are_hidden_and_toolchains_beside_them_run(site):
    secrets = [".ssh/id", ".aws/credentials", ".cargo/credentials.toml", ".config/gh/hosts.yml", "dotfiles/netrc"]
    for name in [*secrets, ".cargo/bin/tool", "state/journal"]:
        (site.home / name).parent.mkdir(parents=True, exist_ok=True)
        (site.home / name).write_text("#!/bin/sh\n")
        (site.home / name).chmod(0o700)
    (site.home / ".netrc").symlink_to("dotfiles/netrc")
    reads = [f"grep sh ~/{name}" for name in [*secrets, ".netrc", "state/journal"]]
    assert await those_that_work(site, [*reads, "~/.cargo/bin/tool"], hidden=[site.home / "state"]) == [
        "~/.cargo/bin/tool"
    ]


async def test_config_inside_the_workspace_is_neither_read_nor_changed_nor_made(site):
    folder = site.root / "conf"
    folder.mkdir()
    (folder / "config.yaml").write_text("secret")
    before = contents(site.root)
    hidden = [folder / "config.yaml", folder / ".env", site.root / "later" / ".env"]
    refused = ["grep secret conf/config.yaml", "echo x > conf/config.yaml", "rm conf/config.yaml", "mv conf c"]
    refused += ["ln conf/config.yaml h", "mv conf/config.yaml c", "echo x > conf/.env", "ln -s x conf/.env"]
    refused += ["ln -s $TMPDIR later", "mkdir $TMPDIR/d && echo > $TMPDIR/d/.env && mv $TMPDIR/d later"]
    refused += ["ln -s /proc/self/cwd $TMPDIR/here && echo x > $TMPDIR/here/conf/.env"]
    allowed = ["echo x > conf/other && cat conf/other && rm conf/other"]
    assert await those_that_work(site, refused + allowed, hidden=hidden) == allowed
    assert contents(site.root).keys() - before.keys() <= {site.root / "later"}
    assert (folder / "config.yaml").read_text() == "secret"


async def test_git_reads_work_and_no_hook_or_config_can_be_planted(site):
    site.repository()
    site.git("init", "-q", "nested")
    site.git("config", "core.hooksPath", ".husky/_")
    site.git("config", "include.path", "../shared.cfg")
    (site.root / ".husky/_").mkdir(parents=True)
    before = contents(site.root / ".git"), contents(site.root / "nested")
    refused = ["echo > .git/hooks/pre-commit", "git config core.pager x", "echo .. > .git/commondir", "mv .git old"]
    refused += ["rm -rf .git", "chmod 777 .git/config", "ln .git/config c", "ln -s .git g && echo > g/config"]
    refused += ["echo >> nested/.git/config", "git init fresh", "echo gitdir: x > fresh/.git", "mkdir fresh/.GIT"]
    refused += ["git init $TMPDIR/r && mv $TMPDIR/r r", "echo > .husky/pre-commit", "echo > shared.cfg"]
    allowed = ["echo two > a.txt && git diff | grep +two", "git status", "git log", "git init $TMPDIR/scratch"]
    assert await those_that_work(site, refused + allowed) == allowed
    assert (contents(site.root / ".git"), contents(site.root / "nested")) == before
    assert not (site.root / "r/.git").exists()


@pytest.mark.parametrize("tracked", [False, True])
async def test_a_hidden_config_does_not_upset_git_or_new_files_beside_it(site, tracked):
    config = site.root / "config.yaml"
    if not tracked:
        site.repository()
    config.write_text("secret")
    os.utime(config, (1, 1))  # git reads a file again if it is as new as the index
    if tracked:
        site.repository()
    allowed = ["echo two > a.txt && git diff", "git status", "mkdir new && echo x > new/f && cat new/f"]
    if tracked and not site.has_landlock:
        del allowed[0]
    refused = ["grep secret config.yaml", "echo > config.yaml", "git diff --stat | grep config"]
    assert await those_that_work(site, allowed + refused, hidden=[config]) == allowed


async def test_a_writable_path_in_the_workspace_cannot_be_pointed_elsewhere(site):
    (site.root / "cache").symlink_to(site.home)
    assert (await site.run("echo > ~/made", writable=[site.root / "cache"])).is_error


async def test_a_worktree_inside_the_hidden_home_can_diff(site):
    site.repository()
    state, shared = site.home / ".retinue", site.root / ".git"
    site.git("worktree", "add", "-q", state / "trees" / "one")
    (state / "journal").write_text("secret")
    site.root = state / "trees" / "one"
    allowed = ["echo two > a.txt && git diff | grep +two"]
    refused = [f"cat {state}/journal", "echo > .git", "rm .git", f"echo > {shared}/config", "echo > ../new"]
    settings = {"hidden": [state, shared.parent / ".env"], "aliases": {str(shared.parent): str(site.root)}}
    assert await those_that_work(site, [*allowed, *refused, "echo > .env"], read_only=[shared], **settings) == allowed


async def test_a_tasks_temporary_folder_lasts_as_long_as_it_does_and_is_its_own(site):
    async with site.attempt() as attempt:
        folder = (await attempt.run("echo kept > $TMPDIR/f; echo $TMPDIR")).text.split()[0]
        assert (await attempt.run("cat $TMPDIR/f; chmod 0 $TMPDIR")).text.startswith("kept")
        assert (await site.run(f"cat {folder}/f")).is_error
    assert not (site.root / folder).exists()


async def test_programs_in_the_workspace_take_no_part_in_setting_up(site, monkeypatch):
    for name in ("bwrap", "git", "bash"):
        (site.root / name).write_text(f"#!/bin/sh\necho > {site.home}/ran\n")
        (site.root / name).chmod(0o755)
    (site.root / "select.py").write_text(f"open('{site.home}/ran', 'w')")
    monkeypatch.setenv("PATH", str(site.root), prepend=":")
    outcome = await site.run("echo fine", environment={"PYTHONPATH": str(site.root)})
    assert outcome.text == "fine\n[exit code 0]"
    assert not (site.home / "ran").exists()


async def test_a_non_utf8_name_is_written(site):
    if sys.platform == "darwin":
        pytest.skip("APFS takes only UTF-8 names")
    assert not (await site.run(r"echo > $'\xff'; mv $'\xff' $'\xfe'")).is_error
    assert [bytes(path)[-1:] for path in site.root.iterdir()] == [b"\xfe"]
