"""Modes, approvals and questions, through the real command."""

import json

from support.acp_client import Editor, choose
from support.model import call, delegate, echo

ASKED = "session/request_permission"


def test_approvals_name_the_child_match_by_id_and_follow_the_mode(world, model):
    world.server("db")
    world.server("git")
    world.config["approvals"] = {"deny": ["mcp__db__spawn"]}
    (world.workspace / "a.txt").write_text("old\n")
    model.on("both", delegate("db", "git"), "over")
    model.on("db", call("mcp__db__drop"), echo)
    model.on("git", call("mcp__git__drop"), echo)
    model.on("denied", call("mcp__db__spawn"), echo)
    model.on("write", call("read_file", path="a.txt"), call("write_file", path="a.txt", content="new\n"), echo)
    model.on("unsure", call("clarify", question="Which?"), echo)
    editor = Editor(world, "--yolo")
    session = editor.open()

    def in_mode(mode):
        editor.request("session/set_mode", sessionId=session, modeId=mode)

    def drops(server):
        return len(world.logged(server, "effect"))

    editor.prompt(session, "db")
    assert (editor.said(), editor.sent(ASKED)) == ("dropped", [])
    editor.prompt(session, "denied")
    assert "approvals.deny" in editor.said()

    in_mode("default")
    editor.answer = lambda _: None
    both = editor.begin(session, "both")
    editor.until(lambda: len(editor.sent(ASKED)) == 2)
    choices = {"Sub-agent 1.1: `mcp__db__drop`": "reject_once", "Sub-agent 1.2: `mcp__git__drop`": "allow_always"}
    for request in [message for message in reversed(editor.heard) if message.get("method") == ASKED]:
        card = request["params"]["toolCall"]
        assert request["params"]["sessionId"] == session
        assert editor.cards()[card["title"]]["status"] == "pending"
        editor.write(id=request["id"], result=choose(choices[card["title"]]))
    editor.result(both)
    assert [editor.cards()[title]["status"] for title in choices] == ["failed", "completed"]
    assert (drops("db"), drops("git")) == (1, 1)
    editor.prompt(session, "git")
    assert (drops("git"), editor.sent(ASKED)) == (2, [])

    for unclear in ({"outcome": {"outcome": "cancelled"}}, choose("sure"), {}):
        editor.answer = lambda _, result=unclear: result
        editor.prompt(session, "db")
        assert "did not approve" in editor.said()
    editor.answer = lambda _: editor.cancel(session)
    assert editor.prompt(session, "db") == "cancelled"
    assert drops("db") == 1

    in_mode("ask_first")
    editor.answer = lambda _: choose("reject_once")
    editor.prompt(session, "write")
    (request,) = editor.sent(ASKED)
    assert {"oldText": "old\n", "newText": "new\n"}.items() <= request["toolCall"]["content"][1].items()
    assert (world.workspace / "a.txt").read_text() == "old\n"
    in_mode("default")
    editor.prompt(session, "write")
    assert ((world.workspace / "a.txt").read_text(), editor.sent(ASKED)) == ("new\n", [])

    editor.prompt(session, "unsure")
    assert "End your reply with it" in json.loads(editor.said())[0]["answer"]
    editor.close()
