"""A patch to compiled code is tested on a new binary, or not at all."""

import shutil

import pytest

from patchjudge.records.errors import Owner
from patchjudge.records.verification import Outcome
from support.repos import commit, patch
from support.verifying import official, quick_task, verifying

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

SOURCE = "int add(int a, int b) { return a - b; }\n"
BINDING = "import ctypes\nadd = ctypes.CDLL('./fast.so').add\ndouble = lambda a: a * 2\n"
BUILD = "cc -shared -fPIC -o fast.so fast.c"
RIGHT, WRONG, BROKEN = (patch("fast.c", SOURCE, SOURCE.replace("a - b", new)) for new in ("b + a", "a * b", "a +"))
REFERENCE = patch("fast.c", SOURCE, SOURCE.replace("-", "+"))


@pytest.fixture
def task(tmp_path):
    def make(files=(), **columns):
        task = quick_task(tmp_path, **{"patch": REFERENCE, **columns})
        return task.replace(base_commit=commit(tmp_path, {"fast.c": SOURCE, "calc.py": BINDING, **dict(files)}))

    return make


def building(task, setup):
    return verifying(task, "native", environments={"*": {"setup": [setup], "python": "host"}})


def test_what_the_environment_built_is_built_again(task):
    with building(task(), BUILD) as check:
        assert [check(change).outcome for change in (RIGHT, WRONG)] == [Outcome.PASSED, Outcome.FAILED]
        broken = check(BROKEN)
    assert broken.outcome is Outcome.FAILED and "no longer builds" in broken.findings[0].message


@pytest.mark.parametrize("reference", [REFERENCE, None], ids=["reference", "none"])
def test_a_build_that_works_only_once_is_not_the_patchs_fault(task, reference):
    with building(task(patch=reference), f"mkdir fetched && {BUILD}") as check:
        result = check(RIGHT)
    assert (result.failure.owner, result.failure.kind) == (Owner.INFRASTRUCTURE, "rebuild_failed")


@pytest.mark.parametrize(("offline", "outcome"), [(BUILD, Outcome.PASSED), ("false", Outcome.ERROR)])
def test_an_official_install_that_wants_a_network_is_tried_with_the_tools_at_hand(task, offline, outcome):
    pip = f"import os, sys\nsys.exit('--no-build-isolation' not in sys.argv or bool(os.system({offline!r})))\n"
    own = task({"pip.py": pip})
    # As in an image, `python` is the program itself, and not the native sandbox's stand-in.
    script = official(own, install="unset -f python\npython -m pip install -e .")
    with building(script, BUILD) as check:
        assert check(RIGHT).outcome is outcome
