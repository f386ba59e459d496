"""Every step of a test command counts, and every test of it runs."""

import sys

import pytest

from patchjudge.records.verification import Outcome
from patchjudge.verify.targets import failures
from support.repos import BUGGY, FIX, FIXED, patch
from support.verifying import branch_task, detail, quick_task, verify, verifying

PYTEST = "python -m pytest -p no:cacheprovider"
REGRESSION = patch("calc.py", BUGGY, FIXED.replace("a * 2", "a * 3"))
BREAKS_SMOKE = patch("calc.py", BUGGY, FIXED + "BROKEN = True\n")
SMOKE = {"smoke.py": "import calc\nassert not hasattr(calc, 'BROKEN')\n"}
OLD_FAILURE = {"tests/test_a.py": "def test_old():\n    assert 0\n"}
DOUBLE = "tests/test_calc.py::test_double"
UNITTEST = """import unittest, calc
class Case(unittest.TestCase):
    def test_a_old(self):
        self.fail()
    def test_double(self):
        with self.subTest(1):
            self.assertEqual(calc.double(1), 2)
"""


@pytest.mark.parametrize(
    ("command", "step"),
    [
        (f"{PYTEST} && python smoke.py", "python smoke.py"),
        (f"python smoke.py; {PYTEST}", "python smoke.py"),
        (f"{PYTEST} && python smoke.py && false", "python smoke.py"),
        ("sh check.sh", "sh check.sh"),
    ],
)
def test_a_broken_step_fails_the_patch_even_after_an_old_failure(tmp_path, command, step):
    files = {**SMOKE, **OLD_FAILURE, "check.sh": f"set -e\n{PYTEST}\npython smoke.py\n"}
    with verifying(branch_task(tmp_path, command, files)) as check:
        assert check(FIX).outcome is Outcome.PASSED
        broken = check(BREAKS_SMOKE)
    assert (broken.outcome, failures(broken)) == (Outcome.FAILED, (f"the step `{step}`",))


@pytest.mark.parametrize("lists", [{}, {"FAIL_TO_PASS": (), "PASS_TO_PASS": ()}], ids=["listed", "derived"])
def test_a_crash_at_exit_fails_a_patch_whose_tests_pass(tmp_path, lists):
    crash = patch("calc.py", BUGGY, FIXED + "import atexit, os\natexit.register(os._exit, 9)\n")
    assert verify(quick_task(tmp_path, **lists), crash).outcome is Outcome.FAILED


def test_a_threshold_that_fails_the_session_is_heard_beside_an_old_failure(tmp_path):
    threshold = (
        "import pytest\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtestloop(session):\n"
        "    yield\n    import calc\n    session.testsfailed += hasattr(calc, 'BROKEN')\n"
    )
    task = branch_task(tmp_path, PYTEST, {"conftest.py": threshold, **OLD_FAILURE})
    assert verify(task, BREAKS_SMOKE).outcome is Outcome.FAILED


def test_a_step_that_failed_before_is_named_and_not_held_against_the_patch(tmp_path):
    result = verify(branch_task(tmp_path, f"{PYTEST} && false && python smoke.py", SMOKE), BREAKS_SMOKE)
    assert result.outcome is Outcome.PASSED
    assert "`false` fails" in detail(result, "command") and "may not have run" in detail(result, "command")


def test_a_second_report_does_not_replace_the_first(tmp_path):
    script = f"{PYTEST} tests/test_calc.py --junitxml=out.xml\n{PYTEST} tests/test_b.py --junitxml=out.xml\n"
    files = {"check.sh": script, "tests/test_b.py": "def test_b():\n    pass\n"}
    assert failures(verify(branch_task(tmp_path, "sh check.sh", files), REGRESSION)) == (DOUBLE,)


@pytest.mark.parametrize(
    ("command", "files"),
    [
        (f"{PYTEST} -x", {}),
        ("python -m pytest --stepwise", {}),
        (PYTEST, {"pytest.ini": "[pytest]\naddopts = --maxfail=1\n"}),
        (f"PYTEST_ADDOPTS=-x PYTHONPATH=. {sys.executable} -m pytest", {}),
        ("sh check.sh", {"check.sh": f"PYTHONPATH=. {PYTEST} -xq\n"}),
        (PYTEST, {"tests/test_a.py": "import absent\n"}),
    ],
    ids=["option", "stepwise", "addopts", "variable", "script", "collection"],
)
def test_an_old_failure_does_not_stop_the_run(tmp_path, command, files):
    result = verify(branch_task(tmp_path, command, OLD_FAILURE | files), REGRESSION)
    assert (result.outcome, failures(result)) == (Outcome.FAILED, (DOUBLE,))
    assert "tests/test_a.py" in detail(result, "before")


def test_unittest_does_not_stop_either(tmp_path):
    with verifying(branch_task(tmp_path, "python -m unittest -f test_unit", {"test_unit.py": UNITTEST})) as check:
        assert failures(check(REGRESSION)) == ("test_unit.py::Case::test_double",)
        assert "test_a_old" in detail(passed := check(FIX), "before")
    assert passed.outcome is Outcome.PASSED


def test_a_run_that_cannot_be_kept_from_stopping_is_no_pass(tmp_path):
    files = {"tests/test_a.py": "def test_first():\n    pass\n\n\ndef test_old():\n    assert 0\n"}
    result = verify(branch_task(tmp_path, "python -I -m pytest -x", files), REGRESSION)
    assert result.outcome is Outcome.ERROR and "stop early" in result.failure.message


def test_the_tests_see_nothing_of_the_wrapper(tmp_path):
    test = "import os, sys\ndef test_it():\n    assert 'wrapper' not in str([sys.path, *map(os.getenv, NAMES)])\n"
    files = {"tests/test_a.py": f"NAMES = 'PATH', 'PYTHONPATH', 'PYTEST_ADDOPTS'\n{test}"}
    assert verify(branch_task(tmp_path, PYTEST, files), FIX).pass_to_pass.passed == 2
