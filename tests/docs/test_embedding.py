"""Runs the page's examples as they are printed."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.model import call, delegate, echo

PAGE = Path(__file__).parents[2] / "docs" / "embedding.md"
FIRST, STREAMING, WEB_APP, BLOCKING = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)


@pytest.fixture
def output_of(world):
    def run(program):
        (world.workspace / "config.yaml").write_text(json.dumps(world.config))
        (world.workspace / "example.py").write_text(program)
        done = subprocess.run(
            [sys.executable, "example.py"], cwd=world.workspace, env=world.environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run


def test_running_and_mapping(output_of, model):
    model.on("Audit", delegate("Check order 7"), lambda request: request.children[0]["summary"])
    model.on("Check", call("order_total", order_id="7"), echo)
    assert output_of(FIRST) == ["completed 12.5 480", "['12.5', '12.5']"]


def test_streaming_and_conversations(output_of, model):
    verdict = '{"approve": true, "reason": "damaged"}'
    model.on("The customer has sent", verdict)
    model.on("Hello", "Go on")
    model.on("Which", lambda request: request.messages[1]["content"][-7:])
    assert output_of(STREAMING) == [f"{verdict}True", "order 7"]


def test_the_web_app(output_of, model):
    model.on("refund", lambda request: call("refund", amount=int(request.goal.split()[1])), echo)
    client = """
from fastapi.testclient import TestClient
with TestClient(app) as client:
    for text in ("refund 15", "refund 500"):
        print(client.post("/customers/c17/requests", params={"text": text}).json()["answer"])
"""
    assert output_of(WEB_APP + client) == ["refunded 15.0 to c17", "Error: the user did not approve this call."]


def test_blocking(output_of, model):
    model.on("Hello", "Hi")
    assert output_of(BLOCKING) == ["Hi", "1"]
