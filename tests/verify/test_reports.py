import pytest

from patchjudge.verify.reports import read_junit


def read(reports, targets):
    return read_junit(reports, targets).statuses


def report(*cases):
    return f"<testsuites><testsuite>{''.join(cases)}</testsuite></testsuites>".encode()


@pytest.mark.parametrize(
    ("inner", "status"),
    [
        ("", "passed"),
        ("<system-out>FAILED</system-out>", "passed"),
        ("<failure/>", "failed"),
        ("<error/>", "failed"),
        ("<skipped/>", "skipped"),
        ("<skipped type='pytest.xfail'/>", "xfailed"),
    ],
)
def test_each_status(inner, status):
    assert read([report(f"<testcase name='a'>{inner}</testcase>")], ()) == {"a": status}


@pytest.mark.parametrize(
    "target",
    [
        "pkg/mod.py::Case::test_a",
        "sub/pkg/mod.py::Case::test_a",
        "pkg.mod.Case.test_a",
        "pkg.mod.Case#test_a",
        "test_a (pkg.mod.Case)",
        "test_a",
    ],
)
def test_a_target_may_be_spelled_in_any_runners_way(target):
    assert read([report("<testcase classname='pkg.mod.Case' name='test_a'/>")], [target]) == {target: "passed"}


def test_other_tests_get_pytests_ids():
    case = "<testcase classname='pkg.mod.Case' name='test_a[x.y]' file='pkg/mod.py'/>"
    assert list(read([report(case)], ())) == ["pkg/mod.py::Case::test_a[x.y]"]


def test_a_test_that_is_reported_twice_has_its_worse_status():
    reports = [report("<testcase name='a'><error/></testcase>"), report("<testcase name='a'/>")]
    assert read(reports, ()) == {"a": "failed"}


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"<testsuite><testcase name='a'/>",
        b"<!DOCTYPE t [<!ENTITY e 'a'>]><testsuite><testcase name='&e;'/></testsuite>",
    ],
)
def test_a_report_that_is_cut_short_or_has_entities_holds_no_results(text):
    assert read([text], ()) == {}
