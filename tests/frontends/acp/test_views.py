"""What an editor with every capability is shown, through the real command."""

import asyncio
import json
import sys
import threading
from pathlib import Path

from aiohttp import web

import support
from support.acp_client import Editor, choose
from support.model import call, delegate, echo, pause
from support.streams import chunk
from support.world import wait_for

EVERYTHING = {"subagents": {}, "session": {"notices": {}}, "elicitation": {"form": {}, "url": {}}}


def subagents(editor):
    """Each one as it now stands, by its title. Nothing may be said of one before it is announced."""
    known = {}
    for message in editor.heard:
        params = message.get("params", {})
        assert "/" not in params.get("sessionId", "") or params["sessionId"] in known
        if params.get("update", {}).get("sessionUpdate") == "subagent_update":
            known.setdefault(params["update"]["sessionId"], {"parent": params["sessionId"]}).update(params["update"])
    return {child["title"]: child for child in known.values()}


def test_children_are_subagents_that_ask_fail_and_are_cancelled_one_by_one(world, model):
    world.server("db")
    world.config["delegation"] = {"max_spawn_depth": 2}
    model.on("lead", delegate("middle", "sleep", "broken"), lambda r: " ".join(c["status"] for c in r.children))
    model.on("middle", delegate("leaf"), "passed on")
    model.on("leaf", call("mcp__db__drop"), echo)
    model.on("sleep", pause(100))
    model.on("broken", lambda _: web.Response(status=400, text="no good"))
    editor = Editor(world, "-t", "db,delegation,fiel", can=EVERYTHING)
    session, waiting = editor.open(), []
    editor.answer = lambda _: waiting.append(subagents(editor)["leaf"]["state"]) or choose("allow_once")
    lead = editor.begin(session, "lead")
    editor.until(lambda: "sleep" in subagents(editor))
    wait_for(lambda: model.sent("sleep"))
    editor.cancel(subagents(editor)["sleep"]["sessionId"])
    assert editor.result(lead) == {"stopReason": "end_turn"}

    assert editor.said(session) == "completed cancelled failed"
    assert "did you mean 'file'" in editor.updates("notice")[0]["title"]
    children = subagents(editor)
    leaf = children["leaf"]["sessionId"]
    reasons = {title: child["state"]["stopReason"] for title, child in children.items()}
    assert reasons == {"middle": "end_turn", "leaf": "end_turn", "sleep": "cancelled", "broken": "error"}
    assert "no good" in children["broken"]["state"]["error"]["message"]
    assert (children["middle"]["parent"], children["leaf"]["parent"]) == (session, children["middle"]["sessionId"])
    assert (editor.said(leaf), waiting) == ("dropped", [{"state": "requires_action"}])
    assert editor.sent("session/request_permission")[0]["sessionId"] == leaf
    assert list(editor.cards(session)) == ["Delegate"]

    editor.heard.clear()
    editor.open(method="session/load", sessionId=session)
    assert (subagents(editor), editor.said(leaf)) == (children, "dropped")
    editor.close()


def test_text_streams_questions_are_forms_and_tool_output_stays_text(world, model):
    seen = threading.Event()

    async def half_a_reply():
        yield f"data: {json.dumps(chunk(content='Half'))}\n\n".encode()
        await asyncio.to_thread(seen.wait, 30)

    def shaky(_):
        return "Whole" if seen.is_set() else web.Response(body=half_a_reply(), content_type="text/event-stream")

    world.server("db")
    script = Path(support.__file__).with_name("modern_server.py")
    world.config["mcp_servers"]["modern"] = {"command": sys.executable, "args": [str(script), str(world.folder / "x")]}
    model.on("shaky", shaky)
    model.on("unsure", call("clarify", question="Which?", choices=["a", "b"]), call("mcp__modern__greet"), echo)
    model.on("markup", call("mcp__db__echo", text="```\n![x](y)") + call("terminal", command="echo `id` \u202e"), "ok")
    model.on("stall", call("mcp__modern__stall"))
    editor = Editor(world, can=EVERYTHING)
    session = editor.open()

    turn = editor.begin(session, "shaky")
    editor.until(lambda: editor.said() == "Half")
    seen.set()
    editor.result(turn)
    assert editor.said() == "Half\n\n*(That reply broke off.)*\n\nWhole"

    editor.answer = lambda asked: {
        "action": "accept",
        "content": dict.fromkeys(asked["requestedSchema"]["required"], "b"),
    }
    editor.prompt(session, "unsure")
    assert editor.sent("elicitation/create")[0]["requestedSchema"]["properties"]["answer"]["enum"] == ["a", "b"]
    assert '"answer":"b"' in model.sent("unsure")[1].last_results[0]
    assert "hello b" in editor.said()

    editor.prompt(session, "markup")
    assert set(editor.cards()) == {"`mcp__db__echo`", "Run `` echo `id` \\u202e ``"}
    assert editor.cards()["`mcp__db__echo`"]["content"][0]["content"]["text"] == "````\n```\n![x](y)\n````"

    editor.begin(session, "stall")
    editor.until(lambda: "half" in str(editor.cards().get("`mcp__modern__stall`")))
    editor.close()
