"""A test is known again when its name differs harmlessly."""

import pytest

from patchjudge.records.verification import Outcome, Results, TouchedFile, Verification
from patchjudge.verify.reports import UnittestId, read_junit
from patchjudge.verify.targets import Targets, failures
from support.repos import BUGGY, FIX, FIXED, OLD_TESTS, WRONG_FIX, patch
from support.verifying import branch_task, detail, quick_task, verify, verifying


def report(*names, failing=()):
    case = '<testcase file="tests/t.py" classname="tests.t" name="{}">{}</testcase>'
    cases = (case.format(name, "<failure/>" * (name in failing)) for name in names)
    return f"<testsuite>{''.join(cases)}</testsuite>".encode()


@pytest.mark.parametrize(
    ("listed", "reported"),
    [
        ("tests/t.py::test_a[no", "test_a[no values]"),
        ("tests/t.py::test_a[x[0]", "test_a[x[0] y]"),
        ("tests/t.py::test_a[é]", r"test_a[\xe9]"),
        (r"tests/t.py::test_a[\\u4e2d]", "test_a[中]"),
        ("./tests/t.py::test_a", "test_a"),
        ("t.py::test_a", "test_a"),
        ("/home/me/repo/tests/t.py::test_a", "test_a"),
        ("tests/t.py::test_a[a@b]", "test_a[a@b]@group"),
        ("tests/t.py::test_a@group", "test_a"),
        ("tests/t.py::test_a[object at 0x7f00aa11]", "test_a[object at 0x7f00bb22]"),
        ("tests/t.py::test_a[/tmp/tmpab12/x]", "test_a[/tmp/tmpcd34/x]"),
        ("tests/t.py::test_a[2020-01-01 10:00:00]", "test_a[2027-02-02 11:11:11.5]"),
    ],
)
def test_a_listed_id_finds_its_test(listed, reported):
    assert read_junit([report(reported, "test_a[other]")], [listed]).statuses[listed] == "passed"


@pytest.mark.parametrize("listed", ["tests/t.py::test_a[2]", "other/t.py::test_a[1]", "tests/t.py::test_a[n"])
def test_another_test_is_not_taken_for_it(listed):
    assert listed not in read_junit([report("test_a[1]", "test_a[no values]")], [listed]).statuses


def test_an_id_that_fits_several_tests_is_ambiguous_and_needs_them_all():
    listed = "tests/t.py::test_a[no"
    results = read_junit([report("test_a[no x]", "test_a[no y]", failing=["test_a[no y]"])], [listed])
    assert (results.statuses[listed], len(results.ambiguous[listed])) == ("failed", 2)


def run(**tests):
    """None passes, and a text is the reason for a failure."""
    statuses = {test: "failed" if reason else "passed" for test, reason in tests.items()}
    return Results(statuses=statuses, reasons={test: reason for test, reason in tests.items() if reason})


@pytest.mark.parametrize(
    ("before", "after", "passes"),
    [
        ({"a.py::t": "x"}, {"b.py::t": "x"}, True),
        ({"a.py::A::t": "x"}, {"a.py::B::t": "y"}, True),
        ({"a.py::t": "x"}, {"a.py::u": "x"}, True),
        ({"a.py::t": "x"}, {"a.py::u": "y"}, False),
        ({"a.py::t": "x"}, {"a.py::t": "x", "b.py::t": "x"}, False),
        ({"a.py::t": None}, {"b.py::t": "x"}, False),
        ({"c.py::t[17]": "x", "c.py::t[4]": None}, {"c.py::t[9]": None, "c.py::t[82]": "y"}, True),
        ({"c.py::t[17]": "x", "c.py::t[4]": None}, {"c.py::t[9]": "x", "c.py::t[82]": "x"}, False),
        ({"c.py::t[1]": None, "c.py::t[2]": None}, {"c.py::t[1]": None}, False),
        ({"a.py::t[v0]": "x", "a.py::t[v1]": None}, {"a.py::t[v0]": None, "a.py::t[v1]": "x"}, True),
        ({"a.py::t[v0]": "x", "a.py::t[v1]": None}, {"a.py::t[v0]": None, "a.py::t[v1]": "y"}, False),
        ({"c.py::t[v0]": "x", "c.py::t[v1]": None}, {"c.py::t[v0]": None, "c.py::t[v1]": "x"}, False),
    ],
)
def test_an_old_failure_is_followed_and_a_new_one_is_not_taken_for_it(before, after, passes):
    files = tuple(TouchedFile(path=path, before=None, after=None) for path in ("a.py", "b.py"))
    run_after = Verification(outcome=Outcome.NOT_RUN, results=run(**after), files=files)
    targets = Targets.without_reference(run(**before), run(**before)).without_removed_tests(run_after)
    assert (targets.grade(run_after).outcome is Outcome.PASSED) is passes


def test_a_branch_may_move_an_old_failure(tmp_path):
    old = "def test_old():\n    assert 0\n"
    task = branch_task(tmp_path, "python -m pytest", {"tests/test_a.py": old})
    result = verify(task, FIX + patch("tests/test_a.py", old, None) + patch("tests/test_b.py", None, old))
    assert result.outcome is Outcome.PASSED
    assert "tests/test_b.py::test_old is taken to be the old failure tests/test_a.py" in detail(result, "names")


def test_a_listed_id_with_a_random_value_stands_for_its_function(tmp_path):
    tests = OLD_TESTS + (
        "import os, pytest\n@pytest.mark.parametrize('word', [os.urandom(6).hex()])\n"
        "def test_add(word):\n    assert add(2, 3) == 5\n"
    )
    listed = "tests/test_calc.py::test_add[abc]"
    task = quick_task(tmp_path, test_patch=patch("tests/test_calc.py", OLD_TESTS, tests), FAIL_TO_PASS=[listed])
    with verifying(task) as check:
        passed = check(patch("calc.py", BUGGY, FIXED + "# fixed\n"))
        assert failures(check(WRONG_FIX)) == (listed,)
    assert passed.outcome is Outcome.PASSED and "ambiguous" in detail(passed, "names")


@pytest.mark.parametrize("test", ["test_a (app.tests.Case)", "test_a (app.tests.Case.test_a)"])
def test_both_forms_of_a_unittest_id_are_taken_apart(test):
    parts = UnittestId.parse(test)
    assert (parts.method, parts.test_class) == ("test_a", "app.tests.Case")
    assert "/app/tests.py" in parts.module_endings
    assert UnittestId.parse(f"Some output ... {test}") is None
    assert UnittestId.at_end_of(f"Some output ... {test}") == parts
