import asyncio
import json
import threading
from collections import Counter

import pytest

from support.containers import KEY, docker, eventually, run
from support.model import call, echo

pytestmark = [pytest.mark.compose, pytest.mark.timeout(900)]


@pytest.fixture
def model(stack, reachable_model):
    stack.point_at(reachable_model)
    stack.up()
    return reachable_model


def test_it_works_with_no_key_and_no_hand_made_secret(stack):
    stack.up()
    stack.shell("orchestrator", "echo hello > notes.md")
    answer = stack.ask("Anything at all")["text"]
    hosts = [container["Config"]["Hostname"] for container in stack.containers("worker")]
    assert len(hosts) == len(stack.workers()) == 3
    assert any(f"A command ran in the container {host}." in answer for host in hosts)
    assert "6  notes.md" in answer

    containers = stack.containers()
    ports = [port for container in containers for port in container["NetworkSettings"]["Ports"].items()]
    assert [(port, b["HostIp"]) for port, bound in ports for b in bound or ()] == [("7410/tcp", "127.0.0.1")]
    for container in containers:
        assert container["State"]["Health"]["Status"] == "healthy"
        assert (container["Config"]["User"], container["HostConfig"]["Privileged"]) == ("10001:10001", False)
        assert "CapEff:\t0000000000000000" in docker("exec", container["Id"], "cat", "/proc/self/status")
    assert stack.shell("worker", "ls -A /var/lib/retinue; getent hosts folder || echo unknown") == "unknown\n"

    stack.up("--scale", "worker=1")
    assert eventually(lambda: len(stack.workers()) == 1)
    assert stack.ask("Once more")["status"] == "completed"

    secrets = [stack.token, stack.shell("worker", "cat /run/secrets/retinue/join-secret").strip()]
    assert not [secret for secret in secrets if secret in stack.compose("logs") + json.dumps(containers)]
    stack.compose("down", "--volumes")
    stack.up("--scale", "worker=1")
    assert len({*secrets, stack.token, stack.shell("worker", "cat /run/secrets/retinue/join-secret").strip()}) == 4
    stack.token = secrets[0]
    assert stack.request("/v1/status")[0] == 401


def test_commands_work_and_cannot_read_the_join_secret(stack, model):
    secret = "/run/secrets/retinue/join-secret"
    assert int(stack.shell("worker", f"wc -c < {secret}")) > 20, "outside the sandbox, this user can read it"
    # Only lengths are printed, since the orchestrator would blank the secret itself out of a result.
    commands = {
        f"wc -c < {secret}": "Permission denied",
        f"ln -s {secret} link && wc -c < link": "Permission denied",
        f"wc -c < /proc/1/root{secret}": "Permission denied",
        "wc -c < /proc/1/environ": "Permission denied",
        "echo planted > /workspace/outside": "Permission denied",
        f"echo > /dev/tcp/{model.host}/{model.port}": "Network is unreachable",
        "env | grep -c -e KEY -e SECRET -e TOKEN | sed 's/$/ found/'": "0 found",
        "mkdir -p a/b && echo 'echo $((6 * 7))' > a/b/x && chmod +x a/b/x && mv a c && c/b/x": "42",
        'cd "$TMPDIR" && cp /bin/echo . && ./echo from a built program': "from a built program",
        "python3 -m http.server -b 127.0.0.1 8123 2>&- >&- &"
        " until (echo > /dev/tcp/127.0.0.1/8123) 2>&-; do sleep 0.1; done; echo own server": "own server",
    }
    model.on("probe", *(call("terminal", command=command) for command in commands), echo)
    model.on("read", call("read_file", path=secret), echo)
    model.on("script", call("execute_code", code=f"print(6 * 7); print(len(open({secret!r}).read()))"), echo)

    stack.ask("probe")
    for (command, wanted), result in zip(commands.items(), model.requests[-1].results, strict=True):
        assert wanted in result, command
    assert model.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
    assert stack.ask("read")["tool_errors"] == 1
    answer = stack.ask("script")["text"]
    assert "42" in answer and "PermissionError" in answer
    assert KEY not in json.dumps(stack.containers("worker"))


