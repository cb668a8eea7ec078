import gc
import json
import subprocess
import sys

import anyio
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel

from retinue import Blocking, ToolContext, ToolError, UsageError
from support.model import call, delegate, echo, pause, say
from support.world import is_alive, until, workers_of


def test_importing_does_nothing_and_a_run_leaves_the_hosts_process_as_it_was(world, model):
    model.on("go", "done")
    world.server("db")
    program = f"""
import logging, os, signal, sys
import retinue
assert not {{"pydantic", "zmq", "anyio", "mcp"}} & set(sys.modules)
def state():
    return [signal.getsignal(n) for n in signal.valid_signals()], list(logging.root.handlers), dict(os.environ)
before = state()
with retinue.Blocking(retinue.Orchestrator.from_config({world.config!r})) as orchestrator:
    print(orchestrator.run("go").text)
    assert state() == before
"""
    (world.folder / "host.py").write_text(program)  # with no main guard
    done = subprocess.run(
        [sys.executable, world.folder / "host.py"], env=world.environment, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("done\n", "")


async def test_functions_get_schemas_validation_and_the_runs_context(world, model):
    class Line(BaseModel):
        price: float

    calls = call("total", lines=[{"price": 2}], copy=3) + call("total", lines="none") + call("whose") + call("fails")
    model.on("go", calls, lambda r: json.dumps(r.last_results))
    async with world.orchestrator() as orchestrator:

        @orchestrator.tool(toolset="shop")
        def total(lines: list[Line], copy: int = 1) -> float:
            """Add the lines up."""
            return copy * sum(line.price for line in lines)

        @orchestrator.tool(toolset="shop")
        async def whose(caller: ToolContext) -> dict:
            return {"user": caller.context, "folder": caller.workspace.name}

        @orchestrator.tool(toolset="shop")
        def fails():
            raise ToolError("no such order")

        results = await anyio.gather(
            orchestrator.run("go", toolsets=["shop"], context="first"),
            orchestrator.run("go", toolsets=["shop"], context="second", workspace=world.folder),
        )
        with pytest.raises(UsageError, match="'read_file' is taken"):
            orchestrator.tool(name="read_file")(fails)
    first, second = (json.loads(result.text) for result in results)
    assert first[0] == "6.0"
    assert "lines: Input should be a valid list" in first[1]
    assert json.loads(first[2]) == {"user": "first", "folder": "workspace"}
    assert json.loads(second[2]) == {"user": "second", "folder": world.folder.name}
    assert first[3] == "Error: no such order"
    tools = model.requests[0].tools
    assert (tools["total"]["description"], tools["total"]["parameters"]["required"]) == ("Add the lines up.", ["lines"])
    assert tools["whose"]["parameters"]["properties"] == {}


async def test_a_handle_streams_text_and_steers(world, model):
    steered = []

    async def once_steered(_):
        await until(lambda: steered)
        return "first thoughts"

    model.on("go", once_steered, lambda r: f"heard: {r.messages[-1]['content']}")
    async with world.orchestrator() as orchestrator:
        handle, text = orchestrator.submit("go"), ""

        async def steer():
            await until(lambda: model.requests)
            steered.append(handle.steer("think again"))

        async with anyio.create_task_group() as group:
            group.start_soon(steer)
            async for event in handle.events(text=True):
                text += event.text if event.type == "text_streamed" else ""
        with pytest.raises(UsageError, match="no task 1 that is still going"):
            handle.steer("too late")
    assert ((await handle).text, text) == ("heard: think again", "first thoughtsheard: think again")


async def test_a_conversation_survives_a_cancelled_call_and_a_restart(world, model):
    world.server("db")
    model.on("one", "first answer")
    model.on("two", call("mcp__db__effect", name="slow", wait=300))
    model.on("three", "third answer")
    async with world.orchestrator() as orchestrator, orchestrator.conversation("mine") as chat:
        await chat.run("one")
        handle = chat.submit("two")
        await until(lambda: world.logged("db", "effect"))
        handle.cancel()
        await handle
    async with world.orchestrator() as orchestrator, orchestrator.conversation("mine") as chat:
        await chat.run("three")
    messages = model.sent("three")[0].messages
    assert [message["role"] for message in messages] == [
        "system",
        "user",
        "assistant",
        "user",
        "assistant",
        "tool",
        "user",
    ]
    assert "outcome is unknown" in messages[5]["content"]


async def test_servers_start_when_first_needed_and_come_and_go_while_running(world, model):
    world.server("late")
    world.server("own")
    entries = world.config.pop("mcp_servers")
    model.on("go", lambda r: " ".join(sorted({name.split("__")[1] for name in r.tools if "__" in name})) or "none")
    async with world.orchestrator() as orchestrator:
        orchestrator.add_server("late", entries["late"])
        assert (await orchestrator.run("go", toolsets=["delegation"])).text == "none"
        assert not world.logged("late", "start")
        async with orchestrator.conversation(servers={"own": entries["own"]}) as chat:
            assert (await chat.run("go")).text == "late own"
            assert (await orchestrator.run("go")).text == "late"
        orchestrator.remove_server("late")
        assert (await orchestrator.run("go")).text == "none"
        await until(lambda: not any(is_alive(world.logged(name, "start")[0]["pid"]) for name in entries))


async def test_only_narrows_the_selection_and_starts_fewer_servers(world, model):
    world.server("git")
    world.server("db")
    model.on("go", "done")
    result = await world.run("go", toolsets=["git", "db"], only=["git", "terminal"])
    assert (result.toolsets, result.degraded) == (("mcp-git",), True)
    assert not world.logged("db", "start")


@pytest.mark.parametrize(("settings", "strict"), [({"required": True}, False), ({}, True)])
async def test_strict_or_required_stops_before_any_model_call(world, model, settings, strict):
    world.config["mcp_servers"] = {"gone": {"command": "no-such-program", **settings}}
    with pytest.raises(UsageError, match="no-such-program"):
        await world.run("go", strict=strict)
    assert not model.requests


async def test_two_orchestrators_share_a_process_and_the_callers_error_comes_out_unwrapped(world, model):
    model.on("go", lambda r: " ".join(r.tools))
    with pytest.raises(KeyError):
        async with world.orchestrator() as first, world.orchestrator() as second:
            first.tool(name="only_in_first")(lambda: None)
            assert "only_in_first" in (await first.run("go")).text
            assert "only_in_first" not in (await second.run("go")).text
            raise KeyError
    assert not workers_of()


async def test_the_blocking_wrapper_works_under_a_running_loop_as_in_a_notebook(world, model):
    model.on("go", call("double", n=4), echo)
    with Blocking(world.orchestrator()) as orchestrator:

        @orchestrator.tool()
        def double(n: int) -> int:
            return 2 * n

        assert [result.text for result in orchestrator.map(["go", "go"])] == ["8", "8"]


async def test_spans_follow_the_tree(world, model):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    model.on("lead", delegate("job"), "done")
    model.on("job", pause(0.01) + say("fine"))
    with provider.get_tracer("host").start_as_current_span("request"):
        await world.run("lead")
    spans = exporter.get_finished_spans()
    async with world.orchestrator() as orchestrator:
        orchestrator.submit("job")
    async with world.orchestrator() as orchestrator:
        await (await orchestrator.resume())
    assert [span.name for span in exporter.get_finished_spans()[-2:]] == ["chat test-model", "invoke_agent agent"]
    provider.shutdown()
    names = {span.context.span_id: span.name for span in spans}
    assert {(span.name, span.parent and names[span.parent.span_id]) for span in spans} == {
        ("request", None),
        ("invoke_agent agent", "request"),
        ("chat test-model", "invoke_agent agent"),
        ("execute_tool delegate_task", "invoke_agent agent"),
        ("invoke_agent sub-agent", "execute_tool delegate_task"),
        ("chat test-model", "invoke_agent sub-agent"),
    }
    assert next(span for span in spans if span.name == "chat test-model").attributes["gen_ai.usage.input_tokens"] == 100


async def test_a_long_lived_orchestrator_keeps_nothing_of_finished_runs(world, model):
    world.server("db")
    model.on("lead", delegate(*["job"] * 20), "done")
    model.on("job", call("mcp__db__echo", text="x"), echo)
    async with world.orchestrator() as orchestrator:

        async def objects_after(runs):
            for _ in range(runs):
                await orchestrator.run("lead")
            await anyio.sleep(0.3)
            model.requests.clear()
            gc.collect()
            return sum(
                type(thing).__module__.startswith(("retinue", "anyio", "mcp"))
                for thing in gc.get_objects()
                if isinstance(type(thing).__module__, str)
            )

        assert await objects_after(2) + 50 > await objects_after(10)
