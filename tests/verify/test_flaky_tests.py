"""Failures by chance and by a changed environment. Chance is a counter that a test keeps outside the sandbox."""

from collections import defaultdict

import pytest

from patchjudge.records.errors import Owner
from patchjudge.records.verification import Outcome
from patchjudge.verify.reruns import RERUNS
from patchjudge.verify.targets import failures
from support.repos import BUGGY, FIX, FIXED, WRONG_FIX, patch
from support.verifying import branch_task, detail, official, quick_task, verify, verifying

pytestmark = pytest.mark.full_effort

OTHER_FIX = patch("calc.py", BUGGY, FIXED + "# fixed\n")
HARMFUL = patch("calc.py", BUGGY, FIXED + "HARM = True\n")
IT, ADD, DOUBLE = "tests/test_it.py::test_it", "tests/test_calc.py::test_add", "tests/test_calc.py::test_double"
NO_LISTS = {"FAIL_TO_PASS": (), "PASS_TO_PASS": ()}


@pytest.fixture
def counting(tmp_path):
    """A test file whose condition may use `run`, the number of its runs so far, and `harm`, which a patch sets."""

    def files(condition):
        test = f"""import calc, os


def test_it():
    with open({str(tmp_path / "runs")!r}, "a") as runs:
        run, harm = runs.tell(), hasattr(calc, "HARM")
        runs.write(".")
    assert {condition}
"""
        return {"tests/test_it.py": test}

    return files


def runs(tmp_path):
    return len((tmp_path / "runs").read_text())


@pytest.mark.parametrize("failing", [(0,), (1, 2, 5)], ids=["in-the-control", "with-the-patch"])
def test_a_flaky_test_is_set_aside_by_name(tmp_path, counting, failing):
    result = verify(branch_task(tmp_path / "repo", "python -m pytest", counting(f"run not in {failing}")), FIX)
    assert (result.outcome, result.fail_to_pass.passed, result.pass_to_pass.passed) == (Outcome.PASSED, 0, 2)
    assert detail(result, "flaky").endswith(f"set aside: {IT}")


@pytest.mark.parametrize("describe", [lambda task: task, official], ids=["own", "official"])
def test_the_reference_and_a_fix_pass_beside_a_listed_flaky_test(tmp_path, counting, describe):
    task = quick_task(tmp_path / "repo", counting("run % 2"), PASS_TO_PASS=[DOUBLE, IT])
    with verifying(describe(task)) as check:
        for result in map(check, [FIX, OTHER_FIX, OTHER_FIX]):
            assert result.outcome is Outcome.PASSED and IT in detail(result, "flaky")
        assert check(WRONG_FIX).fail_to_pass.failed == (ADD,)


def test_breaking_a_test_that_failed_by_chance_in_the_control_still_counts(tmp_path, counting):
    result = verify(branch_task(tmp_path / "repo", "python -m pytest", counting("run and not harm")), HARMFUL)
    assert (result.outcome, failures(result)) == (Outcome.FAILED, (IT,))


def test_reruns_leave_out_the_tests_that_passed(tmp_path, counting):
    with verifying(quick_task(tmp_path / "repo", counting("True"))) as check:
        assert check(OTHER_FIX).outcome is Outcome.PASSED and runs(tmp_path) == 3
        assert check(WRONG_FIX).outcome is Outcome.FAILED and runs(tmp_path) == 4


def test_a_real_failure_is_run_a_fixed_number_of_times(tmp_path, counting):
    result = verify(branch_task(tmp_path / "repo", "python -m pytest", counting("not harm")), HARMFUL)
    assert (result.outcome, runs(tmp_path)) == (Outcome.FAILED, 2 + RERUNS + 1)


@pytest.mark.parametrize("lists", [{"PASS_TO_PASS": [DOUBLE, IT]}, NO_LISTS], ids=["listed", "derived"])
def test_a_change_around_the_tests_is_not_blamed_on_the_patch(tmp_path, counting, lists):
    logs, cache = defaultdict(list), tmp_path / "cache"
    task = quick_task(tmp_path / "repo", counting(f"os.path.exists({str(cache)!r})"), **lists)
    cache.touch()
    assert verify(task, FIX, controls=logs.__getitem__).outcome is Outcome.PASSED
    cache.unlink()
    result = verify(task, OTHER_FIX, controls=logs.__getitem__)
    if lists is NO_LISTS:
        assert result.outcome is Outcome.PASSED and IT in detail(result, "environment")
        return
    assert (result.failure.owner, result.failure.kind) == (Owner.INFRASTRUCTURE, "environment_changed")
    cache.touch()
    assert verify(task, OTHER_FIX, controls=logs.__getitem__).outcome is Outcome.PASSED
