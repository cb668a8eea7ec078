import re

from aiohttp import web

from support.host import awkward, configure


def verdicts(done):
    return {part: verdict for verdict, part in re.findall(r"^(ok|FAIL) +(.+?):", done.stdout, re.MULTILINE)}


def test_a_sound_set_up_passes(world, model):
    awkward(world)
    configure(world, "off", command="false", enabled=False)
    model.on("Reply", "ready")
    done = world.cli("doctor")
    assert done.returncode == 0, done.stdout
    assert verdicts(done) == dict.fromkeys(["config", "model", "workers", "server it", "toolsets"], "ok")
    assert len(model.requests) == len(world.logged("it", "start")) == 1


def test_every_fault_is_named_in_one_go(world, model):
    configure(world, "gone", command="no-such-program")
    world.config["platform_toolsets"] = {"cli": ["delegation", "fiel"]}
    model.on("Reply", lambda _: web.Response(status=401, text="bad key"))
    done = world.cli("doctor")
    assert done.returncode == 1
    assert [part for part, verdict in verdicts(done).items() if verdict == "FAIL"] == [
        "model",
        "server gone",
        "toolsets",
    ]
    assert all(cause in done.stdout for cause in ("check the key", "was not found", "did you mean 'file'"))


def test_offline_calls_no_model(world, model):
    assert (world.cli("doctor", "--offline").returncode, model.requests) == (0, [])


def test_keys_that_have_no_effect_are_named(world):
    world.config |= {"git": {"command": "uvx"}, "agent": {"max_turns": 5, "verbose": True}}
    assert "keys that have no effect: git, agent.verbose\n" in world.cli("doctor", "--offline").stdout
