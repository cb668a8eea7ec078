"""Retinue and its peers, each installed in an environment of its own."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks import ROOT
from benchmarks.workloads import PROMPT

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "retinue-benchmarks"
PEERS = {
    "hermes": ["hermes-agent[mcp]==0.19.0"],
    "openai_agents": ["openai-agents==0.30.0"],
    "pydantic_ai": ["pydantic-ai-slim[openai,mcp]==2.85.0"],
    "deepagents": ["deepagents==0.7.32", "langchain-openai", "langchain-mcp-adapters"],
}


def install(name):
    """Retinue is built from this checkout each time."""
    folder = CACHE / name
    if not folder.exists():
        subprocess.run(["uv", "venv", "-q", "--no-project", "--python", sys.executable, folder], check=True)
    packages = PEERS.get(name) or ["--reinstall-package", "retinue", ROOT]
    subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "--python", folder, *packages], check=True)


def command(name, work, config):
    if name in ("retinue", "hermes"):
        # Hermes's -z stops at 90 turns whatever its config says.
        form = ["chat", "-Q", "-q"] if name == "hermes" and work.calls >= 90 else ["-z"]
        return [CACHE / name / "bin" / name, *form, PROMPT, "-t", ",".join(work.toolsets)]
    return [CACHE / name / "bin/python", ROOT / f"benchmarks/peers/with_{name}.py", config, PROMPT]
