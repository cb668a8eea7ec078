"""A client that other people wrote, and the schema of the TypeScript SDK that it is built on."""

import json
import shlex
import subprocess

import jsonschema

from support import npm
from support.acp_client import own_server
from support.model import call, delegate, echo
from support.world import SCRIPTS, is_alive, wait_for

SCHEMA = npm.FOLDER / "node_modules/@agentclientprotocol/sdk/schema/schema.json"
SHAPES = {"session/update": "SessionNotification", "session/request_permission": "RequestPermissionRequest"}


def test_acpx_runs_a_delegation_with_its_own_server_and_approves_a_childs_call(world, model):
    environment = world.environment | {"PATH": npm.install()}
    world.server("db")
    (servers := world.folder / "servers.json").write_text(json.dumps({"mcpServers": [own_server(world, "ide")]}))
    world.home.mkdir()
    (world.home / "config.yaml").write_text(json.dumps(world.config))
    plan = call("todo_list", todos=[{"id": "1", "content": "Delegate"}])
    model.on("lead", plan + call("write_file", path="a.txt", content="a"), delegate("child"), echo)
    model.on("child", call("mcp__db__echo", text="found") + call("mcp__ide__drop"), echo)

    agent = shlex.join([str(SCRIPTS / "retinue"), "acp"])
    words = ["--agent", agent, "--approve-all", "--format", "json", "--mcp-config", servers, "exec", "lead"]
    done = subprocess.run(
        [npm.BIN / "acpx", *words], env=environment, cwd=world.workspace, capture_output=True, text=True, timeout=100
    )
    assert (done.returncode, done.stderr) == (0, "")
    messages = [json.loads(line) for line in done.stdout.splitlines()]
    assert messages[-1]["result"] == {"stopReason": "end_turn"}
    assert model.sent("lead")[-1].children[0]["summary"] == "found\ndropped"

    definitions = json.loads(SCHEMA.read_text())["$defs"]
    ours = [message for message in messages if message.get("method") in SHAPES]
    for message in ours:
        shape = {"$defs": definitions, "$ref": f"#/$defs/{SHAPES[message['method']]}"}
        jsonschema.Draft202012Validator(shape).validate(message["params"])
    kinds = {message["params"].get("update", {}).get("sessionUpdate", "permission") for message in ours}
    assert kinds >= {"agent_message_chunk", "tool_call", "tool_call_update", "plan", "usage_update", "permission"}
    wait_for(lambda: not is_alive(world.logged("ide", "start")[0]["pid"]))
