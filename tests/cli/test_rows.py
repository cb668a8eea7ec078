import csv
import json
import os
import pty
import signal
from contextlib import suppress

import pytest
from aiohttp import web

from support.model import call, echo, pause, say
from support.service import Service
from support.world import wait_for

MAP = ("map", "rows.csv", "--prompt", "Do {name}", "--out", "out.jsonl")


@pytest.fixture
def rows(world):
    def write(*names):
        (world.workspace / "rows.csv").write_text("id,name\n" + "".join(f"n{i},{n}\n" for i, n in enumerate(names)))

    world.model.on("Do", lambda request: f"did {request.goal[3:]}")
    return write


def records(world):
    out = world.workspace / "out.jsonl"
    return [json.loads(line) for line in out.read_text().split("\n")[:-1]] if out.exists() else []


def asked(world):
    """The rows that the model was asked about since the last look."""
    names = sorted(request.goal[3:] for request in world.model.requests)
    world.model.requests.clear()
    return names


def test_a_second_run_does_only_what_is_missing_failed_or_changed(world, rows):
    rows("slow", "bad", "c", "d", "e")
    world.model.on("Do slow", pause(0.3) + say("did slow"))
    world.model.on("Do bad", lambda _: web.Response(status=400, text="no thanks"))
    first = world.cli(*MAP, "--id-column", "ID", "--limit", 4, "--concurrency", 2)
    assert (first.returncode, first.stdout) == (1, "")
    assert "row 2 (n1) failed" in first.stderr and "3 completed, 1 failed, 1 past --limit" in first.stderr
    assert [record["status"] for record in records(world)] == ["completed", "failed", "completed", "completed"]
    assert "no thanks" in records(world)[1]["error"]
    assert world.model.most_in_flight <= 2
    assert asked(world) == ["bad", "c", "d", "slow"]

    rows("slow", "bad", "changed", "d", "e")
    world.model.on("Do bad", "did bad")
    before = records(world)
    dry = world.cli(*MAP, "--id-column", "ID", "--dry-run")
    assert [json.loads(line)["prompt"] for line in dry.stdout.splitlines()] == ["Do bad", "Do changed", "Do e"]
    assert (records(world), asked(world)) == (before, [])

    assert world.cli(*MAP, "--id-column", "ID").returncode == 0
    assert asked(world) == ["bad", "changed", "e"]
    assert [(r["row"], r["id"], r["text"]) for r in records(world)] == [
        (index + 1, f"n{index}", f"did {name}") for index, name in enumerate(["slow", "bad", "changed", "d", "e"])
    ]
    assert records(world)[0] == before[0]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_keeps_what_had_ended(world, rows, how):
    rows("a", "stuck", "c")
    world.model.on("Do stuck", pause(100))
    process = world.start(*MAP)
    wait_for(lambda: len(records(world)) == 2 and world.model.sent("Do stuck"))
    process.send_signal(how)
    _, err = process.communicate(timeout=60)
    if how == signal.SIGINT:
        assert process.returncode == 130 and "2 completed, 1 still to do" in err
    asked(world)
    world.model.on("Do stuck", "did it")
    assert world.cli(*MAP).returncode == 0
    assert asked(world) == ["stuck"]
    assert [record["text"] for record in records(world)] == ["did a", "did it", "did c"]
    assert sorted(path.name for path in world.workspace.iterdir()) == ["out.jsonl", "rows.csv"]


def test_an_agent_with_tools_fills_typed_columns_from_standard_input(world):
    (world.workspace / "a.txt").write_text("seven")
    world.config["agents"] = {"scout": {"model": "small", "prompt": "You scout.", "tools": ["read_file"]}}
    world.model.on("Read a", call("read_file", path="a.txt"), lambda r: json.dumps({"said": f"={r.results[0]}"}))
    world.model.on("Read b", "only prose")
    schema = json.dumps({"type": "object", "properties": {"said": {"type": "string"}}, "required": ["said"]})
    options = ("--prompt", "Read {file}", "-t", "file", "--agent", "scout", "--output-schema", schema)
    done = world.cli("map", "-", *options, "--out", "out.csv", stdin='{"file": "a"}\n{"file": "b"}\n')
    assert done.returncode == 1
    good, bad = csv.DictReader((world.workspace / "out.csv").read_text("utf-8-sig").splitlines(keepends=True))
    assert (good["status"], good["tool_calls"], bad["status"]) == ("completed", "1", "failed")
    assert good["output.said"].startswith("'=1|seven")
    request = world.model.requests[0]
    assert (request.body["model"], set(request.tools)) == ("small", {"read_file", "read_result"})


