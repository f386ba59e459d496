import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from patchjudge.verify import reruns
from patchjudge.verify.checks.probes import probe_set

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would the commands that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.set_threshold(50_000)  # As the command line does.


def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a container or a timer."""
    return os.cpu_count() + 1


@pytest.fixture(scope="module", autouse=True)
def _less_repetition(request):
    """Toy tasks need few probes and reruns. Commands keep the real numbers, as does a module marked `full_effort`."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("full_effort"):
            patch.setattr(reruns, "RERUNS", 1)
            patch.setattr(reruns, "WHOLE_RERUNS", 1)
            small = probe_set.PATCH_BUDGET._replace(search=probe_set.TASK_BUDGET.search, following=400_000)
            patch.setattr(probe_set, "TASK_BUDGET", small)
        yield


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
