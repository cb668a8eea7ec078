import json
import signal
from datetime import UTC, datetime, timedelta

import anyio
import pytest

from retinue import UsageError
from retinue.frontends.cron import Job
from support.model import call, echo, pause, say
from support.service import Service
from support.world import until, wait_for


def minutes_ago(minutes):
    return (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()


def test_a_job_is_run_by_name_with_its_own_toolsets_and_folder(world, model):
    world.server("db")
    world.server("docs")
    (folder := world.folder / "reports").mkdir()
    (folder / "today.txt").write_text("all is well")
    world.environment |= {"REPORTS": str(folder), "TZ": "America/Lima"}
    job = {"schedule": "0 7 * * *", "prompt": "report", "enabled_toolsets": ["file", "db"], "workdir": "${REPORTS}"}
    world.config["cron"] = {"report": job | {"timezone": "Asia/Tokyo"}, "off": job | {"enabled": False}}
    model.on("report", call("read_file", path="today.txt"), echo)

    done = world.cli("cron", "run", "report")
    assert done.returncode == 0 and "all is well" in done.stdout
    assert "mcp__db__echo" in model.requests[0].tools and "terminal" not in model.requests[0].tools
    assert not world.logged("docs", "start")

    report, off = json.loads(world.cli("cron", "list", "--json").stdout)
    assert report["next_run"].endswith("T07:00:00+09:00") and report["last_run"]["status"] == "completed"
    assert (off["timezone"], off["next_run"], off["last_run"]) == ("America/Lima", None, None)
    table = world.cli("cron").stdout.splitlines()
    assert table[1].endswith(f"07:00  {report['last_run']['id']} completed") and "disabled" in table[2]


async def test_an_unknown_or_disabled_job_is_refused(world):
    world.config["cron"] = {"report": {"schedule": "@daily", "prompt": "x", "enabled": False}}
    async with world.orchestrator() as orchestrator:
        with pytest.raises(UsageError, match="did you mean 'report'"):
            Job(orchestrator, "reprot")
        with pytest.raises(UsageError, match="enabled: true"):
            await Job(orchestrator, "report").start()


def test_a_service_keeps_the_schedules_without_overlap_and_across_a_crash(world, model):
    world.server("db")
    world.server("unused")
    world.config["cron"] = {
        "slow": {"schedule": "every 1s", "prompt": "slow", "enabled_toolsets": ["db"]},
        "quick": {"schedule": "every 1s", "prompt": "quick", "enabled_toolsets": []},
        "broken": {"schedule": "every 1s", "prompt": "broken", "enabled_toolsets": ["bd"]},
        "just-missed": {"schedule": minutes_ago(1), "prompt": "just missed", "enabled_toolsets": ["db"]},
        "long-past": {"schedule": minutes_ago(11), "prompt": "long past", "enabled_toolsets": []},
    }
    is_held = True
    model.on("slow", call("mcp__db__effect", name="x"), lambda _: pause(60) if is_held else say("done"))
    model.on("quick", "done")
    model.on("just missed", call("mcp__db__echo", text="x"), "done")
    service = Service(world, "-t", "todo", "--block", "mcp__db__drop")
    wait_for(lambda: len(model.sent("slow")) == 2 and service.log.count("job quick: run") >= 3)
    wait_for(lambda: "job just-missed: run" in service.log)
    (held,) = service.get("/v1/runs?label=cron:slow")
    refused = world.cli("cron", "run", "slow")
    assert refused.returncode == 2 and f"running already, as {held['id']}" in refused.stderr
    assert "job broken: not started: no valid toolset" in service.log
    assert "mcp__db__drop" not in model.sent("slow")[0].tools and not world.logged("unused", "start")

    service.restart(signal.SIGKILL)
    wait_for(lambda: len(model.sent("slow")) == 3)
    assert service.get("/v1/runs?label=cron:slow") == [held] and len(world.logged("db", "effect")) == 1
    is_held = False
    service.request(f"/v1/runs/{held['id']}/cancel", b"")
    wait_for(lambda: len(service.get("/v1/runs?label=cron:slow")) > 1)
    assert len(service.get("/v1/runs?label=cron:just-missed")) == 1 and not model.sent("long past")


async def test_a_schedule_gives_way_to_a_command_and_only_one_of_a_race_starts(world, model):
    world.config["cron"] = {"sync": {"schedule": "every 1s", "prompt": "sync", "enabled_toolsets": []}}
    model.on("sync", pause(60))
    started, log = [], []

    async def start(orchestrator):
        try:
            started.append(await Job(orchestrator, "sync").start())
        except UsageError as error:
            log.append(str(error))

    async with world.orchestrator() as one, world.orchestrator() as other, anyio.create_task_group() as group:
        await anyio.gather(start(one), start(other), start(one))
        assert len(started) == 1 and all("running already" in line for line in log)
        group.start_soon(Job(other, "sync").keep_schedule, None, log.append)
        await until(lambda: len(log) == 3)
        assert started[0].id in log[2] and len(await one.runs()) == 1
        group.cancel()
    async with world.orchestrator() as orchestrator:
        assert await Job(orchestrator, "sync").resume(log.append) is None
        assert (await orchestrator.runs())[0].status == "interrupted"
