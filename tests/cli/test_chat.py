import asyncio
import json
import stat
import threading

from aiohttp import web

from support.model import call, delegate, echo, say, text_of
from support.world import wait_for


def in_two_parts(go_on):
    """A reply whose second half waits for the test."""

    async def parts():
        for delta, stop in (({"content": "First half, "}, None), ({"content": "second\x1b[2J half."}, "stop")):
            yield f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta, 'finish_reason': stop}]})}\n\n".encode()
            while not go_on.is_set():
                await asyncio.sleep(0.01)
        yield b"data: [DONE]\n\n"

    return lambda _: web.Response(body=parts(), content_type="text/event-stream")


def test_a_chat_streams_survives_ctrl_c_asks_and_is_continued(world, model, terminal):
    world.server("a")
    go_on = threading.Event()
    model.on("Speak", in_two_parts(go_on))
    model.on("Hang", say("On it.") + call("mcp__a__effect", name="hung", wait=600))
    model.on("Drop", delegate("Remove it"), "Gone.")
    model.on("Remove", call("mcp__a__drop"), echo)
    model.on("Recall", "Recalled.")
    terminal.start("retinue chat -t a,delegation")
    terminal.shows("\n>")
    terminal.type("Speak")
    assert "second" not in terminal.shows("First half,")
    go_on.set()
    assert terminal.shows("\n>", 2).count("First half, second\\x1b[2J half.\ncompleted in") == 1

    terminal.type("Hang")
    terminal.shows("1 Hang  mcp__a__effect hung")
    terminal.press("C-c")
    assert "On it.\n· calls mcp__a__effect hung\ncancelled after" in terminal.shows("\n>", 3)

    terminal.type("Drop")
    terminal.shows("[a]lways in this chat?")
    terminal.type("a")
    terminal.shows("\n>", 4)
    terminal.press("Up")
    terminal.shows("> Drop", 2)
    terminal.press("Enter")
    assert terminal.shows("\n>", 5).count("asks:") == 1
    assert [entry["name"] for entry in world.logged("a", "effect")] == ["hung", "drop", "drop"]
    terminal.press("C-d")
    assert "Carry on with: retinue chat -c" in terminal.shows("exit=0")
    assert len(world.logged("a", "start")) == 1
    assert stat.S_IMODE((world.home / "chat-history").stat().st_mode) == 0o600

    terminal.start("retinue chat --continue -q Recall")
    terminal.shows("\n>", 2)
    request = model.sent("Recall")[0]
    prompts = [text_of(message) for message in request.messages if message["role"] == "user"]
    assert prompts == ["Speak", "Hang", "Drop", "Drop", "Recall"]
    assert "mcp__a__echo" in request.tools and "terminal" not in request.tools

    terminal.type("/new")
    terminal.shows("new conversation.\n\n>")
    terminal.type("Recall again")
    assert len(wait_for(lambda: model.sent("Recall again"))[0].messages) == 2


def test_a_script_continues_the_chat_of_its_own_folder(world, model):
    model.on("Turn", lambda request: str(len(request.messages)))
    assert world.cli("chat", stdin="Turn 1").stdout == "2\n"
    assert world.cli("chat", "-q", "Turn elsewhere", cwd=world.folder).stdout == "2\n"
    assert world.cli("chat", "-c", "--oneshot", "-q", "Turn 2").stdout == "4\n"
    assert text_of(model.requests[-1].messages[1]) == "Turn 1"
