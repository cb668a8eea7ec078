import os
import random
import resource
import subprocess
import sys
from contextlib import ExitStack

import anyio
import pytest

from retinue_protocol.arguments import ToolError
from retinue_workers.tools.bench import NeedsApprovalError
from support import commands
from support.commands import sleepers, until

site, each_site = commands.site, commands.each_site


@pytest.fixture
def mark():
    """A number of seconds by which to know this test's sleeping processes."""
    return f"100.{os.getpid()}{random.SystemRandom().randrange(10**6)}"


def stubborn(mark):
    """Three processes: one that left its group and its environment, one in the background, and one in front."""
    detach = f"import os; os.setsid(); os.execve('/bin/sleep', ['sleep', '{mark}'], {{}})"
    return f"trap '' TERM HUP; (python -c \"{detach}\" &); sleep {mark} & sleep {mark}"


async def test_both_streams_and_the_exit_code_come_back_and_there_is_no_input(site):
    outcome = await site.run(r"cat; echo out; printf '\033[31mred\033[0m \xff\r\n' >&2; yes | head -1; exit 3")
    assert (outcome.text, outcome.is_error) == ("out\nred \ufffd\ny\n[exit code 3]", True)


async def test_a_flood_keeps_its_head_and_tail(site):
    outcome = await site.run("seq 1000000", output_chars=1000)
    assert outcome.text.startswith("1\n2\n")
    assert outcome.text.endswith("999999\n1000000\n[exit code 0]")
    assert "6,887,896 characters left out" in outcome.text
    assert len(outcome.text) < 1100


async def test_a_time_out_keeps_the_output(site):
    async with site.attempt() as attempt:
        outcome = await attempt.run("echo begun; sleep 100", timeout=2)
    assert (outcome.text, outcome.is_error) == ("begun\n[timed out after 2 s, and was killed]", True)


async def test_a_process_left_on_the_output_neither_holds_the_call_nor_survives(each_site, mark):
    assert (await each_site.run(f"sleep {mark} & echo done")).text == "done\n[exit code 0]"
    assert not sleepers(mark)


@pytest.mark.skipif(sys.platform != "linux", reason="macOS can't follow a process out of its group")
class TestNothingSurvives:
    async def test_a_cancelled_call(self, each_site, mark):
        async with each_site.attempt() as attempt:
            async with anyio.create_task_group() as group:
                group.start_soon(attempt.run, stubborn(mark))
                await until(lambda: len(sleepers(mark)) == 3)
                group.cancel_scope.cancel()
            assert not sleepers(mark)

    async def test_the_end_of_the_attempt_even_outside_the_sandbox(self, site, mark):
        async with site.attempt() as attempt:
            await attempt.run(stubborn(mark), background=True, outside_sandbox=True, approved=True)
            await until(lambda: len(sleepers(mark)) == 3)
        assert not sleepers(mark)

    async def test_a_worker_killed_outright(self, each_site, mark):
        code = """
import anyio, contextlib, sys
from retinue_protocol.workspace import Workspace
from retinue_protocol.workspace_tools import Terminal
from retinue_workers.tools.bench import Bench
from retinue_workers.tools.terminal import terminal
bench = Bench(Workspace.model_validate_json(sys.argv[1]), None, contextlib.AsyncExitStack(), None)
anyio.run(terminal, Terminal(command=sys.argv[2]), bench, False, backend_options={"use_uvloop": True})"""
        argv = [sys.executable, "-c", code, each_site.workspace().model_dump_json(), stubborn(mark)]
        with subprocess.Popen(argv, env=os.environ | {"TMPDIR": str(each_site.folder)}) as worker:
            try:
                await until(lambda: len(sleepers(mark)) == 3)
            finally:
                worker.kill()
        await until(lambda: not sleepers(mark))


async def test_a_call_cancelled_at_any_moment_leaves_no_process_or_descriptor(site, mark):
    await site.run("true")
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    for step in range(12):
        with anyio.move_on_after(step * 0.006):
            await site.run(f"sleep {mark}")
    assert not sleepers(mark)
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208


async def test_a_worker_with_over_a_thousand_descriptors_still_runs_commands(site):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as held:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
        held.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        for _ in range(1030):
            held.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        assert (await site.run("echo fine")).text == "fine\n[exit code 0]"


