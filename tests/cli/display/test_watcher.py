"""On a real terminal."""

import re
import sys

from support.model import call, delegate, echo
from support.service import Service
from support.world import wait_for

COLOUR = re.compile(r"\x1b\[[\d;]*m")


def test_the_tree_of_300_tasks_fits_and_leaves_only_the_summary(world, model, terminal):
    world.server("a")
    world.config["model"]["price"] = {"input": 10, "output": 50}
    gate = world.folder / "gate"
    held = [f"Hold {n} [red]日本語[/] \x1b]2;owned\x07" for n in range(16)]
    model.on("Lead", delegate("Unscripted", *["Quick"] * 200, *held, *["Quick"] * 82), "Done \x1b]2;owned\x07")
    model.on("Quick", "ok")
    model.on("Hold", call("mcp__a__effect", name="held", gate=str(gate)), "ok")
    terminal.start("retinue -z Lead -t a,delegation")
    lines = terminal.shows("of 300 tasks: 1 failed, 16 running, 1 waiting, 82 queued, 200 completed").splitlines()
    assert len(lines) <= 24 and "waiting for 98 sub-agents" in lines[0] and "✗ 1.1 Unscripted" in lines[1]
    screen = terminal.shows("mcp__a__effect held", 16)
    assert re.search(r"1\.202 Hold 0 \[red\]日本語\[/\] \\x1b.* mcp__a__effect held +\S+s +120 tok +\$0\.0020", screen)
    assert COLOUR.search(terminal.text("-e"))
    gate.touch()
    lines = terminal.shows("exit=0").splitlines()
    assert lines[0] == r"Done \x1b]2;owned\x07" and lines[1].startswith("retinue: warning: task 1.1 failed")
    assert "300 tasks (1 failed) · 17 calls · 37.9k tokens · $0.6320" in lines[2]
    assert lines[3:] == ["exit=0", "$"]
    assert "owned" not in terminal.tmux("display-message", "-p", "#{pane_title}")


def test_no_color_ctrl_c_and_a_quiet_resume(world, model, terminal):
    world.server("a")
    model.on("Lead", call("mcp__a__effect", name="held", wait=600), "Done")
    terminal.start("NO_COLOR=1 retinue -z Lead -t a")
    terminal.shows("1 Lead  mcp__a__effect held")
    assert not COLOUR.search(terminal.text("-e"))
    terminal.press("C-c")
    assert re.match(r"retinue: interrupted; carry on with: retinue resume \S+\nexit=130", terminal.shows("exit="))
    terminal.start("retinue resume --quiet")
    assert re.match(r"Done\nretinue: warning: .*all its tool calls failed.*\nexit=0", terminal.shows("exit=0"))


def test_questions_come_one_at_a_time_and_the_tree_makes_way(world, model, terminal):
    tools = [f"mcp__{name}__effect" for name in "abc"]
    for name in "abc":
        world.server(name)
    world.config["approvals"] = {"ask": tools}
    gate = world.folder / "gate"
    model.on("Lead", delegate(*(f"Use {name}" for name in "abc")), "Done")
    for name, tool in zip("abc", tools, strict=True):
        first = call("mcp__a__echo", wait=1)
        model.on(f"Use {name}", first, call(tool, name="x\nAllow nothing?\x1b[1A", gate=str(gate)), echo)
    terminal.start(f"retinue -z Lead -t a,b,c,delegation && {sys.executable} -c 'import os; print(os.get_blocking(0))'")
    asked = []
    for number, answer in enumerate(["y", "use a copy", "n"], 1):
        screen = terminal.shows("in this run?", number)
        assert screen.count("asks:") == number and screen.endswith("in this run?") and "├─" not in screen
        asked.append(re.findall(r"Task 1\.\d \(Use (\w)\) asks", screen)[-1])
        assert f"  │ Allow nothing?\\x1b[1A\n  │ gate: {gate}\nAllow mcp__{asked[-1]}__effect?" in screen
        terminal.type(answer)
    terminal.shows("1 running, 1 waiting, 2 completed")
    wait_for(lambda: world.logged(asked[0], "effect"))
    gate.touch()
    screen = terminal.shows("exit=0")
    assert screen.count("asks:") == 3 and "├─" not in screen and "(2 refused: " in screen and "\nTrue\n" in screen
    assert [len(world.logged(name, "effect")) for name in asked] == [1, 0, 0]
    assert "use a copy" in model.sent(f"Use {asked[1]}")[-1].last_results[0]


def test_a_question_that_times_out_is_withdrawn(world, model, terminal):
    world.server("a")
    world.config["approvals"] = {"timeout": 1}
    model.on("Lead", call("mcp__a__drop"), echo)
    terminal.start("retinue -z Lead -t a")
    assert "The question was withdrawn.\n" in terminal.shows("exit=0")
    assert "No answer came in time" in model.requests[-1].last_results[0] and not world.logged("a", "effect")


def test_a_services_question_reaches_the_terminal(world, model, terminal):
    world.server("a")
    model.on("Lead", call("mcp__a__drop"), echo)
    service = Service(world, "-t", "a")
    terminal.start(f"RETINUE_TOKEN={service.token} retinue -z Lead --url {service.url}")
    terminal.shows("in this run?")
    terminal.type("y")
    assert "\ndropped\n" in terminal.shows("exit=0")
