import shlex
from pathlib import Path

import pytest

import support
from support.sandboxes import python_in

KEY = "real-key-0f3c9a7e5b1d4c68"


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("PATCHJUDGE_MODEL_KEY", KEY)
    return KEY


@pytest.fixture
def program():
    """The command that runs some Python after support/calling_program.py."""
    source = Path(support.__file__).with_name("calling_program.py").read_text()
    return lambda kind="none", code="work()": shlex.join([python_in(kind), "-S", "-c", f"{source}\n{code}"])
