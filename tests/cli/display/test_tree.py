import io

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from retinue import Result, Task, events
from retinue.cli.display.board import Board
from retinue.cli.display.tree import Tree
from retinue_protocol.conversation import Call

TEXT = st.text(
    st.sampled_from("a [/]日👩\u0301\n\r\t\x1b\x9b\x07\u202e\u2028") | st.characters(codec="utf-8"), max_size=60
)
TASKS = st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["queued", "running", "failed"]), TEXT), max_size=30)


def board_of(tasks):
    board = Board()
    board.add(events.TaskCreated(task_id="1", task=Task(goal="Lead")))
    for number, (parent, state, text) in enumerate(tasks):
        parent_id = list(board.rows)[parent % len(board.rows)]
        of = {"task_id": f"{parent_id}.{number}", "at": 1.0}
        board.add(events.TaskCreated(**of, parent_id=parent_id, task=Task(goal=f"g{text}")))
        if state == "running":
            board.add(events.AttemptStarted(**of, worker="w", toolsets=()))
            board.add(events.CallStarted(**of, call=Call(id="c", name=text, arguments=text)))
        elif state == "failed":
            result = Result(run_id="", task_id=of["task_id"], status="failed", text="", error=text)
            board.add(events.TaskFinished(**of, result=result))
    return board


@settings(max_examples=60)
@given(TASKS, st.integers(1, 200), st.integers(1, 30))
def test_a_frame_fits_any_terminal_and_holds_no_control_character(tasks, width, height):
    frame = Tree(board_of(tasks), io.StringIO()).frame(2.0, width, height)
    if tasks:
        assert len(frame) == min(len(tasks) + 2, height)
    for line in frame:
        assert cell_len(line) <= width
        assert not set(line) & set("\n\r\t\x1b\x9b\x07\u202e\u2028")


def test_time_between_an_interruption_and_the_resume_does_not_count():
    board = board_of([(0, "running", "tool")])
    board.add(events.RunResumed(at=1000))
    assert board.seconds(1002) == 3
    assert (board.rows["1.0"].state, board.rows["1.0"].current_call) == ("queued", "")
