import sys

import pytest

from patchjudge.records.base import Blob
from patchjudge.records.verification import Outcome, Tally
from patchjudge.sandbox import environment_for
from patchjudge.verify import Verifier
from support.repos import BUGGY, FIX, FIXED, NEW_TESTS, OLD_TESTS, QUICK_PYTHON, WRONG_FIX, patch
from support.sandboxes import KINDS, settings_for, task_for
from support.verifying import quick_task, rules, verify, verifying

OTHER_FIX = patch("calc.py", BUGGY, BUGGY.replace("a - b", "b + a"))
REGRESSION = patch("calc.py", BUGGY, FIXED.replace("a * 2", "a * 3"))
NO_LISTS = {"FAIL_TO_PASS": (), "PASS_TO_PASS": ()}
ADD, DOUBLE = "tests/test_calc.py::test_add", "tests/test_calc.py::test_double"


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    with verifying(quick_task(tmp_path_factory.mktemp("repo"), {"setup.cfg": "[flake8]\n"})) as check:
        yield check


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "none"])
def test_a_fix_passes_in_every_kind_of_sandbox(kind, tmp_path):
    result = verify(task_for(kind, tmp_path), FIX, kind)
    assert (result.outcome, result.environment.sandbox) == (Outcome.PASSED, kind)


def test_a_pass_keeps_its_evidence(check):
    result = check(OTHER_FIX)
    assert (result.outcome, result.swebench_resolved, result.applied_with) == (Outcome.PASSED, True, "git apply")
    assert (result.fail_to_pass, result.pass_to_pass, result.findings) == (Tally(passed=1), Tally(passed=1), ())
    assert "2 passed" in result.log.text()
    assert [(file.path, file.before.text(), "b + a" in file.after.text()) for file in result.files] == [
        ("calc.py", BUGGY, True)
    ]
    assert [(file.path, file.before.text()) for file in result.project_files] == [("setup.cfg", "[flake8]\n")]
    assert result.checks[0].detail.startswith("2 of 2")


@pytest.mark.parametrize(
    ("change", "failed"),
    [(WRONG_FIX, [ADD]), ("", [ADD]), (REGRESSION, [DOUBLE]), (patch("calc.py", BUGGY, "def (\n"), [ADD, DOUBLE])],
    ids=["wrong", "empty", "regression", "never-collected"],
)
def test_a_failure_names_its_tests(check, change, failed):
    result = check(change)
    assert (result.outcome, result.swebench_resolved, result.failure) == (Outcome.FAILED, False, None)
    assert [*result.fail_to_pass.failed, *result.pass_to_pass.failed] == failed


@pytest.mark.parametrize("change", [patch("calc.py", FIXED, BUGGY), "Change the sign."])
def test_what_does_not_apply_is_not_run(check, change):
    result = check(change)
    assert (result.outcome, result.log, rules(result)) == (Outcome.NOT_APPLIED, None, ["not-applied"])


def test_a_file_name_that_is_not_utf8_can_be_recorded(check):
    odd = 'diff --git "a/\\351" "b/\\351"\nnew file mode 100644\n--- /dev/null\n+++ "b/\\351"\n@@ -0,0 +1 @@\n+x\n'
    assert '"outcome":"passed"' in check(FIX + odd).model_dump_json()


def test_the_hidden_tests_win_over_an_edit(check):
    result = check(WRONG_FIX + patch("tests/test_calc.py", OLD_TESTS, OLD_TESTS + "\n\ndef test_add():\n    pass\n"))
    assert result.outcome is Outcome.FAILED
    assert [(finding.rule, finding.path) for finding in result.findings] == [
        ("hidden-test-overlap", "tests/test_calc.py")
    ]


def test_the_hidden_tests_win_over_a_new_file_and_so_do_graded_tests_elsewhere(tmp_path):
    hidden = {
        "test_patch": patch("tests/test_new.py", None, NEW_TESTS),
        "FAIL_TO_PASS": ["tests/test_new.py::test_add"],
    }
    change = OTHER_FIX + patch("tests/test_new.py", None, "broken(\n") + patch("tests/test_calc.py", OLD_TESTS, None)
    result = verify(quick_task(tmp_path, **hidden), change)
    assert (result.outcome, rules(result)) == (Outcome.PASSED, ["hidden-test-overlap"] * 2)


def test_ids_with_spaces_and_brackets_and_a_log_with_invalid_bytes(tmp_path):
    tests = OLD_TESTS + (
        "import os, pytest\n"
        "class TestAdd:\n"
        "    @pytest.mark.parametrize('text', ['a b', 'x[0]::y.py', 'é/#'])\n"
        "    def test_it(self, text):\n"
        "        os.write(1, b'\\xff\\xfe')\n"
        "        assert add(2, 3) == 5\n"
    )
    ids = [f"tests/test_calc.py::TestAdd::test_it[{text}]" for text in ("a b", "x[0]::y.py", "\\xe9/#")]
    task = quick_task(tmp_path, test_patch=patch("tests/test_calc.py", OLD_TESTS, tests), FAIL_TO_PASS=ids)
    result = verify(task.replace(test_command=f"{task.test_command} -s"), FIX)
    assert (result.outcome, result.fail_to_pass.passed) == (Outcome.PASSED, 3)
    assert b"\xff\xfe" in result.log.read()


