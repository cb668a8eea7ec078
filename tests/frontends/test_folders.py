"""A local server starts in the folder of the work, wherever the command was started."""

import signal

import psutil
import pytest

from support.acp_client import Editor, RefusedError
from support.model import call, echo, pause
from support.world import is_alive, wait_for


def folder_of(start):
    return psutil.Process(start["pid"]).cwd()


def test_an_editors_sessions_share_configured_servers_only_within_a_project(world, model):
    world.server("db")
    world.server("unselected")
    model.on("look", call("mcp__db__echo", text="seen"), echo)
    (other := world.folder / "other").mkdir()
    (link := world.folder / "link").symlink_to(world.workspace)
    editor = Editor(world, "-t", "db")
    sessions = [editor.open(cwd=str(folder)) for folder in (world.workspace, link, other)]
    for session in sessions:
        assert (editor.prompt(session, "look"), editor.said()) == ("end_turn", "seen")
    first, second = starts = world.logged("db", "start")
    assert list(map(folder_of, starts)) == [str(world.workspace), str(other)]

    editor.request("session/close", sessionId=sessions[0])
    editor.request("session/close", sessionId=sessions[2])
    wait_for(lambda: not is_alive(second["pid"]))
    assert is_alive(first["pid"]) and not world.logged("unselected", "start")
    editor.open(method="session/resume", sessionId=sessions[2], cwd=str(other))
    assert editor.prompt(sessions[2], "look again") == "end_turn"
    assert folder_of(world.logged("db", "start")[-1]) == str(other)
    editor.close()
    wait_for(lambda: not any(is_alive(start["pid"]) for start in world.logged("db", "start")))


def test_a_run_that_is_resumed_from_elsewhere_has_its_servers_in_its_workspace(world, model):
    world.server("db")
    model.on("work", pause(100))
    for words, folder in ((["-z", "work"], world.workspace), (["resume"], world.folder)):
        model.requests.clear()
        process = world.start(*words, cwd=folder)
        wait_for(lambda: model.requests)
        assert folder_of(world.logged("db", "start")[-1]) == str(world.workspace)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_a_project_that_cannot_open_spares_the_others_and_a_signal_ends_them_all(world, model):
    world.server("db")
    model.on("work", pause(100))
    (other := world.folder / "other").mkdir()
    editor = Editor(world)
    session = editor.open()
    (world.home / "config.yaml").write_text("model: [")
    with pytest.raises(RefusedError, match=r"config\.yaml"):
        editor.open(cwd=str(other))
    editor.begin(session, "work")
    wait_for(lambda: model.requests)
    processes = psutil.Process(editor.process.pid).children(recursive=True)
    editor.process.send_signal(signal.SIGTERM)
    assert (editor.process.wait(30), "Traceback" in editor.errors) == (128 + signal.SIGTERM, False)
    wait_for(lambda: not any(is_alive(process.pid) for process in processes))
