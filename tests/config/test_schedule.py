from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from retinue import ConfigError, Orchestrator
from retinue.config.schedule import next_due

BERLIN = ZoneInfo("Europe/Berlin")


def due_times(schedule, start, count):
    found, at = [], datetime.fromisoformat(start).timestamp()
    while len(found) < count and (at := next_due(schedule, BERLIN, at)):
        found.append(datetime.fromtimestamp(at, BERLIN).isoformat(" ", "minutes"))
    return found


@pytest.mark.parametrize(
    ("schedule", "start", "expected"),
    [
        ("30 6 * * Mon-Fri", "2030-01-04 05:30Z", ["2030-01-07 06:30+01:00", "2030-01-08 06:30+01:00"]),
        (" @Daily ", "2030-07-01 12:00Z", ["2030-07-02 00:00+02:00", "2030-07-03 00:00+02:00"]),
        ("every 1.5 hours", "2030-01-01 00:10Z", ["2030-01-01 02:30+01:00", "2030-01-01 04:00+01:00"]),
        ("2030-07-01t09:00", "2030-01-01 00:00Z", ["2030-07-01 09:00+02:00"]),
        ("2030-07-01 09:00Z", "2030-01-01 00:00Z", ["2030-07-01 11:00+02:00"]),
        # The clocks go forward, and 02:30 does not exist.
        ("30 2 * * *", "2030-03-30 12:00Z", ["2030-03-31 03:00+02:00", "2030-04-01 02:30+02:00"]),
        # They go back, and it exists twice.
        ("30 2 * * *", "2030-10-26 12:00Z", ["2030-10-27 02:30+02:00", "2030-10-28 02:30+01:00"]),
        ("30 2 * * *", "2030-10-27 02:10+01:00", ["2030-10-28 02:30+01:00", "2030-10-29 02:30+01:00"]),
        ("30 * * * *", "2030-10-27 02:10+02:00", ["2030-10-27 02:30+02:00", "2030-10-27 02:30+01:00"]),
    ],
)
def test_due_times(schedule, start, expected):
    assert due_times(schedule, start, 2) == expected


def load(tmp_path, cron):
    (tmp_path / "config.yaml").write_text(f"cron:\n{cron}\n")
    return Orchestrator.from_config(tmp_path / "config.yaml", home=tmp_path).config.cron


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        ("schedule: 61 * * * *", r"4: cron\.news\.schedule: bad minute"),
        ("schedule: 0 0 30 2 *", "bad day-of-month"),
        ("schedule: 0 0 7 * * *", "five cron fields"),
        ("schedule: every 0m", "not a schedule"),
        ("schedule: 30m", "every 2h"),
        ("schedule: every day\n    timezone: Europe/Berln", r"5: cron\.news\.timezone: no such time zone"),
        ("schedule: every day\n    timezone: Europe", "no such time zone"),
        ("schedule: every day\n    tools: [git]", r"5: cron\.news\.tools: unknown key"),
        ("schedule: every day\n    enabled_toolset: [git]", "did you mean 'enabled_toolsets'"),
        ("schedul: every day", "did you mean 'schedule'"),
        ("schedule: every day\n  a/b: {schedule: every day, prompt: x}", r"5: cron\.a/b: a job's name"),
        ("schedule: every day\n  jobs: []", "right under `cron`"),
    ],
)
def test_a_faulty_job_is_told_with_its_line(tmp_path, lines, fault):
    with pytest.raises(ConfigError, match=fault):
        load(tmp_path, f"  news:\n    prompt: x\n    {lines}")


def test_hermess_settings_are_no_jobs(tmp_path):
    cron = "  wrap_response: true\n  provider:\n  chronos: {url: x}\n  a: {schedule: every day, prompt: x}"
    assert list(load(tmp_path, cron)) == ["a"]
