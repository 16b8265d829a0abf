"""What a container runtime does to a process, with bubblewrap."""

import os
import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def bwrap():
    """Without it the test is skipped, or in CI fails."""
    found = shutil.which("bwrap")
    if not found or subprocess.run([found, "--ro-bind", "/", "/", "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "bubblewrap is missing or not allowed"
        )
    return found