def test_a_repository_gets_in_and_a_branch_gets_out(stack, model, tmp_path):
    def git(*words, **options):
        return run("git", "-C", tmp_path / "mine", *words, **options)

    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/a.txt").write_text("one\n")
    git("init", "-b", "main")
    git("add", ".")
    git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Begin")
    bundle = git("bundle", "create", "-", "HEAD", "main", text=False)
    stack.shell("orchestrator", "cat > /tmp/in.bundle; git clone /tmp/in.bundle .", input=bundle, text=False)

    model.on("edit", call("terminal", command="echo two >> a.txt && git diff --stat"), echo)
    result = stack.ask({"goal": "edit", "isolation": "worktree"})
    assert "1 file changed" in result["text"]

    bundle = stack.shell("orchestrator", "git bundle create - --branches='retinue/*'", text=False)
    (tmp_path / "out.bundle").write_bytes(bundle)
    git("fetch", tmp_path / "out.bundle", "refs/heads/retinue/*:refs/heads/retinue/*")
    assert git("show", f"{result['branch']}:a.txt") == "one\ntwo\n"
    assert stack.shell("worker", "cat a.txt") == "one\n"


def test_a_batch_outlives_a_killed_worker_a_cut_off_one_and_a_restart(stack, model):
    goals, released = [f"row {number}" for number in range(30)], threading.Event()

    def note(word):
        return lambda request: call("terminal", command=f"echo {request.goal} {word} $(uname -n) >> ledger")

    async def held(request):
        while not released.is_set():
            await asyncio.sleep(0.05)
        return note("ended")

    def running():
        return {worker["name"].partition("-")[0]: worker["running"] for worker in stack.workers()}

    def all_on(containers):
        """Whether the twelve tasks that may run at once are on these workers, and no other worker is left."""
        now = running()
        return now.keys() == {c["Config"]["Hostname"] for c in containers} and sum(now.values()) == 12

    model.on("row", note("began"), held, call("mcp__folder__file_types"), lambda request: f"{request.goal} is done")
    killed, cut, last = workers = stack.containers("worker")
    run_id = stack.api("runs", {"tasks": goals, "concurrency": 12})["id"]
    eventually(lambda: len([request for request in model.requests if request.step == 1]) == 12)
    assert all_on(workers) and set(running().values()) == {4}

    docker("kill", killed["Id"])
    eventually(lambda: all_on([cut, last]))
    docker("network", "disconnect", f"{stack.name}_bus", cut["Id"])
    eventually(lambda: all_on([last]))
    eventually(lambda: stack.containers("worker")[1]["State"]["Health"]["Status"] == "unhealthy")

    docker("kill", stack.containers("orchestrator")[0]["Id"])
    stack.up("orchestrator")
    eventually(lambda: all_on([last]))
    docker("network", "connect", f"{stack.name}_bus", cut["Id"])
    eventually(lambda: all_on([cut, last]))
    stack.compose("restart", "--no-deps", "orchestrator")
    stack.up("orchestrator")
    eventually(lambda: all_on([cut, last]))
    released.set()

    results = stack.results(run_id)
    assert [result["text"] for result in results] == [f"{goal} is done" for goal in goals]
    assert {(result["status"], result["tool_errors"]) for result in results} == {("completed", 0)}
    lines = [line.rpartition(" ") for line in stack.shell("orchestrator", "cat ledger").splitlines()]
    assert Counter(line[0] for line in lines) == {f"{goal} {word}": 1 for goal in goals for word in ("began", "ended")}
    assert {line[2] for line in lines} == {container["Config"]["Hostname"] for container in workers}
    kinds = Counter(event["type"] for event in stack.events(run_id))
    assert [kinds[kind] for kind in ("task_finished", "call_started", "run_resumed", "run_finished")] == [30, 90, 2, 1]
    assert kinds["attempt_lost"] >= 4 + 6
