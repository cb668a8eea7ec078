import json
import re
import shlex
import signal

import pytest
from aiohttp import web

from retinue import events
from retinue.cli.grammar import _COMMANDS, parse
from support.model import call, delegate, echo
from support.service import Service
from support.world import wait_for


@pytest.mark.parametrize(
    "form",
    ["-z 'Hi there' -t a,todo", "-z -t a -t todo 'Hi there'", "chat --oneshot --query 'Hi there' --toolsets 'a, todo'"],
)
def test_each_form_gives_the_same_tools_and_only_the_answer(world, model, form):
    world.server("a")
    world.server("b")
    model.on("Hi there", "Grüße \x1b[1m")
    done = world.cli(*shlex.split(form))
    assert (done.returncode, done.stdout) == (0, "Grüße \x1b[1m\n")
    assert re.fullmatch(r"retinue: completed in \S+ · 120 tokens · run \w{8}\n", done.stderr)
    assert {"mcp__a__echo", "todo_list"} <= set(model.requests[0].tools)
    assert not world.logged("b", "start")


def test_a_prompt_from_standard_input_and_no_terminal_library(world, model):
    model.on("Review", "Fine")
    environment = world.environment | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = world.cli("-z", "-t", "todo", stdin="\ufeffReview é", env=environment)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pydantic" in imported and not imported & {"rich", "prompt_toolkit"}
    assert world.cli("-z", "Review this", "-", "-Q", stdin="+a line").stderr == ""
    assert "standard input is not read" in world.cli("-z", "Review that", stdin="+a line").stderr
    assert [request.goal for request in model.requests] == ["Review é", "Review this\n\n+a line", "Review that"]


@pytest.mark.parametrize(
    ("words", "stdin", "cause"),
    [
        ("-z one two", b"", "put quotes round it"),
        ("-z", "Café".encode("cp1252"), "not UTF-8"),
        ("-z", "Hi".encode("utf-16-le"), "UTF-16"),
        ("-z Hi -t fiel", b"", "did you mean 'file'"),
        ("-z Hi -t file,nothing --strict", b"", "strict"),
        ("-z Hi --json --format stream-json", b"", "not allowed with"),
        ("-z Hi --url ''", b"", "is empty"),
        ("Hi", b"", "add -z"),
        ("chat -c -q Hi", b"", "no chat in this folder"),
    ],
)
def test_bad_usage_calls_no_model(world, model, words, stdin, cause):
    process = world.start(*shlex.split(words), text=False)
    out, err = process.communicate(stdin)
    assert (process.returncode, out, model.requests) == (2, b"", [])
    assert cause in err.decode()


def test_failed_and_degraded_runs_have_their_own_codes(world, model):
    model.on("Fail", lambda _: web.Response(status=400, text="no\nretinue: completed \x1b[2J"))
    model.on("Hi", "Hello")
    failed = world.cli("-z", "Fail", "--json")
    assert (failed.returncode, json.loads(failed.stdout)["status"]) == (1, "failed")
    assert "retinue: failed: " in failed.stderr
    assert "\x1b" not in failed.stderr and "\nretinue: completed" not in failed.stderr
    degraded = world.cli("-z", "Hi", "-t", "todo,nothing", "--quiet")
    assert (degraded.returncode, degraded.stdout) == (3, "Hello\n")
    assert re.fullmatch("retinue: warning: .*nothing.*\n", degraded.stderr)


def test_plain_lines_and_a_summary_that_owns_up(world, model):
    world.server("a")
    model.on("Lead", delegate("Drop it", "Echo it", "Unscripted"), "All went well")
    model.on("Drop", call("mcp__a__drop"), "Dropped")
    model.on("Echo", call("mcp__a__echo", text="x"), echo)
    done = world.cli("-z", "Lead", "-t", "mcp-*,delegation")
    assert (done.returncode, done.stdout, world.logged("a", "effect")) == (0, "All went well\n", [])
    assert "\x1b" not in done.stderr
    for line in (
        r"\[1\] calls delegate_task",
        r"\[1.2\] started: Echo it",
        r"\[1.2\] completed in \S+, 1 call, 240 tokens",
        r"retinue: warning: mcp__a__drop was refused: .*nobody was there.*",
        r"retinue: warning: task 1.1 completed, but all its tool calls failed; mcp__a__drop: .*",
        r"retinue: warning: task 1.3 failed: .*no script.*",
        r"retinue: completed in \S+ · 4 tasks \(1 failed\) · 3 calls \(1 refused: mcp__a__drop\) · 720 tokens · .*",
    ):
        assert re.search(f"^{line}$", done.stderr, re.MULTILINE), done.stderr


def test_stream_json_has_every_event_and_a_reader_that_sleeps_stalls_nothing(world, model):
    world.server("a")
    model.on("Lead", *(call("mcp__a__echo", text=str(n), times=40_000) for n in range(5)), "Hello")
    process = world.start("-z", "Lead", "-t", "a", "--format", "stream-json", "-Q")
    wait_for(lambda: len(model.requests) == 6)
    out, err = process.communicate()
    seen = [events.BY_TYPE[json.loads(line)["type"]].model_validate_json(line) for line in out.splitlines()]
    assert (process.returncode, err) == (0, "") and len(out) > 2**17
    assert [event.seq for event in seen if event.seq] == list(range(1, seen[-1].seq + 1))
    assert "".join(event.text for event in seen if event.type == "text_streamed") == "Hello"
    assert (seen[0].type, seen[-2].result.text, seen[-1].type) == ("run_started", "Hello", "run_finished")


