import pytest

from patchjudge.llm.endpoint import VENDORS


@pytest.fixture(autouse=True)
def _no_keys_and_short_pauses(monkeypatch):
    vendors = [name for vendor in VENDORS for name in (*vendor.keys, vendor.url_variable) if name]
    for name in (*vendors, "PATCHJUDGE_MODEL_KEY", "PATCHJUDGE_JUDGE_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("patchjudge.llm.client.FIRST_PAUSE", 0.001)
