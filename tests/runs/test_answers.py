import pytest

from retinue.runs.answers import Accepted, Judge
from retinue.runs.endings import Ending
from retinue.runs.parsers import Parsers
from retinue_protocol.conversation import Reply

TOOLS = {"read_file"}
CALL = '{"name": "read_file", "arguments": {"path": "a"}}'


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"```json\n{CALL}\n```",
        f"[TOOL_CALLS] [{CALL}]",
        f"Let me look.\n<tool_call>\n{CALL}\n</tool_call>",
        "<tool_call>\n<function=read_file>",
    ],
)
def test_a_call_written_as_text_is_corrected_twice_and_then_fails(text):
    judge = Judge(None)
    for _ in range(2):
        assert "nothing ran" in judge.verdict(Reply(text=text), TOOLS)
    with pytest.raises(Ending) as caught:
        judge.verdict(Reply(text=text), TOOLS)
    assert "--jinja" in caught.value.reason


@pytest.mark.parametrize(
    "text", ['{"name": "read_file", "uses": 3}', f"Call it like this: {CALL}", CALL.replace("read_file", "other")]
)
def test_an_answer_about_a_tool_is_an_answer(text):
    assert Judge(None).verdict(Reply(text=text), TOOLS) == Accepted(text)


async def test_a_flood_of_white_space_does_not_hang_the_judge():
    flood = "\n" * 300_000
    assert "schema" in Judge(await Parsers().get({})).verdict(Reply(text=f"{flood}```{flood}x"), TOOLS)


def test_a_cut_off_answer_is_continued_and_joined():
    judge = Judge(None)
    assert "cut off" in judge.verdict(Reply(text="The begin", stop="cut_off"), TOOLS)
    assert judge.verdict(Reply(text="ning."), TOOLS) == Accepted("The beginning.")


def test_a_refusal_is_a_failure():
    with pytest.raises(Ending):
        Judge(None).verdict(Reply(text="I can't.", stop="refused"), TOOLS)


async def test_an_empty_answer_fails_and_a_bare_claim_shows_that_no_tool_ran(world, model):
    model.on("empty", " ")
    model.on("claim", "I wrote the file.")
    async with world.orchestrator() as orchestrator:
        empty, claim = await orchestrator.map(["empty", "claim"], toolsets=[])
    assert (empty.status, empty.error, empty.usage.requests) == ("failed", "the model gave an empty answer", 3)
    assert (claim.status, claim.tool_calls) == ("completed", 0)