def test_losing_stderr_costs_nothing_and_losing_stdout_is_no_success(world, model):
    model.on("Hi", call("todo_list"), "Hello")
    process = world.start("-z", "Hi")
    process.stderr.close()
    assert (process.stdout.read(), process.wait()) == ("Hello\n", 0)
    process = world.start("-z", "Hi", "-Q", "--format", "stream-json")
    process.stdout.close()
    assert process.wait() == 1 and "Traceback" not in process.stderr.read()


def test_ctrl_c_says_how_to_resume_and_that_command_works(world, model):
    world.server("a")
    gate, config = world.folder / "gate", world.folder / "my config.yaml"
    config.write_text(json.dumps(world.config))
    model.on("Lead", delegate("Quick", "Slow"), lambda request: ",".join(c["summary"] for c in request.children))
    model.on("Quick", "quick")
    model.on("Slow", call("mcp__a__effect", name="once", gate=str(gate)), "slow")
    process = world.start("-z", "Lead", "-t", "a,delegation", "--config", config)
    next(line for line in process.stderr if "[1.1] completed" in line)
    wait_for(lambda: world.logged("a", "effect"))
    process.send_signal(signal.SIGINT)
    advice = process.stderr.read().partition("interrupted; carry on with: retinue ")[2]
    assert (process.wait(), process.stdout.read()) == (130, "")
    done = world.cli(*shlex.split(advice))
    assert (done.returncode, done.stdout) == (0, "quick,slow\n")
    assert "[1.1]" not in done.stderr and "3 tasks" in done.stderr
    assert len(model.sent("Quick")) == len(world.logged("a", "effect")) == 1


def test_a_services_run_is_started_left_inspected_and_followed_again(world, model):
    world.server("a")
    gate = world.folder / "gate"
    model.on("Lead", delegate("Slow"), "Done")
    model.on("Slow", call("mcp__a__effect", name="once", gate=str(gate)), echo)
    url = ["--url", Service(world, "-t", "a,delegation").url]
    elsewhere = world.environment | {"RETINUE_HOME": str(world.folder / "elsewhere")}
    process = world.start("-z", "Lead", *url, env=elsewhere)
    next(line for line in process.stderr if "[1.1] started" in line)
    wait_for(lambda: world.logged("a", "effect"))
    process.send_signal(signal.SIGINT)
    advice = process.stderr.read().partition("follow it with: retinue ")[2]
    assert process.wait() == 130
    assert re.search(r"1\.1 Slow +mcp__a__effect once", world.cli("runs", *url, "show", env=elsewhere).stdout)
    gate.touch()
    done = world.cli(*shlex.split(advice), env=elsewhere)
    assert (done.returncode, done.stdout) == (0, "Done\n")
    done = world.cli("-z", "Lead", "--json", *url, env=elsewhere)
    assert json.loads(done.stdout)["children"][0]["text"] == "did once"
    assert len(world.logged("a", "start")) == 1 and not (world.folder / "elsewhere").exists()


def test_tools_says_what_a_selection_gives_and_why(world):
    world.server("a")
    world.server("b")
    world.config["delegation"] = {"blocked_tools": ["mcp__a__drop"]}
    shown = world.cli("tools", "-t", "a,delegation,fiel")
    assert shown.returncode == 3 and "did you mean 'file'" in shown.stderr
    assert re.search(r"^  a +starts +connected.*\n  b +does not start", shown.stdout, re.MULTILINE)
    assert re.search(r"^  mcp__a__drop +mcp-a +from a$", shown.stdout, re.MULTILINE)
    child = json.loads(world.cli("tools", "-t", "a,delegation", "--child", "--json").stdout)
    assert "mcp__a__echo" in {tool["name"] for tool in child["tools"]}
    assert {"mcp__a__drop", "delegate_task"} <= {tool["name"] for tool in child["left_out"]}
    assert not world.logged("b", "start")


def test_the_demo_needs_no_config_and_reports_on_the_real_folder(world):
    world.config = None
    (world.workspace / "big.xyz").write_text("TODO\n" * 1234)
    (world.workspace / ".hidden").write_text("TODO")
    done = world.cli("demo", stdin=None)
    assert done.returncode == 0
    for line in ("1  .xyz", "6,170  big.xyz", "notes: 1,234 in the 1 file"):
        assert line in done.stdout
    assert "5 tasks · 5 calls" in done.stderr and "No language model was involved" in done.stderr
    unset = world.cli("-z", "Hi")
    assert unset.returncode == 2 and "-m " in unset.stderr


def test_the_demo_takes_a_real_model_and_its_key_from_the_users_config(world, model):
    world.server("folder")
    world.config["providers"] = {"mine": {"base_url": model.url, "api_key": "${MY_KEY}"}}
    world.home.mkdir()
    (world.home / ".env").write_text("MY_KEY=from-the-dotenv")
    model.on("Survey", "Surveyed")
    assert world.cli("demo", "--provider", "mine", "-m", "any").stdout == "Surveyed\n"
    assert model.requests[0].headers["Authorization"] == "Bearer from-the-dotenv"
    assert "mcp__folder__file_types" in model.requests[0].tools and not world.logged("folder", "start")


@pytest.mark.parametrize("name", ["", *(name for name in _COMMANDS if name != "worker")])
def test_help_has_examples_that_parse(name, capsys):
    with pytest.raises(SystemExit):
        parse([*name.split(), "--help"])
    examples = re.findall(r"^  (?:.*\| )?retinue (.*?)(?:  .*)?$", capsys.readouterr().out.split("examples:")[1], re.M)
    assert examples
    for example in examples:
        assert parse(shlex.split(example)).command
