import json

import pytest

PROMPT = 'Summarise: "yes" # all of it\n  - ${NOT_A_VARIABLE} ✓\n'
DAILY = {"kind": "cron", "expr": "0 9 * * 1-5", "display": "weekdays at 9am"}


def job(name, schedule=DAILY, **fields):
    usual = {"id": "a1b2c3d4e5f6", "prompt": PROMPT, "skills": [], "model": None, "enabled": True, "deliver": "local"}
    return usual | {"name": name, "schedule": schedule, "repeat": {"times": None, "completed": 3}} | fields


@pytest.fixture
def hermes(tmp_path):
    (tmp_path / "hermes" / "cron").mkdir(parents=True)
    config = "timezone: Asia/Tokyo\ncron: {wrap_response: true}\nmcp_servers: {git: {command: x}}\n"
    (tmp_path / "hermes" / "config.yaml").write_text(config)
    return tmp_path / "hermes"


def test_jobs_mean_the_same_afterwards_or_say_what_they_lack(bring, hermes):
    once = {"times": 1, "completed": 0}
    jobs = [
        job("Morning news!", enabled_toolsets=["web"], deliver="telegram", workdir="/srv/news", model="small"),
        job("morning news", {"kind": "interval", "minutes": 90}, enabled_toolsets=["git"], state="paused"),
        job("later", {"kind": "once", "run_at": "2999-01-01T09:00:00+01:00"}, repeat=once, enabled_toolsets=[]),
        job("past", {"kind": "once", "run_at": "2020-01-01T09:00:00+01:00"}, repeat=once),
        job("skilled", skills=["blogwatcher"]),
        job("compte\u0301", repeat={"times": 5, "completed": 1}),
        job("shell", no_agent=True, script="check.sh"),
        job("seconds", {"kind": "cron", "expr": "0 9 * * * 30"}),
    ]
    (hermes / "cron" / "jobs.json").write_text(json.dumps({"jobs": jobs}), encoding="utf-8-sig")
    setup, said = bring(hermes)
    cron = setup.config.cron
    assert {name: (job.schedule, job.enabled, job.enabled_toolsets) for name, job in cron.items()} == {
        "morning-news": ("0 9 * * 1-5", True, ("web", "mcp-*")),
        "morning-news-2": ("every 90m", False, ("git",)),
        "later": ("2999-01-01T09:00:00+01:00", True, None),
        "skilled": ("0 9 * * 1-5", False, None),
        "compté": ("0 9 * * 1-5", False, None),
    }
    news = cron["morning-news"]
    assert (news.prompt, news.timezone, news.workdir, news.model) == (PROMPT, "Asia/Tokyo", "/srv/news", "small")
    for told in ("not sent to telegram", "cron.past: it has no run", "relies on skills", "a number of runs"):
        assert told in said
    for told in ("cron.shell: it runs a script", "cron.seconds.schedule: not a", "cron.wrap_response", "run twice"):
        assert told in said
    assert bring(hermes)[0].config.cron == cron


@pytest.mark.parametrize("text", ['{"jobs": [', '{"jobs": [1]}'])
def test_a_damaged_list_is_named_and_the_rest_arrives(bring, hermes, text):
    (hermes / "cron" / "jobs.json").write_text(text)
    setup, said = bring(hermes)
    assert "git" in setup.config.mcp_servers and "jobs.json" in said
