"""A Docker engine, and an image built on it from this checkout.

DOCKER_HOST picks the engine, BASE_IMAGE the image's base, and DOCKER_NETNS the engine's network namespace, if it has
one of its own. The engine has to be on this machine.
"""

import ctypes
import os
import shutil
from pathlib import Path

import pytest

from support.containers import TOP, ReachableModel, Stack, docker, run
from support.programs import need

_NETWORK_NAMESPACE = 0x40000000


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """Built offline, from a folder of wheels, by the commands in the docs."""
    need("docker")
    context, name = tmp_path_factory.mktemp("context"), f"retinue-test:{os.urandom(4).hex()}"
    base = os.environ.get("BASE_IMAGE", "python:3.11-slim-bookworm")
    shutil.copytree(TOP / "compose", context / "compose", ignore=shutil.ignore_patterns("*.whl", ".env"))
    shutil.copy(TOP / ".dockerignore", context)
    python = docker("run", "--rm", base, "python3", "-V").split()[1]
    run(need("uv"), "build", "--wheel", "--out-dir", context / "dist", TOP)
    wanted = ["--python-version", python, "--only-binary", ":all:", *(context / "dist").glob("*.whl")]
    run(need("pip"), "download", "--dest", context / "compose/wheels", *wanted)
    Stack(context / "compose", name).compose("build")
    yield name
    docker("image", "rm", name)


@pytest.fixture
def engine_network():
    """Puts this thread, and what it starts, where the engine publishes its ports."""
    if not (name := os.environ.get("DOCKER_NETNS")):
        yield
        return
    enter = ctypes.CDLL(None).setns
    with Path("/proc/thread-self/ns/net").open("rb") as ours, Path(name).open("rb") as theirs:
        assert enter(theirs.fileno(), _NETWORK_NAMESPACE) == 0, "entering DOCKER_NETNS takes root"
        yield
        assert enter(ours.fileno(), _NETWORK_NAMESPACE) == 0


@pytest.fixture
def stack(image, engine_network, tmp_path):
    shutil.copytree(TOP / "compose", tmp_path / "compose", ignore=shutil.ignore_patterns("*.whl", ".env"))
    stack = Stack(tmp_path / "compose", image)
    yield stack
    print(stack.compose("logs", "--timestamps"))
    stack.compose("down", "--volumes", "--timeout", "5")


@pytest.fixture
def reachable_model(engine_network):
    model = ReachableModel()
    yield model
    model.close()
