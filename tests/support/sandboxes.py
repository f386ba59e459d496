"""Real sandboxes for tests.

Docker and Podman both need the image that PATCHJUDGE_TEST_IMAGE names, with bash, git, patch, python3 and pytest.
"""

import os
import shutil
import sys
import time
from functools import cache
from pathlib import Path

import pytest

from patchjudge.records.settings import Settings
from patchjudge.sandbox.engine import ENGINES, Engine
from support.repos import calc_task

IMAGE = os.environ.get("PATCHJUDGE_TEST_IMAGE", "patchjudge-test:latest")
KINDS = [
    "none",
    "docker",
    "podman",
    "native",
]

os.environ.setdefault("CONTAINERS_CONF", str(Path(__file__).with_name("containers.conf")))


@cache
def _lack(kind):
    if kind in ENGINES and not Engine(kind).local_id(IMAGE):
        return f"{kind} does not answer, or lacks the image {IMAGE}"
    if kind == "native" and not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    return None


def require(kind):
    """Skip the test if this machine lacks that kind of sandbox. In CI, fail it."""
    if lack := _lack(kind):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(lack)


def settings_for(kind, **settings):
    require(kind)
    return Settings(**{"sandbox": kind, "image": IMAGE if kind in ENGINES else None, **settings})


def python_in(kind):
    """The name of a Python that has pytest."""
    return {"none": sys.executable, "native": "python"}.get(kind, "python3")


def quick_python_in(kind):
    """The start of a command that runs pytest without the installed plugins, which take longer to load than it does."""
    return f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {python_in(kind)}"


def task_for(kind, repo, **columns):
    """`calc_task`, with a test command that runs in that kind of sandbox."""
    return calc_task(repo, python=quick_python_in(kind), **columns)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
