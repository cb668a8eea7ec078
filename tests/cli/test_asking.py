import sys

SCRIPT = """
import anyio
from retinue import Question
from retinue.cli.asking import terminal_asker

FIELDS = {"size": {"type": "integer"}, "tags": {"type": "array", "items": {"enum": ["a", "b"]}}, "note": {}}

async def main():
    ask = terminal_asker()
    print("ready")
    input()
    print((await ask(Question(kind="approval", text="Allow it?"))).accepted)
    print((await ask(Question(kind="clarify", text="Which?", choices=["red", "blue"]))).text)
    print((await ask(Question(kind="form", text="Fill in", form={"properties": FIELDS, "required": ["size"]}))).values)

anyio.run(main)
"""


def test_what_was_typed_ahead_approves_nothing_and_choices_and_forms_are_checked(world, terminal):
    (world.workspace / "ask.py").write_text(SCRIPT)
    terminal.start(f"{sys.executable} ask.py")
    terminal.shows("ready")
    terminal.press("Enter", "y", "Enter")
    steps = [("in this run?", ""), ("2. blue", "2"), ("[y/N]", "y"), ("size: ", "big"), ("is not integer", "7")]
    for cue, answer in [*steps, ("tags: ", "b, a"), ("note: ", "")]:
        terminal.shows(cue)
        terminal.type(answer)
    lines = terminal.shows("exit=0").splitlines()
    assert {"False", "blue", "{'size': 7, 'tags': ['b', 'a']}"} <= set(lines)
