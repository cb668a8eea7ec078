"""The race counts a run only if the work was done, so its judge has to be right."""

from dataclasses import replace

from benchmarks.workloads import PROMPT, Workload

WORK = Workload(servers=2, children=3, calls=2)


async def answer_to(world, script):
    world.config = WORK.config(world.model)
    script.script(world.model)
    return (await world.run(PROMPT, toolsets=WORK.toolsets)).text


async def test_work_that_is_done_is_counted(world):
    assert await answer_to(world, WORK) == WORK.answer


async def test_children_whose_calls_fail_are_not(world):
    assert await answer_to(world, replace(WORK, servers=3, calls=3)) == "[done: 0 children]"
