"""Benchmarks. Run them from the repository's top, as `uv run python -m benchmarks.race`."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# They share the tests' scripted model, servers and clients.
sys.path.append(str(ROOT / "tests"))
