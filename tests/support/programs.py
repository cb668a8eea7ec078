"""Programs from outside Python that some tests drive."""

import os
import shutil

import pytest


def need(program):
    """Its path. Without it the test is skipped, except in CI, where nothing may go untested unnoticed."""
    if path := shutil.which(program):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
