import pytest

from retinue import Image
from retinue.runs.endings import Ending
from retinue.runs.repeats import Repeats
from support.model import call


async def test_an_agent_that_repeats_one_call_is_told_and_then_stopped(world, model):
    world.server("db")
    model.on("go", call("mcp__db__echo", text="same"))
    result = await world.run("go", toolsets="db")
    assert ["Do something else" in text for text in model.requests[-1].results] == [False, False, True, True, True]
    assert (result.status, result.tool_calls) == ("failed", 6)
    assert "mcp__db__echo" in result.error


async def test_asking_after_sub_agents_is_polling(world, model):
    model.on("go", *[call("delegate_task", action="list")] * 8, "done")
    assert (await world.run("go", toolsets="delegation")).text == "done"


def play(turn):
    repeats = Repeats()
    for number in range(20):
        repeats.next_turn()
        for noted in turn(number):
            repeats.note(*noted)
        repeats.check()
    return "went on"


SAME = ("status", "{}", "running", 0)


@pytest.mark.parametrize(
    "turn",
    [
        lambda n: [("status", "{}", f"{n}%", 0)],
        lambda n: [("wait", "{}", "running", 30)],
        lambda n: [SAME, ("sleep", "{}", "slept", 5)],
        lambda n: [SAME, ("read", f'{{"page":{n}}}', "text", 0)],
    ],
    ids=["a new result", "a slow call", "a wait beside it", "new work beside it"],
)
def test_waiting_and_progress_are_no_loop(turn):
    assert play(turn) == "went on"


def test_the_same_two_calls_in_every_turn_are_a_loop():
    with pytest.raises(Ending):
        play(lambda n: [SAME, ("other", "{}", "same", 0)])


async def test_a_new_image_each_time_is_no_loop(world, model):
    pages = (Image(media_type="image/png", data=f"aW1{letter}") for letter in "abcdefg")
    model.on("go", *[call("next_page")] * 7, "done")
    async with world.orchestrator() as orchestrator:
        orchestrator.tool("book", name="next_page")(lambda: next(pages))
        result = await orchestrator.run("go", toolsets="book")
    assert (result.error, result.text) == (None, "done")
