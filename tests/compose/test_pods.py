"""The kustomization's containers on a Docker engine: their arguments, mounts, config and probes, with no kubelet."""

import json
import secrets

import pytest
import yaml

from support.containers import TOP, eventually
from support.model import call, echo

pytestmark = [pytest.mark.compose, pytest.mark.timeout(900)]

FOLDER = TOP / "compose/kubernetes"


def pod_in(file):
    return next(yaml.safe_load_all((FOLDER / file).read_text()))["spec"]["template"]["spec"]


def service_for(container, pod, image, folder):
    mounts = [
        f"{folder}/{mount['name']}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}"
        for mount in container["volumeMounts"]
    ]
    return {
        "image": image,
        "init": True,
        "entrypoint": container.get("command"),
        "command": container.get("args"),
        "working_dir": container["workingDir"],
        "environment": {entry["name"]: entry["value"] for entry in container.get("env", ())},
        "user": "{runAsUser}:{runAsGroup}".format(**pod["securityContext"]),
        "read_only": container["securityContext"]["readOnlyRootFilesystem"],
        "cap_drop": container["securityContext"]["capabilities"]["drop"],
        "security_opt": ["no-new-privileges:true"],
        "volumes": mounts,
        "networks": ["bus"],
    }


def test_the_pods_containers_start_pass_their_probes_and_run_a_task(stack, image, reachable_model, tmp_path):
    lead, worker = pod_in("orchestrator.yaml"), pod_in("workers.yaml")
    for volume in lead["volumes"]:
        # As a kubelet leaves a new volume: empty, writable, and not the user's own.
        (tmp_path / volume["name"]).mkdir()
        (tmp_path / volume["name"]).chmod(0o777)
    (tmp_path / "config/config.yaml").write_text((FOLDER / "config.yaml").read_text())
    (tmp_path / "join/join-secret").write_text(secrets.token_hex())
    services = {
        container["name"]: service_for(container, pod, image, tmp_path)
        for pod in (lead, worker)
        for container in (*pod.get("initContainers", ()), *pod["containers"])
    }
    services["orchestrator"] |= {
        "env_file": ".env",
        "ports": ["127.0.0.1::7410"],
        "depends_on": {"folders": {"condition": "service_completed_successfully"}},
    }
    (stack.folder / "compose.yaml").write_text(json.dumps({"services": services, "networks": {"bus": {}}}))
    (stack.folder / ".env").touch()

    def passing():
        [container] = worker["containers"]
        probes = {name: container[f"{name}Probe"]["exec"]["command"] for name in ("startup", "liveness", "readiness")}
        return [name for name, command in probes.items() if stack.succeeds("worker", *command)]

    stack.point_at(reachable_model)
    eventually(lambda: passing() == ["startup", "liveness"])
    stack.compose("up", "--detach")
    eventually(lambda: passing() == ["startup", "liveness", "readiness"])
    stack.find_service("/var/lib/retinue/home/token")
    for name in ("startupProbe", "livenessProbe", "readinessProbe"):
        eventually(lambda name=name: stack.request(lead["containers"][0][name]["httpGet"]["path"])[0] == 200)

    stack.shell("orchestrator", "cd repo; git init; echo one > a.txt")
    command = "cat a.txt; echo two > b.txt; wc -c < /run/secrets/retinue/join-secret"
    reachable_model.on("go", call("terminal", command=command), echo)
    result = stack.ask({"goal": "go", "isolation": "worktree"})
    assert "one\n" in result["text"] and "Permission denied" in result["text"]
    assert result["files_changed"] == ["b.txt"]
