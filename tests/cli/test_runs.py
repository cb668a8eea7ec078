import json
import re

from support.model import call, delegate, echo


async def test_a_run_is_listed_shown_read_and_pruned(world, model):
    world.server("used")
    world.server("idle")
    world.server("other")
    model.on("Lead", delegate("Look [red]here[/]\x1b[2J"), "Done")
    model.on("Look", call("mcp__used__echo", text="\x1b]0;x\x07\nfailed in 1s", times=200), echo)
    run_id = (await world.run("Lead", toolsets=["used", "idle", "delegation"], only="all")).run_id

    listed = world.cli("runs", "-n", 10**30).stdout
    assert re.search(rf"^{run_id[-8:]} .* completed .* 480 +Lead$", listed, re.MULTILINE)

    shown = world.cli("runs", "show").stdout
    assert re.search(r"^└─ ✓ 1\.1 Look \[red\]here\[/\]\\x1b\[2J +completed, 1 call .* 240 tok$", shown, re.MULTILINE)
    assert re.search(r"^  used +1 call$", shown, re.MULTILINE) and "  idle  never called" in shown
    assert "other" not in shown and "used, idle, delegation, narrowed to all" in shown
    whole = json.loads(world.cli("runs", "--json", "show", run_id[-8:]).stdout)
    assert whole["servers"] == {"used": {"calls": 1, "errors": 0}, "idle": {"calls": 0, "errors": 0}}
    assert whole["results"][0]["children"][0]["task_id"] == "1.1"

    transcript = world.cli("runs", "show", run_id, "1.1").stdout
    headings = [line.split()[0] for line in transcript.splitlines() if line[:1].strip()]
    assert headings == ["task", "attempt", "call", "result", "test-model", "completed"]
    assert "\x1b" not in transcript and "--full shows them" in transcript
    assert world.cli("runs", "show", "last", "1.1", "--full").stdout.count("    failed in 1s") == 400
    missing = world.cli("runs", "show", "last", "1.2")
    assert missing.returncode == 2 and "no task '1.2'" in missing.stderr

    assert "removed 0 runs" in world.cli("runs", "prune", "--days", 1).stderr
    assert run_id[-8:] in world.cli("runs", "prune", "--days", 0, "--dry-run").stdout
    assert "removed 1 run" in world.cli("runs", "prune", "--days", 0).stderr
    assert world.cli("runs", "list", "--json").stdout == "[]\n"