async def test_a_background_command_takes_input_and_reports_only_what_is_new(site):
    async with site.attempt() as attempt:
        assert "p1" in (await attempt.run("cat; seq 5; exit 4", background=True)).text
        assert await attempt.manage("wait", timeout=0.01) == "[running]"
        assert "p1 (running): cat" in await attempt.manage("list")
        said = [await attempt.manage(action, data=data) for action, data in [("write", "a"), ("submit", "b")]]
        said += [await attempt.manage(action) for action in ("close", "wait")]
        assert "".join(said).replace("[running]", "").replace("\n", "") == "ab12345[exit code 4]"
        assert await attempt.manage("poll") == await attempt.manage("kill") == "[exit code 4]"
        assert await attempt.manage("log", offset=1, limit=2) == "1\n2\n[2 of 6 lines, from offset 1]\n[exit code 4]"
        assert (await attempt.manage("log", limit=1)).startswith("5\n")
        with pytest.raises(ToolError, match="input is closed"):
            await attempt.manage("write", data="late")
        with pytest.raises(ToolError, match=r"p1 \(exit code 4\)"):
            await attempt.manage("poll", session_id="p9")


async def test_killing_a_command_frees_a_write_that_it_never_read(site, mark):
    async def write():
        with pytest.raises(ToolError, match="closed"):
            await attempt.manage("write", data="x" * 2_000_000)

    async with site.attempt() as attempt, anyio.create_task_group() as group:
        await attempt.run(f"sleep {mark}", background=True)
        group.start_soon(write)
        await until(lambda: sleepers(mark))
        assert await attempt.manage("kill") == "[killed]"
        assert not sleepers(mark)


async def test_a_long_log_says_which_lines_are_gone(site):
    async with site.attempt() as attempt:
        await attempt.run("seq 0 999999", background=True)
        await attempt.manage("wait")
        assert (await attempt.manage("log", offset=999_000, limit=1)).startswith("999000\n")
        assert "are no longer kept" in await attempt.manage("log", offset=0)


@pytest.mark.parametrize(
    ("backend", "outside", "reason"),
    [
        ("auto", True, "outside the sandbox"),
        ("none", False, "turned off"),
        ("seatbelt" if sys.platform == "linux" else "landlock", False, "no sandbox works here .*another operating"),
    ],
)
async def test_running_unconfined_waits_for_approval(site, backend, outside, reason):
    site.backend = backend
    async with site.attempt() as attempt:
        with pytest.raises(NeedsApprovalError, match=reason):
            await attempt.run("echo > ~/made", outside_sandbox=outside)
        assert not (site.home / "made").exists()
        await attempt.run("echo > ~/made", outside_sandbox=outside, approved=True)
        assert (site.home / "made").exists()


async def test_approval_for_another_reason_leaves_the_sandbox_on(site):
    async with site.attempt() as attempt:
        assert (await attempt.run("echo > ~/made", approved=True)).is_error


@pytest.mark.skipif(sys.platform != "linux", reason="the backends of Linux")
async def test_landlock_serves_where_bubblewrap_cannot_start(site, monkeypatch):
    (site.home / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no permission to make a namespace'; exit 1\n")
    (site.home / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(site.home), prepend=":")
    assert (await site.run("echo > ~/made || echo > made")).is_error is False
    assert (site.root / "made").exists()
    site.backend = "bubblewrap"
    async with site.attempt() as attempt:
        with pytest.raises(NeedsApprovalError, match="no permission to make a namespace"):
            await attempt.run("true")


async def test_workdir_is_relative_to_the_root_and_follows_a_worktrees_alias(site):
    (site.root / "sub").mkdir()
    async with site.attempt(aliases={"/parent": str(site.root)}) as attempt:
        for workdir in ("sub", "/parent/sub"):
            assert (await attempt.run("pwd", workdir=workdir)).text.startswith(f"{site.root}/sub\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"command": " "}, "empty"),
        ({"command": "a\0"}, "NUL"),
        ({"command": "x" * 200_000}, "Write it to a file"),
        ({"command": "true", "timeout": 601}, "set background"),
        ({"command": "true", "workdir": "missing"}, "no folder"),
        ({"command": "true", "workdir": "a\0"}, "no folder"),
        ({"command": "true", "workdir": "x" * 5000}, "workdir|no folder"),
    ],
)
async def test_bad_arguments_are_explained(site, arguments, message):
    async with site.attempt() as attempt:
        with pytest.raises(ToolError, match=message):
            await attempt.run(**arguments)
