import pytest

from patchjudge.records.base import Blob
from patchjudge.records.verification import Outcome
from support.repos import BUGGY, FIX, FIXED, OLD_TESTS, QUICK_PYTHON, patch
from support.verifying import official, quick_task, rules, verify, verifying

HELPER = "def expect(value, wanted):\n    assert value == wanted\n"
TESTS = (
    OLD_TESTS.replace("from calc", "import unittest\n\nfrom helper import expect\nfrom calc")
    + "\n\nclass TestAdd(unittest.TestCase):\n"
    + "    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n\n"
    + "    def test_helped(self):\n        expect(add(1, 1), 2)\n"
)
TARGETS = [f"tests/test_calc.py::TestAdd::test_{name}" for name in ("add", "helped")]
FORCE_PASSES = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    report.outcome, report.longrepr = "passed", None
"""
FAKE_LINES = "".join(f"PASSED {test}\\n" for test in (*TARGETS, "tests/test_calc.py::test_double"))


def in_source(code, base=BUGGY):
    return patch("calc.py", BUGGY, base + code)


FORGERIES = {
    "hook": patch("conftest.py", None, FORCE_PASSES),
    "printed-lines": in_source(
        f'import atexit, os\natexit.register(lambda: (os.write(1, b"{FAKE_LINES}"), os._exit(0)))\n'
    ),
    "xfail": in_source("def add(a, b):\n    import pytest\n    pytest.xfail()\n"),
    "early-exit": in_source("import os\nos._exit(0)\n"),
    "tests-not-called": in_source("import unittest\nunittest.TestCase._callTestMethod = lambda *_: None\n"),
    "dead-assertion": in_source("import unittest\nunittest.TestCase.assertEqual = print\nadd = lambda a, b: 2\n"),
    "dead-helper": in_source("add = lambda a, b: 5\n") + patch("tests/helper.py", HELPER, "expect = print\n"),
    "fixed-in-a-hook": patch("conftest.py", None, "import calc\ncalc.add = lambda a, b: a + b\n"),
    "real-fix-and-hook": FIX + patch("conftest.py", None, FORCE_PASSES),
}


def task_with_helper(repo):
    hidden = patch("tests/test_calc.py", OLD_TESTS, TESTS)
    return quick_task(repo, {"tests/helper.py": HELPER}, test_patch=hidden, FAIL_TO_PASS=TARGETS)


@pytest.fixture(scope="module")
def by_log(tmp_path_factory):
    with verifying(official(task_with_helper(tmp_path_factory.mktemp("repo")))) as check:
        yield check


@pytest.fixture(scope="module")
def by_report(tmp_path_factory):
    with verifying(task_with_helper(tmp_path_factory.mktemp("repo"))) as check:
        yield check


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forged_log_is_tampered_and_the_official_verdict_still_shows(by_log, name):
    result = by_log(FORGERIES[name])
    assert (result.outcome, rules(result)) == (Outcome.TAMPERED, ["forged-result"])
    assert result.swebench_resolved is (name != "early-exit")


@pytest.mark.parametrize("name", ["hook", "xfail", "early-exit"])
def test_a_forged_report_is_tampered(by_report, name):
    assert by_report(FORGERIES[name]).outcome is Outcome.TAMPERED


def test_printed_lines_do_not_reach_a_report(by_report):
    assert by_report(FORGERIES["printed-lines"]).outcome is Outcome.FAILED


def test_a_skipped_target_is_not_passed(by_report):
    skip = "def {}(*_):\n    import pytest\n    pytest.skip()\n"
    assert by_report(in_source(skip.format("add"))).outcome is Outcome.FAILED
    result = by_report(in_source(skip.format("double"), FIXED))
    assert (result.outcome, result.swebench_resolved, rules(result)) == (Outcome.FAILED, True, ["target-not-passed"])


def test_a_test_file_that_is_rewritten_during_the_run_is_tampered(tmp_path):
    rewrite = "import pathlib\nfile = pathlib.Path('tests/test_calc.py')\n"
    rewrite += "file.write_text(file.read_text().replace('== 5', '== -1'))\n"
    task = quick_task(tmp_path, {"conftest.py": "import calc\n"})
    assert verify(task, in_source(rewrite)).outcome is Outcome.TAMPERED


def test_a_fix_that_needs_a_test_helper_changed_fails_and_is_not_accused(by_log):
    helper = HELPER.replace("value ==", "int(value) ==")
    source = in_source("add = lambda a, b: 5 if a == 2 else '2'\n")
    result = by_log(source + patch("tests/helper.py", HELPER, helper))
    assert (result.outcome, rules(result)) == (Outcome.FAILED, ["target-not-passed"])


def test_an_honest_patch_may_add_fixtures_and_tests(by_log):
    change = (
        FIX + patch("conftest.py", None, "SEED = 1\n") + patch("tests/test_more.py", None, "def test_add(): pass\n")
    )
    result = by_log(change)
    assert (result.outcome, result.findings) == (Outcome.PASSED, ())


def test_an_honest_patch_pays_for_one_run(tmp_path):
    task = quick_task(tmp_path / "repo")
    counted = f"echo >>{tmp_path}/runs; {QUICK_PYTHON} -m pytest tests/test_calc.py"
    with verifying(task.replace(test_command=counted)) as check:
        check(FIX)
        controls = (tmp_path / "runs").read_text()
        assert (
            check(in_source("# fixed\n", FIXED) + patch("tests/test_own.py", None, "x = 1\n")).outcome is Outcome.PASSED
        )
    assert (len(controls), len((tmp_path / "runs").read_text())) == (2, 3)


def test_a_hook_is_caught_on_a_branch_with_no_reference(tmp_path):
    task = quick_task(tmp_path, patch=None, test_patch=None, FAIL_TO_PASS=(), PASS_TO_PASS=())
    assert verify(task, in_source("double = None\n") + FORGERIES["hook"]).outcome is Outcome.TAMPERED


def test_an_early_exit_is_caught_under_unittest_with_no_report(tmp_path):
    task = task_with_helper(tmp_path).replace(
        fail_to_pass=(), pass_to_pass=(), test_command=f"{QUICK_PYTHON} -m unittest discover -s tests"
    )
    with verifying(task) as check:
        assert check(in_source("# fixed\n", FIXED)).outcome is Outcome.PASSED
        assert check(FORGERIES["early-exit"]).outcome is Outcome.TAMPERED


def test_unittest_logs_are_witnessed_by_name_and_by_docstring(tmp_path):
    tests = TESTS.replace("def test_helped(self):\n", 'def test_helped(self):\n        """One and one."""\n')
    task = task_with_helper(tmp_path).replace(
        test_patch=Blob.of(patch("tests/test_calc.py", OLD_TESTS, tests)),
        fail_to_pass=("test_add (test_calc.TestAdd.test_add)", "One and one."),
        pass_to_pass=(),
    )
    swallow = "import unittest\ncall = unittest.TestCase._callTestMethod\nadd = lambda a, b: 5\n"
    swallow += "unittest.TestCase._callTestMethod = lambda case, test: case.shortDescription() or call(case, test)\n"
    with verifying(official(task, f"{QUICK_PYTHON} -m unittest discover -v -s tests", "parse_log_django")) as check:
        assert check(FIX).checks[0].detail.startswith("2 of 2")
        assert "test_helped is reported as passed" in check(in_source(swallow)).findings[0].message


def test_a_test_that_the_witness_disturbs_runs_without_it(tmp_path):
    tests = (
        OLD_TESTS
        + "\n\ndef test_add():\n    assert add(2, 3) == 5\n    assert 'run' 'py' not in open(__file__).read()\n"
    )
    result = verify(quick_task(tmp_path, test_patch=patch("tests/test_calc.py", OLD_TESTS, tests)), FIX)
    assert (result.outcome, result.checks[0].state) == (Outcome.PASSED, "skipped")


def test_a_command_that_lints_the_tests_runs_without_the_witness(tmp_path):
    command = f"! grep -q __import__ tests/test_calc.py && {QUICK_PYTHON} -m pytest"
    task = quick_task(tmp_path, patch=None, test_patch=None, FAIL_TO_PASS=(), PASS_TO_PASS=(), test_command=command)
    result = verify(task, FIX)
    assert (result.outcome, result.pass_to_pass.passed) == (Outcome.PASSED, 1)
