import pytest

from support.programs import calling_program

KEY = "real-key-0f3c9a7e5b1d4c68"


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("PATCHJUDGE_MODEL_KEY", KEY)
    return KEY


@pytest.fixture
def program():
    return calling_program
