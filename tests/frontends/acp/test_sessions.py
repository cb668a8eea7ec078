"""Sessions, through the real command."""

import json
import signal

import pytest
from aiohttp import web

from support.acp_client import Editor, RefusedError, own_server
from support.model import call, delegate, echo, pause, say, text_of
from support.world import is_alive, wait_for


def test_configured_and_supplied_servers_reach_children_and_the_supplied_end_with_their_session(world, model):
    world.server("db")
    world.environment["MY_TOKEN"] = "not-for-the-editor"
    (world.workspace / "AGENTS.md").write_text("Mind the gap.")
    model.on("lead", call("mcp__db__grow", name="new"), delegate("child"), lambda r: r.children[0]["summary"])
    model.on("child", call("mcp__db__echo", text="db") + call("mcp__ide__echo", text="ide"), echo)
    model.on("look", call("mcp__ide__environment"), echo)
    model.on("try", call("mcp__ide__echo"), echo)
    editor = Editor(world)
    first = editor.open(own_server(world, "ide", WHO="first", TAKE="${MY_TOKEN} $${x}"))
    second = editor.open(own_server(world, "ide", WHO="second"))
    bare = editor.open({"name": "hollow", "command": "", "args": [], "env": []})

    assert editor.prompt(first, "lead") == "end_turn"
    assert editor.said() == "db\nide"
    assert "Mind the gap." in text_of(model.sent("child")[0].messages[0])
    child = editor.cards()["Sub-agent 1.1: `child`"]
    assert (child["status"], child["content"][0]["content"]["text"]) == ("completed", "```\ndb\nide\n```")

    editor.prompt(first, "look")
    assert {"mcp__db__new", "mcp__ide__echo"} <= set(model.sent("look")[0].tools)
    assert {"WHO": "first", "TAKE": "${MY_TOKEN} $${x}"}.items() <= json.loads(editor.said()).items()
    editor.prompt(second, "look")
    assert json.loads(editor.said())["WHO"] == "second"
    editor.prompt(bare, "try")
    assert "'hollow' is left out" in editor.said()
    assert "not among this task's tools" in editor.said()

    one, two = (start["pid"] for start in world.logged("ide", "start"))
    (shared,) = (start["pid"] for start in world.logged("db", "start"))
    editor.request("session/close", sessionId=first)
    wait_for(lambda: not is_alive(one))
    assert is_alive(two) and is_alive(shared)
    editor.close()
    wait_for(lambda: not is_alive(two) and not is_alive(shared))


def test_a_session_outlives_cancels_failures_and_bad_requests(world, model):
    model.on("slow", delegate("sleep"))
    model.on("sleep", pause(100))
    model.on("quick", "done")
    model.on("denied", lambda _: web.Response(status=401, text="bad key"))
    model.on("endless", lambda r: call("terminal", command=f"cat; echo out {r.step}"))
    editor = Editor(world, "--max-turns", 2)
    session = editor.open()

    slow = editor.begin(session, "slow")
    wait_for(lambda: model.sent("sleep"))
    queued = editor.begin(session, "quick, but cancelled while it waits")
    editor.cancel(session)
    again = editor.begin(session, "quick")
    assert editor.result(slow) == editor.result(queued) == {"stopReason": "cancelled"}
    assert [card["status"] for card in editor.cards().values()] == ["failed", "failed"]
    editor.heard.clear()
    assert editor.result(again) == {"stopReason": "end_turn"}
    assert (editor.said(), editor.cards(), len(model.sent("quick"))) == ("done", {}, 1)

    withdrawn = editor.begin(session, "sleep again")
    wait_for(lambda: model.sent("sleep again"))
    editor.write(method="$/cancel_request", params={"requestId": withdrawn})
    with pytest.raises(RefusedError, match="cancelled"):
        editor.result(withdrawn)
    wait_for(lambda: not model.in_flight)

    assert editor.prompt(session, "endless") == "max_turn_requests"
    assert "raise --max-turns" in editor.said()
    assert "out 0" in editor.cards()["Run `cat; echo out 0`"]["content"][0]["content"]["text"]
    for cause, request in {
        "401": lambda: editor.prompt(session, "denied"),
        "the prompt is empty": lambda: editor.prompt(session, " "),
        "not found": lambda: editor.prompt("nobody", "quick"),
        "Resource": lambda: editor.open(method="session/load", sessionId="nobody"),
        "absolute path": lambda: editor.open(cwd="workspace"),
        "there are: ask_first": lambda: editor.request("session/set_mode", sessionId=session, modeId="wild"),
    }.items():
        with pytest.raises(RefusedError, match=cause):
            request()
    editor.process.stdin.write("not json\n\n[1]\n" + "[" * 100_000 + "\n" + '"' + "x" * 64_000_000 + '"\n')
    assert editor.prompt(session, "quick \ud83d") == "end_turn"
    assert [m["error"]["code"] for m in editor.heard if "error" in m] == [-32700, -32600, -32700, -32700]
    assert "over the limit" in editor.errors

    editor.begin(session, "sleep for good")
    wait_for(lambda: model.sent("sleep for good"))
    editor.process.send_signal(signal.SIGTERM)
    assert editor.process.wait(30) == 128 + signal.SIGTERM
    assert "Traceback" not in editor.errors


