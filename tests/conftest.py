import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the commands that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_data():
    """Third-party data that cannot be part of the project."""
    folder = Path(os.environ.get("PATCHJUDGE_SHARED_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the third-party data is absent; set PATCHJUDGE_SHARED_DATA to its folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _apart_from_the_user(tmp_path_factory):
    """No test reads the developer's settings or keys, or fills their cache."""
    kept = ("PATCHJUDGE_TEST_IMAGE", "PATCHJUDGE_SHARED_DATA")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("PATCHJUDGE_", "OPENAI_", "HF_TOKEN", "GITHUB_", "GH_")) and name not in kept:
                patch.delenv(name)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
