"""The kustomization against a real control plane on loopback. There is no node, so no pod runs here."""

import json
import secrets
import socket
import subprocess
from contextlib import ExitStack

import pytest
import trustme

from support.containers import TOP, eventually, run
from support.programs import need

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(600)]

FOLDER = TOP / "compose/kubernetes"


def free_url(scheme):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("control-plane"), secrets.token_hex()
    store, peers, server = free_url("http"), free_url("http"), free_url("https")
    authority = trustme.CA(key_type=trustme.KeyType.RSA)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.private_key_pem.write_to_path(folder / "signing.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    access = {
        "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": "ca.pem"}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "retinue"}}],
    }
    (folder / "access").write_text(
        json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "test"} | access)
    )
    client = [need("kubectl"), f"--kubeconfig={folder}/access", f"--cache-dir={folder}/cache"]

    with ExitStack() as stack:

        def start(program, flags):
            log = stack.enter_context((folder / f"{program}.log").open("w"))
            command = [need(program), *flags.split()]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, env={}, stdout=log, stderr=log))
            stack.callback(process.kill)

        start("etcd", f"--listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peers}")
        start(
            "kube-apiserver",
            f"""--etcd-servers={store} --bind-address=127.0.0.1 --secure-port={server.rpartition(":")[2]}
            --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24
            --tls-cert-file=server.pem --tls-private-key-file=server.pem --token-auth-file=tokens.csv
            --authorization-mode=RBAC --service-account-issuer={server}
            --service-account-key-file=signing.pem --service-account-signing-key-file=signing.pem""",
        )
        eventually(lambda: subprocess.run([*client, "get", "--raw=/readyz"], capture_output=True).returncode == 0)
        start("kube-controller-manager", "--kubeconfig=access --secure-port=0 --leader-elect=false")

        def kubectl(*words):
            return run(*client, "--warnings-as-errors", *words)

        kubectl("apply", "--validate=strict", "-k", FOLDER)
        yield kubectl


def listed(kubectl, kind, selector=None):
    chosen = ["-l", ",".join(f"{key}={value}" for key, value in selector.items())] if selector else []
    return json.loads(kubectl("get", kind, *chosen, "-o", "json"))["items"]


def roles(kubectl, selector=None):
    return sorted(pod["spec"]["containers"][0]["name"] for pod in listed(kubectl, "pods", selector))


def test_the_controllers_make_pods_that_the_restricted_profile_admits(kubectl):
    # The second worker is the autoscaler's doing.
    eventually(lambda: roles(kubectl) == ["orchestrator", "worker", "worker"])
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        kubectl("run", "plain", "--image=retinue", "--dry-run=server")
    made = {kind: {item["metadata"]["name"] for item in listed(kubectl, kind)} for kind in ("configmaps", "pvc")}
    for volume in (volume for pod in listed(kubectl, "pods") for volume in pod["spec"]["volumes"]):
        assert "configMap" not in volume or volume["configMap"]["name"] in made["configmaps"]
        assert "persistentVolumeClaim" not in volume or volume["persistentVolumeClaim"]["claimName"] in made["pvc"]
    assert not listed(kubectl, "secrets")


def test_each_selector_picks_the_pods_that_it_is_meant_for(kubectl):
    eventually(lambda: len(roles(kubectl)) == 3)
    orchestrator, workers = ["orchestrator"], ["worker", "worker"]
    inward, outward = (policy["spec"] for policy in listed(kubectl, "networkpolicies"))
    assert roles(kubectl, listed(kubectl, "services")[0]["spec"]["selector"]) == orchestrator
    assert roles(kubectl, inward["podSelector"]["matchLabels"]) == orchestrator
    assert roles(kubectl, inward["ingress"][0]["from"][0]["podSelector"]["matchLabels"]) == workers
    assert roles(kubectl, outward["podSelector"]["matchLabels"]) == workers
    assert roles(kubectl, outward["egress"][0]["to"][0]["podSelector"]["matchLabels"]) == orchestrator
    assert roles(kubectl, listed(kubectl, "pdb")[0]["spec"]["selector"]["matchLabels"]) == workers


def test_applying_it_again_leaves_the_autoscalers_number_alone(kubectl):
    eventually(lambda: len(roles(kubectl)) == 3)
    before = [(item["metadata"]["generation"], item["spec"]["replicas"]) for item in listed(kubectl, "deployments")]
    kubectl("apply", "-k", FOLDER)
    after = [(item["metadata"]["generation"], item["spec"]["replicas"]) for item in listed(kubectl, "deployments")]
    assert before == after and [replicas for _, replicas in after] == [1, 2]