def test_after_a_crash_a_session_is_listed_replayed_and_carried_on(world, model):
    world.config["model"] |= {"context_length": 64_000, "price": {"input": 1000, "output": 5000}}
    (world.workspace / "a.txt").write_text("old\n")
    todos = [{"id": "1", "content": "Edit"}, {"id": "2", "content": "Never", "status": "cancelled"}]
    model.on(
        "edit",
        say("Looking. ") + call("todo_list", todos=todos) + call("read_file", path="a.txt"),
        call("write_file", path="a.txt", content="new\n") + call("write_file", path="b.txt", content="one\n"),
        call("patch", path="b.txt", old_string="one", new_string="two") + delegate("quick"),
        "Edited.",
    )
    model.on("quick", "done")
    model.on("slow", delegate("sleep"))
    model.on("sleep", pause(100))
    editor = Editor(world)
    other, session = editor.open(cwd=str(world.folder)), editor.open()
    editor.prompt(other, "quick")
    editor.prompt(session, "edit")
    cards, (*_, usage) = editor.cards(), editor.updates("usage_update")
    assert editor.said() == "Looking. Edited."
    assert editor.updates("plan")[0]["entries"] == [{"content": "Edit", "priority": "medium", "status": "pending"}]
    assert [cards[title]["content"] for title in ("Write `a.txt`", "Write `b.txt`", "Edit `b.txt`")] == [
        [{"type": "diff", "path": str(world.workspace / "a.txt"), "oldText": "old\n", "newText": "new\n"}],
        [{"type": "diff", "path": str(world.workspace / "b.txt"), "newText": "one\n"}],
        [{"type": "diff", "path": str(world.workspace / "b.txt"), "oldText": "one", "newText": "two"}],
    ]
    assert (usage["used"], usage["size"], usage["cumulativeUsage"]["totalTokens"]) == (120, 64_000, 600)
    assert usage["cost"] == {"amount": pytest.approx(1), "currency": "USD"}
    editor.begin(session, "slow")
    wait_for(lambda: model.sent("sleep"))
    editor.process.kill()
    editor.process.wait()

    editor = Editor(world)
    assert [entry["sessionId"] for entry in editor.request("session/list")["sessions"]] == [session, other]
    (listed,) = editor.request("session/list", cwd=str(world.workspace))["sessions"]
    assert (listed["sessionId"], listed["title"]) == (session, "edit")
    editor.open(method="session/load", sessionId=session)
    assert [update["content"]["text"] for update in editor.updates("user_message_chunk")] == ["edit", "slow"]
    assert editor.said() == "Looking. Edited."
    assert all(editor.cards()[title] == card for title, card in cards.items() if title != "Delegate")
    assert editor.cards()["Delegate"]["status"] == "failed"

    editor.heard.clear()
    editor.open(method="session/resume", sessionId=session)
    assert not editor.sent("session/update")
    assert editor.prompt(session, "quick again") == "end_turn"
    assert "Edited." in map(text_of, model.sent("quick again")[0].messages)
    assert editor.updates("usage_update")[-1]["cumulativeUsage"]["totalTokens"] == 840

    left = editor.begin(session, "sleep again")
    wait_for(lambda: model.sent("sleep again"))
    editor.close()
    assert editor.result(left) == {"stopReason": "cancelled"}
