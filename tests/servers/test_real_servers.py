"""Servers that other people wrote."""

import asyncio
import json
import re
import subprocess

import pytest

from retinue import Answer
from support import npm
from support.host import Caller, configure, hosting
from support.model import call, echo
from support.programs import need
from support.world import SCRIPTS, until, wait_for


def from_npm(world, npm_path, name, *arguments, **variables):
    configure(world, command=f"mcp-server-{name}", args=list(map(str, arguments)), env={"PATH": npm_path, **variables})


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
def everything(request, world, npm_path):
    if request.param == "stdio":
        yield from_npm(world, npm_path, "everything")
        return
    command = [npm.BIN / "node", "-r", npm.FOLDER / "loopback.cjs", npm.BIN / "mcp-server-everything", request.param]
    with (log := world.folder / "everything.log").open("w") as output:
        process = subprocess.Popen(command, env={}, stdout=output, stderr=output)
    try:
        port = wait_for(lambda: re.search(r"^port (\d+)\n", log.read_text(), re.MULTILINE))[1]
        yield configure(world, url=f"http://127.0.0.1:{port}/{'sse' if request.param == 'sse' else 'mcp'}", roots=["."])
    finally:
        process.kill()
        process.wait()


async def test_everything_on_each_transport(world, everything):
    async with hosting(world) as host:
        assert (host.status.error, host.status.dropped) == (None, ())
        assert "Everything" in host.status.instructions
        assert "is 5" in await host.text("get-sum", a=2, b=3)
        assert "number" in await host.error("get-sum", a="two", b=3)
        assert [image.media_type for image in (await host.call("get-tiny-image")).images] == ["image/png"]
        assert "temperature" in json.loads(await host.text("get-structured-content", location="Chicago"))
        assert "[link to the resource demo://" in await host.text("get-resource-links", count=1)
        assert (await host.call("get-resource-reference", resourceType="Blob")).attachments

        uri = json.loads((await host.text("list_resources")).splitlines()[0])["uri"]
        assert (await host.text("read_resource", uri=uri)).startswith(f"[resource {uri}]\n#")
        assert "args-prompt" in await host.text("list_prompts")
        assert "Oslo" in await host.text("get_prompt", name="args-prompt", arguments={"city": "Oslo"})
        assert "do not fit" in await host.error("read_resource")

        caller = Caller(answer=Answer(accepted=True, values={"name": "a-test-name"}))
        await host.text("trigger-long-running-operation", caller, duration=0.2, steps=2)
        assert caller.steps[0][:2] == (1, 2)
        await until(lambda: {"trigger-elicitation-request", "get-roots-list"} <= host.tools.keys())
        assert "a-test-name" in await host.text("trigger-elicitation-request", caller)
        assert world.workspace.as_uri() in await host.text("get-roots-list")


async def test_a_thousand_calls_from_a_hundred_agents_each_reach_their_caller(world, model, npm_path):
    def five_calls(request):
        steps = [call("mcp__it__echo", message=f"{request.goal}/{request.step * 5 + n}") for n in range(5)]
        return sum(steps[1:], steps[0])

    from_npm(world, npm_path, "everything")
    world.config["delegation"] = {"max_concurrent_children": 100}
    everybody = asyncio.Barrier(100)

    async def when_all_are_running(request):
        await everybody.wait()
        return five_calls(request)

    model.on("job", when_all_are_running, five_calls, lambda request: "\n".join(request.results))
    async with world.orchestrator(workers=1) as orchestrator:
        results = await orchestrator.map([f"job {n}" for n in range(100)], toolsets=["it"])
    assert [r.text.splitlines() for r in results] == [[f"Echo: job {n}/{m}" for m in range(10)] for n in range(100)]


async def test_filesystem_keeps_to_the_folder_that_it_was_given(world, npm_path):
    (allowed := world.folder / "allowed").mkdir()
    (outside := world.workspace / "outside.txt").write_text("private")
    from_npm(world, npm_path, "filesystem", allowed)
    async with hosting(world) as host:
        await host.text("write_file", path=str(allowed / "a.txt"), content="héllo")
        assert await host.text("read_text_file", path=str(allowed / "a.txt")) == "héllo"
        assert "Access denied" in await host.error("read_text_file", path=str(outside))
        assert host.tools["read_text_file"].read_only and host.tools["write_file"].destructive


async def test_memory_keeps_what_one_agent_wrote_for_another(world, npm_path):
    from_npm(world, npm_path, "memory", MEMORY_FILE_PATH=str(world.folder / "memory.jsonl"))
    entity = {"name": "bus", "entityType": "part", "observations": ["carries calls"]}
    async with hosting(world) as host:
        await host.text("create_entities", Caller(task_id="a"), entities=[entity])
        assert json.loads(await host.text("search_nodes", Caller(task_id="b"), query="carries"))["entities"] == [entity]


async def test_git_reports_a_real_commit(world, model):
    git = [need("git"), "-C", world.workspace, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "The first commit"]):
        subprocess.run([*git, *words], check=True, env=world.environment)
    configure(world, "git", command=str(SCRIPTS / "mcp-server-git"))
    model.on("go", call("mcp__git__git_log", repo_path=str(world.workspace)), echo)
    assert "The first commit" in (await world.run("go", toolsets=["git"])).text


async def test_resources_can_be_switched_off_also_in_a_lazy_servers_cached_listing(world, npm_path):
    from_npm(world, npm_path, "everything")
    for tools, offered in [({}, {"read_resource", "get_prompt"}), ({"resources": False}, {"get_prompt"})]:
        world.config["mcp_servers"]["it"] |= {"lazy": True, "tools": tools}
        async with hosting(world) as host:
            assert host.tools.keys() & {"read_resource", "get_prompt"} == offered