def test_rows_get_the_servers_and_no_files_or_shell_unasked(world, rows):
    rows("a", "b")
    world.server("db")
    world.model.on("Do", call("mcp__db__echo", text="hello"), echo)
    assert world.cli(*MAP, "-Q").stderr == ""
    assert ["hello" in record["text"] for record in records(world)] == [True, True]
    assert {name.split("__")[0] for name in world.model.requests[0].tools} == {"mcp", "read_result"}


def test_degraded_rows_are_done_again_only_on_request(world, rows):
    rows("a", "bad")
    world.model.on("Do bad", lambda _: web.Response(status=400))
    world.config["platform_toolsets"] = {"map": ["todo", "fiel"]}
    assert "has 1 degraded record;" in world.cli(*MAP).stderr
    asked(world)
    world.model.on("Do bad", "fine")
    world.config["platform_toolsets"] = {"map": ["todo", "file"]}
    again = world.cli(*MAP)
    assert (again.returncode, asked(world)) == (3, ["bad"]) and "--redo-degraded" in again.stderr
    assert (world.cli(*MAP, "--redo-degraded").returncode, asked(world)) == (0, ["a"])


def test_a_run_that_ends_early_leaves_a_record_for_each_row_and_wipes_no_answer(world, rows):
    rows("last")
    world.cli(*MAP, "--id-column", "name", "-t", "todo")  # other options, so its answer is due again
    rows(*"abcdef", "last")
    world.model.on("Do", pause(100))
    world.config["budget"] = {"max_seconds": 0.2}
    done = world.cli(*MAP, "--id-column", "name", "--concurrency", 1)
    assert (done.returncode, "1 still to do" in done.stderr, records(world)[-1]["text"]) == (1, True, "did last")
    assert [(r["input"]["name"], r["status"]) for r in records(world)][::5] == [
        ("a", "over_budget"),
        ("f", "cancelled"),
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--prompt", "Do {nme}"), "did you mean 'name'"),
        (("--agent", "scuot", "-t", "todo"), "did you mean 'scout'"),
        (("--output-schema", '{"type": "objet"}'), "not a valid JSON Schema"),
        (("--strict",), "server 'gone' did not connect"),
    ],
)
def test_a_command_that_cannot_start_calls_no_model_and_leaves_no_file(world, rows, words, message):
    rows("a", "b")
    world.config |= {"agents": {"scout": {}}, "mcp_servers": {"gone": {"command": "no-such-program"}}}
    done = world.cli(*MAP, *words)
    assert done.returncode == 2 and message in done.stderr
    assert not world.model.requests and not (world.workspace / "out.jsonl").exists()


def test_a_terminal_shows_progress_and_the_cost_so_far(world, rows):
    rows("a", "stuck")
    world.model.on("Do stuck", pause(100))
    world.config["model"]["price"] = {"input": 1000, "output": 1000}
    ours, theirs = pty.openpty()
    world.start(*MAP, stderr=theirs, env=world.environment | {"TERM": "xterm", "COLUMNS": "120"})
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while b"$0.1200" not in shown and (more := terminal.read(4096)):
            shown += more
    assert b"1/2" in shown and b"120 tokens, $0.1200" in shown


def test_a_service_does_the_rows_and_stops_them_when_the_command_is_interrupted(world, rows):
    rows("a", "stuck", "c")
    world.server("db")
    world.model.on("Do stuck", pause(100))
    service = Service(world)
    process = world.start(*MAP, "--url", service.url)
    wait_for(lambda: len(records(world)) == 2 and world.model.sent("Do stuck"))
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    wait_for(lambda: not world.model.in_flight)
    asked(world)

    world.model.on("Do stuck", call("mcp__db__echo", text="hello"), lambda r: "did it" * ("hello" in r.results[0]))
    assert world.cli(*MAP, "--url", service.url).returncode == 0
    assert asked(world) == ["stuck", "stuck"]
    assert [record["text"] for record in records(world)] == ["did a", "did it", "did c"]
    assert {record["run_id"] for record in records(world)} == {run["id"] for run in service.get("/v1/runs")}
