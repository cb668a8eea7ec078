import anyio

from retinue.runs.attempt import Attempt
from retinue_protocol.conversation import Call


async def test_a_tool_is_not_waited_for_on_a_worker_that_is_already_lost():
    attempt = Attempt("task", 1, peer=None)
    attempt.lose("it died while a person was asked about the worktree's set-up")
    with anyio.fail_after(10):
        assert await attempt.run_tool(Call(id="setup", name="terminal", arguments="{}"), None, {}, True) is None
