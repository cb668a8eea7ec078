import anyio
import pytest

from retinue_protocol.conversation import ToolResult
from retinue_workers.tools.bench import NeedsApprovalError
from support import commands
from support.model import call, echo

site, each_site = commands.site, commands.each_site


class Tools:
    """Stands where the orchestrator would: `echo` is granted, and nothing else."""

    def __init__(self):
        self.calls = []

    async def __call__(self, name, arguments):
        self.calls.append((name, arguments))
        text = arguments["text"] if name == "echo" else f"{name} is not granted"
        return ToolResult(call_id="1", text=text, is_error=name != "echo")


async def run(site, code):
    tools = Tools()
    async with site.attempt(call=tools) as attempt:
        return await attempt.script(code), tools.calls


async def test_a_script_calls_tools_from_threads_and_stays_in_the_sandbox(each_site):
    code = """
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tools import echo
print("".join(ThreadPoolExecutor(4).map(lambda n: echo(text=str(n)), range(10))), echo(text=Path("é")))
print(len(echo(text="line\\n" * 200_000)))
Path("inside").touch()
(Path.home() / "outside").touch()"""
    outcome, calls = await run(each_site, code)
    assert outcome.text.startswith("0123456789 é\n1000000\nTraceback")
    assert len(calls) == 12
    assert (each_site.root / "inside").exists()
    assert not (each_site.home / "outside").exists()


async def test_a_refused_call_can_be_caught_and_otherwise_shows_the_scripts_line(site):
    code = "import tools\ntry: tools.wipe()\nexcept tools.ToolError as e: print(e)\ntools.drop(table='a')"
    outcome, calls = await run(site, code)
    assert outcome.is_error
    assert outcome.text.startswith("wipe is not granted")
    assert "line 4" in outcome.text
    assert "ToolError: drop is not granted" in outcome.text
    assert "script_side" not in outcome.text
    assert calls == [("wipe", {}), ("drop", {"table": "a"})]


async def test_the_projects_modules_import_but_shadow_neither_tools_nor_the_library(site):
    for name in ("tools", "json", "mine"):
        (site.root / f"{name}.py").write_text("origin = 'project'")
    outcome, _ = await run(site, "import tools, json, mine\nprint(tools.echo(text=json.dumps(mine.origin)))")
    assert outcome.text == '"project"\n[exit code 0]'


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def (", "SyntaxError"),
        ("from tools import echo; echo('a')", "by name"),
        ("from tools import echo; echo(text={1})", "not set"),
        ("from tools import echo; echo(text='x' * 9_000_000)", "8 MiB"),
        ("import os; os.kill(os.getpid(), 9)", "exit code 137"),
    ],
)
async def test_a_faulty_script_hears_why(site, code, message):
    outcome, calls = await run(site, code)
    assert outcome.is_error
    assert message in outcome.text
    assert not calls


async def test_an_endless_loop_of_calls_is_stopped(site):
    outcome, calls = await run(site, "from tools import echo\nwhile True: echo(text='')")
    assert outcome.text == "[killed: a script may make 1000 calls]"
    assert len(calls) == 1000


async def test_a_script_that_dies_stops_waiting_for_its_call(site):
    ended = []

    async def never(name, arguments):
        try:
            (site.root / "called").touch()
            await anyio.sleep_forever()
        finally:
            ended.append(name)

    code = """
import os, threading, time, tools
threading.Thread(target=tools.slow, daemon=True).start()
while not os.path.exists("called"): time.sleep(0.01)
os._exit(0)"""
    async with site.attempt(call=never) as attempt:
        await attempt.script(code)
        assert ended == ["slow"]


async def test_a_call_that_outlives_its_script_is_journalled_and_its_answer_upsets_nothing(world, model):
    code = """
import os, threading, time, tools
try: tools.execute_code(code="")
except tools.ToolError as error: print(error)
command = "touch called; until test -e go; do sleep 0.01; done; echo late"
threading.Thread(target=lambda: tools.terminal(command=command), daemon=True).start()
while not os.path.exists("called"): time.sleep(0.01)"""
    wait = call("terminal", command="touch go; until test -e heard; do sleep 0.01; done")
    model.on("go", call("execute_code", code=code), wait, echo)
    async with world.orchestrator() as orchestrator:
        handle = orchestrator.submit("go", toolsets=["code_execution", "terminal"])
        with anyio.fail_after(60):
            async for event in handle.events():
                assert event.type != "attempt_lost"
                if event.type == "call_finished" and event.inner and event.result.text.startswith("late"):
                    (world.workspace / "heard").touch()
    assert (await handle).status == "completed"
    assert model.requests[-1].results == ["a script can't call execute_code\n[exit code 0]", "[exit code 0]"]


async def test_without_a_sandbox_a_script_needs_approval(site):
    site.backend = "none"
    async with site.attempt() as attempt:
        with pytest.raises(NeedsApprovalError):
            await attempt.script("print(1)")
        assert (await attempt.script("print(1)", approved=True)).text == "1\n[exit code 0]"