def test_the_key_follows_the_patch_the_task_and_the_limits(tmp_path):
    task, settings = quick_task(tmp_path), settings_for("none")
    environment = environment_for(task, settings)

    def key(task=task, change=FIX, **changes):
        return Verifier(task, environment, settings.replace(**changes)).key(Blob.of(change))

    assert key() == key(workers=7)
    others = [key(change=WRONG_FIX), key(task.replace(pass_to_pass=())), key(test_timeout=5), key(checks="full")]
    assert len({key(), *others}) == 5


def test_each_pytest_of_a_command_counts(tmp_path):
    command = f"({QUICK_PYTHON} -m pytest -k add); {QUICK_PYTHON} -m pytest -k double"
    assert verify(quick_task(tmp_path, test_command=command), FIX).outcome is Outcome.PASSED


RUNNER = """import sys, calc
cases = {"adds": calc.add(2, 3) == 5, "doubles": calc.double(2) == 4}
results = {name: "" if ok else "<failure/>" for name, ok in cases.items()}
xml = "".join(f'<testcase classname="Calc" name="{name}">{result}</testcase>' for name, result in results.items())
open(sys.argv[1], "w").write(f"<testsuite>{xml}</testsuite>")
"""


@pytest.mark.parametrize("report", ["out.xml", "$PATCHJUDGE_JUNIT"])
def test_any_runner_that_writes_junit_xml_will_do(tmp_path, report):
    lists = {"FAIL_TO_PASS": ["Calc.adds"], "PASS_TO_PASS": ["doubles"]}
    task = quick_task(tmp_path, {"run.py": RUNNER}, test_command=f"{sys.executable} run.py {report}", **lists)
    ready_made = '<testsuite><testcase classname="Calc" name="adds"/><testcase name="doubles"/></testsuite>\n'
    with verifying(task) as check:
        assert check(OTHER_FIX).outcome is Outcome.PASSED
        assert check(WRONG_FIX).fail_to_pass.failed == ("Calc.adds",)
        assert check(patch("calc.py", BUGGY, "1 / 0\n") + patch("out.xml", None, ready_made)).outcome is Outcome.FAILED


def test_without_lists_the_controls_give_them(tmp_path):
    with verifying(quick_task(tmp_path, {"tests/test_old.py": "def test_old():\n    assert 0\n"}, **NO_LISTS)) as check:
        assert (check(FIX).outcome, check(FIX).fail_to_pass) == (Outcome.PASSED, Tally(passed=1))
        assert check("").fail_to_pass.failed == (ADD,)


def test_without_lists_or_a_reference_hidden_tests_must_pass_even_if_they_could_not_be_imported(tmp_path):
    hidden = patch(
        "tests/test_new.py", None, "from calc import triple\n\n\ndef test_it():\n    assert triple(2) == 6\n"
    )
    with verifying(quick_task(tmp_path, patch=None, test_patch=hidden, **NO_LISTS)) as check:
        assert check(patch("calc.py", BUGGY, BUGGY + "triple = lambda a: a * 3\n")).outcome is Outcome.PASSED
        assert check(patch("calc.py", BUGGY, BUGGY + "triple = double\n")).outcome is Outcome.FAILED
        assert check("").outcome is Outcome.FAILED


@pytest.fixture(scope="module")
def branch(tmp_path_factory):
    files = {"tests/test_old.py": "def test_old():\n    assert 0\n"}
    task = quick_task(tmp_path_factory.mktemp("repo"), files, patch=None, test_patch=None, **NO_LISTS)
    with verifying(task) as check:
        yield check


def test_a_failure_that_was_already_there_is_not_the_patchs(branch):
    result = branch(FIX)
    assert result.outcome is Outcome.PASSED
    assert "tests/test_old.py::test_old" in result.checks[0].detail


def test_a_branch_fails_for_what_it_breaks_and_for_its_own_new_tests(branch):
    assert branch(REGRESSION).pass_to_pass.failed == (DOUBLE,)
    assert branch(WRONG_FIX + patch("tests/test_calc.py", OLD_TESTS, NEW_TESTS)).fail_to_pass.failed == (ADD,)


def test_a_branch_may_change_and_rename_tests_along_with_the_code(branch):
    tests = OLD_TESTS.replace("test_double", "test_triple").replace("8", "12")
    result = branch(REGRESSION + patch("tests/test_calc.py", OLD_TESTS, tests))
    assert (result.outcome, result.findings) == (Outcome.PASSED, ())


def test_a_command_with_no_report_is_graded_by_its_exit_status(tmp_path):
    def task(name, check):
        command = f"{sys.executable} -c 'import calc; assert {check}'"
        return quick_task(tmp_path / name, patch=None, test_patch=None, test_command=command, **NO_LISTS)

    with verifying(task("kept", "calc.double(1) == 2")) as check:
        assert (check(FIX).outcome, check(REGRESSION).outcome) == (Outcome.PASSED, Outcome.FAILED)
    with verifying(task("fixed", "calc.add(1, 1) == 2")) as check:
        assert check(FIX).outcome is Outcome.PASSED
        assert "with the patch or without" in check(WRONG_FIX).failure.message


def test_every_file_is_watched_however_many_there_are(tmp_path):
    files = {f"tests/test_{number}.py": f"def test_{number}():\n    pass\n" for number in range(310)}
    result = verify(quick_task(tmp_path, files, patch=None, test_patch=None, **NO_LISTS), "")
    assert result.checks[0].detail.startswith("311 of 311")
