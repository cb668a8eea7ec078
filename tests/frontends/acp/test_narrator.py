from retinue import Task, Usage, events
from retinue.frontends.acp.editor import Editor
from retinue.frontends.acp.narrator import Narrator
from retinue_protocol.conversation import Prompt, Reply


def said(*happenings):
    narrator = Narrator("s", Editor(None))
    created = events.TaskCreated(task_id="1", seq=1, task=Task(goal="go"))
    updates = [update for event in (created, *happenings) for _, update in narrator.live(event)]
    return "".join(update.content.text for update in updates if update.session_update == "agent_message_chunk")


def streamed(text, at):
    return events.TextStreamed(task_id="1", at=at, text=text)


def turn(text, at):
    rest = {"model": "m", "provider": "p", "usage": Usage(), "seconds": 0}
    return events.TurnFinished(task_id="1", seq=at, at=at, reply=Reply(text=text), **rest)


def test_an_editor_that_fell_behind_gets_each_word_once():
    assert said(streamed("one ", 1), turn("one two ", 3), streamed("two ", 2), turn("three", 4)) == "one two three"


def test_a_reply_to_background_results_starts_a_paragraph_and_a_continuation_does_not():
    def prompt(**fields):
        return events.PromptAdded(task_id="1", seq=3, at=3, prompt=Prompt(text="…"), **fields)

    assert said(turn("Started.", 2), prompt(delivers=("1.1",)), turn("Done.", 4)) == "Started.\n\nDone."
    assert said(turn("Cut o", 2), prompt(), turn("ff.", 4)) == "Cut off."
