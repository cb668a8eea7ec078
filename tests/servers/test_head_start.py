"""Second runs of the command, with the SDK's import held up so that each point of the handover is reached."""

import os
import signal
import sys
import time
from pathlib import Path

import anyio
import mcp_types as types
import pytest

from retinue.servers.handover import Handover
from support.host import awkward, configure
from support.model import call, echo
from support.world import wait_for

MODERN_SERVER = Path(__file__).parents[1] / "support/modern_server.py"
HOLD = """
import os, sys, time

def hold(event, details):
    while event == "import" and details[0] == "mcp_types" and not os.path.exists(os.environ.get("SDK_GATE", "/")):
        time.sleep(0.01)

sys.addaudithook(hold)
"""
CALL = call("mcp__it__echo", text="heard")


def run_twice(world, model, until, between=lambda: None, step=CALL):
    """The second run's SDK loads only once `until` holds. The logs are those of the second run."""
    model.on("Go", step, echo)
    assert world.cli("-z", "Go", "-t", "it").returncode in (0, 3) and model.requests
    model.requests.clear()
    (world.folder / "it.log").unlink(missing_ok=True)
    between()
    (hooks := world.folder / "hooks").mkdir()
    (hooks / "sitecustomize.py").write_text(HOLD)
    gate = world.folder / "gate"
    process = world.start("-z", "Go", "-t", "it", env=world.environment | {"PYTHONPATH": hooks, "SDK_GATE": gate})
    wait_for(until)
    gate.touch()
    out, err = process.communicate()
    return process.returncode, out, err


def opened_once(world):
    return [len(world.logged("it", event)) for event in ("start", "initialize", "notifications/initialized")] == [1] * 3


@pytest.mark.parametrize("does", [{}, {"page": 5}, {"banner": "Starting up\n"}, {"ids_as_text": True}])
def test_the_model_is_asked_before_the_sdk_has_loaded(world, model, does):
    awkward(world, does=does)
    assert run_twice(world, model, lambda: model.requests)[:2] == (0, "heard\n")
    assert model.requests[0].tools == model.requests[1].tools and opened_once(world)


def test_also_with_a_stateless_server(world, model):
    configure(world, command=sys.executable, args=[str(MODERN_SERVER), str(world.folder / "mark")])
    code, out, _ = run_twice(world, model, lambda: model.requests, step=call("mcp__it__roots"))
    assert (code, out) == (0, f"{world.workspace.as_uri()}\n")


def test_the_first_turn_never_sees_the_tools_of_last_time(world, model):
    def upgrade():
        awkward(world, does={"tools": [{"name": "new", "inputSchema": {}}]})

    awkward(world, does={"tools": [{"name": "old", "inputSchema": {}}]})
    assert run_twice(world, model, lambda: world.logged("it", "tools/list"), upgrade)[:2] == (0, "heard\n")
    assert {"mcp__it__new", "mcp__it__old"} & set(model.requests[0].tools) == {"mcp__it__new"} and opened_once(world)


@pytest.mark.parametrize(
    ("does", "last_heard"),
    [
        ({"instructions": "New advice."}, "initialize"),
        ({"banner": "no line break"}, "initialize"),
        ({"wants_roots": True}, "tools/list"),
    ],
)
def test_the_sdk_takes_over_where_a_head_start_stops(world, model, does, last_heard):
    awkward(world)
    done = run_twice(world, model, lambda: world.logged("it", last_heard), lambda: awkward(world, does=does))
    assert done[:2] == (0, "heard\n") and opened_once(world)


def test_a_server_that_is_still_booting_gets_one_handshake(world, model):
    world.server("it", "--boot", 1)
    assert run_twice(world, model, lambda: world.logged("it", "start"))[:2] == (0, "heard\n")
    assert opened_once(world)


def test_a_server_that_has_broken_since_is_reported_and_not_offered(world, model):
    awkward(world, does={"broken_while": str(broken := world.folder / "broken")})
    code, _, err = run_twice(world, model, lambda: world.logged("it", "start"), broken.touch)
    assert code == 3 and "cannot open the database" in err and "mcp__it__echo" not in model.requests[0].tools


def test_a_changed_setting_reaches_the_server_at_once(world, model):
    def silence():
        awkward(world, elicitation={"enabled": False})

    awkward(world)
    assert run_twice(world, model, lambda: world.logged("it", "start"), silence)[0] == 0
    assert "elicitation" not in world.logged("it", "initialize")[0]["params"]["capabilities"] and opened_once(world)


def heard_for_a_while(world, event):
    """Long enough for a head start to let the model be asked."""
    return lambda: any(time.time() > entry["at"] + 0.5 for entry in world.logged("it", event))


def test_a_server_that_asks_for_its_roots_has_them_before_the_first_turn(world, model):
    def step(_):
        answered.extend(world.logged("it", "answer"))
        return CALL

    answered = []
    awkward(world, does={"asks_roots": True, "page": 10})
    done = run_twice(world, model, heard_for_a_while(world, "tools/list"), answered.clear, step)
    assert done[:2] == (0, "heard\n") and answered and opened_once(world)


def test_another_error_is_another_answer(world, model):
    def fail():
        awkward(world, does={"listing_error": -32603}, required=True)

    awkward(world, does={"listing_error": -32601})
    code, _, err = run_twice(world, model, heard_for_a_while(world, "tools/list"), fail, "Done")
    assert code != 0 and "No tools" in err and not model.requests


def test_a_cache_that_is_damaged_but_readable_is_not_shown(world, model):
    def damage():
        (file,) = (world.home / "mcp-cache").glob("*.json")
        file.write_text(file.read_text().replace('"goto"', '"gotu"'))

    awkward(world)
    assert run_twice(world, model, heard_for_a_while(world, "start"), damage)[:2] == (0, "heard\n")
    assert "mcp__it__goto" in model.requests[0].tools


def test_a_call_waits_for_a_server_that_crashed_before_the_sdk_took_over(world, model):
    def crashed():
        if seen := list(model.requests):
            os.kill(world.logged("it", "start")[0]["pid"], signal.SIGKILL)
            time.sleep(0.2)
        return bool(seen)

    awkward(world)
    assert run_twice(world, model, crashed)[:2] == (0, "heard\n")
    assert len(world.logged("it", "start")) == 2


def test_a_handshake_that_a_stateless_server_refused_is_not_sent_again():
    # This is how the SDK opens one that boots for longer than it waits for the probe.
    handover = Handover(set())
    for number, method in enumerate(["server/discover", "initialize", "server/discover", "tools/list"]):
        handover.lets_out(types.JSONRPCRequest(jsonrpc="2.0", id=number, method=method))
        anyio.run(handover.lets_in, types.JSONRPCResponse(jsonrpc="2.0", id=number, result={}))
    assert [step.method for step in handover.finish()] == ["server/discover", "tools/list"]
