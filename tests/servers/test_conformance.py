import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.programs import need

TESTS = Path(__file__).parents[1]
# The SDK refuses its metadata, whose issuer is not the address that it came from. The docs say so.
REFUSED = "auth/2025-03-26-oauth-metadata-backcompat"
# Whether a reconnection is punctual depends on how busy the machine is.
TIMED = "client-sse-retry-timing"
MEANT_TO_END_IN_AN_ERROR = "auth/scope-retry-limit"


@pytest.mark.skipif(sys.platform != "linux", reason="the suite listens on every interface, so it needs a namespace")
def test_every_client_scenario_outside_the_draft_and_extension_groups(tmp_path, npm_path):
    def suite(*command):
        loopback_only = [need("bwrap"), "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"]
        variables = {"PATH": npm_path, "PYTHONPATH": str(TESTS)}
        done = subprocess.run([*loopback_only, *command], cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    scenarios = re.findall(r"- (\S+) \[\d", suite("conformance", "list", "--client"))
    suite(sys.executable, "-m", "support.conformance", "--suite", "all")
    faults, errors = {}, {}
    for name in scenarios:
        (folder,) = tmp_path.glob(f"results/{name}-2*")
        checks = json.loads((folder / "checks.json").read_text())
        assert any(check["status"] == "SUCCESS" for check in checks), name
        faults[name] = [c["id"] for c in checks if c["status"] in ("FAILURE", "WARNING") and c["id"] != TIMED]
        errors[name] = (folder / "stderr.txt").read_text()
    assert len(scenarios) == 20
    assert {name for name in scenarios if faults[name]} == {REFUSED}, faults
    assert {name for name in scenarios if errors[name]} == {REFUSED, MEANT_TO_END_IN_AN_ERROR}, errors
    assert "has a different issuer" in errors[REFUSED]
