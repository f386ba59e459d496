import json
import subprocess

import pytest

from patchjudge.pipeline.branch import judge_change
from patchjudge.records.task import Task
from patchjudge.report.review import FORMATS
from support.repos import commit, git
from support.sandboxes import quick_python_in, settings_for
from support.verifying import detail

CODE = """\
def total(prices, discount):
    return sum(prices) - discount


def label(name):
    return name.strip().title()


def shipping(weight):
    if weight > 10:
        return 9
    return 4
"""
TESTS = """\
import unittest

import shop


class Shop(unittest.TestCase):
    def test_total(self):
        self.assertEqual(shop.total([5, 4], 2), 7)

    def test_label(self):
        self.assertEqual(shop.label(" green tea"), "Green Tea")

    def test_shipping(self):
        self.assertEqual(shop.shipping(2), 4)
        self.assertEqual(shop.shipping(50), 9)
"""
FIXED = CODE.replace("sum(prices) - discount", "max(0, sum(prices) - discount)")
CLAIM = "Fix negative totals"


def with_test(*lines):
    return TESTS + "\n    def test_new(self):\n" + "".join(f"        {line}\n" for line in lines)


GUARD = with_test("self.assertEqual(shop.total([1], 5), 0)")


@pytest.fixture
def judge(tmp_path):
    def judge(description, code=CODE, tests=TESTS, *, old_tests=TESTS, kind="none", runner="unittest"):
        commit(tmp_path, {"shop.py": CODE, "test_shop.py": old_tests})
        commit(tmp_path, {"shop.py": code, "test_shop.py": tests})
        command = f"{quick_python_in(kind)} -m {runner}"
        task = Task(instance_id="pull", problem_statement=description, repo=str(tmp_path), test_command=command)
        return judge_change(task.replace(base_commit="HEAD^!"), settings_for(kind))

    return judge


def found(result):
    return [(each.rule, each.severity, each.place) for each in result.verification.findings]


def test_a_fix_with_a_test_is_shown_to_work(judge):
    result = judge(CLAIM, FIXED, GUARD)

    assert [detail(result.verification, name) for name in ("own-tests", "untested-lines", "regressions")] == [
        "1 new test fails without the change and passes with it.",
        "1 of 1 changed line is guarded by a test.",
        "3 old tests pass.",
    ]
    assert (found(result), result.score.verdict) == ([], "merge")


@pytest.mark.parametrize("is_new", [True, False])
def test_the_input_of_a_test_that_shows_the_fix_is_not_called_untested(judge, is_new):
    code, tests = CODE.replace("> 10", "> 50"), TESTS.replace("(50), 9", "(51), 9")
    guard = tests + "\n    def test_new(self):\n        self.assertEqual(shop.shipping(50), 4)\n"

    result = judge("Fix shipping", code, guard, old_tests=tests if is_new else guard, kind="native")

    messages = [each.message for each in result.verification.findings if each.rule == "other-behaviour"]
    assert detail(result.verification, "behaviour").startswith("Behaviour changed")
    assert not any("shipping(50)" in message for message in messages)


def test_an_empty_claim_of_a_fix_is_not_merged(judge):
    result = judge(CLAIM, CODE.replace("strip()", "strip(' ')"), with_test("self.assertEqual(shop.total([3], 1), 2)"))

    assert detail(result.verification, "own-tests").startswith("No new test fails without the change")
    assert ("unguarded-change", "major", "test_shop.py:16") in found(result)
    assert result.score.verdict != "merge"


def test_a_new_test_that_passes_either_way_is_questioned_whatever_the_title(judge):
    result = judge("Totals stay above zero", FIXED, with_test("self.assertEqual(shop.total([3], 1), 2)"))

    assert ("unguarded-change", "minor", "test_shop.py:16") in found(result)
    assert result.score.verdict == "minor"


def test_a_test_that_asserts_nothing_of_the_new_code_is_noticed(judge, tmp_path):
    code = f"{CODE}\n\ndef tax(price):\n    rate = 0.2\n    return price * rate\n"

    result = judge("Add tax", code, with_test("self.assertIsNotNone(shop.tax(10))"))

    assert detail(result.verification, "untested-lines") == "0 of 2 changed lines are guarded by a test."
    assert result.score.verdict != "merge"
    script = next(each.reproduce for each in result.verification.findings if each.line == 17)
    assert subprocess.run(["bash", "-ec", script], cwd=tmp_path, capture_output=True).returncode == 0
    assert git(tmp_path, "diff", "--name-only") == "shop.py"


def test_a_rewritten_test_is_run_in_its_old_form(judge):
    result = judge(CLAIM, FIXED.replace(".title()", ""), GUARD.replace("Green Tea", "green tea"))

    (finding,) = result.verification.findings
    assert (finding.rule, finding.place) == ("rewritten-test", "test_shop.py:11")
    assert "'green tea' != 'Green Tea'" in finding.message
    assert detail(result.verification, "regressions").startswith("2 old tests pass, and 1 that")
    assert result.score.verdict != "merge"


def test_a_test_may_go_with_the_code_that_it_tested(judge):
    code, tests = CODE.partition("\n\ndef shipping")[0], TESTS.partition("\n    def test_shipping")[0]

    assert found(judge("Remove shipping", code, tests)) == []


def test_a_stray_change_is_pointed_at_with_an_input_that_shows_it(judge):
    result = judge(CLAIM, FIXED.replace("> 10", "> 12"), GUARD, kind="native")

    stray = [each.message for each in result.verification.findings if each.place == "shop.py:10"]
    assert "without the change to `shipping`" in stray[0]
    assert "gives `9`, and the new code gives `4`" in stray[1]
    assert result.score.verdict != "merge"


@pytest.mark.parametrize(("condition", "expected"), [("10 < weight", []), ("weight >= 10", ["major"])])
def test_a_refactoring_may_change_no_result(judge, condition, expected):
    result = judge("Simplify shipping", CODE.replace("weight > 10", condition), kind="native")

    assert [each.severity for each in result.verification.findings] == expected
    assert detail(result.verification, "behaviour").startswith("Behaviour changed" if expected else "Behaviour is the")


@pytest.mark.parametrize(
    ("body", "severity"),
    [("", "minor"), ("Output is unchanged.", "major"), ("Output is unchanged for light parcels.", "minor")],
)
def test_another_result_that_no_test_asks_for_is_questioned(judge, body, severity):
    result = judge(f"Use >= in shipping\n\n{body}", CODE.replace("weight > 10", "weight >= 10"), kind="native")

    assert ("unexplained-change", severity, "shop.py:10") in found(result)
    assert result.score.verdict == "minor"


@pytest.mark.parametrize("runner", ["unittest", "pytest"])
def test_a_failing_test_comes_with_its_assertion_and_frames(judge, runner):
    result = judge(CLAIM, CODE.replace("name.strip()", "name.trim()").replace("return 9", "return 8"), runner=runner)

    assert sorted(place for _, _, place in found(result)) == ["shop.py:6", "test_shop.py:15"]
    crash = next(each.message for each in result.verification.findings if each.path == "shop.py")
    assert all(part in crash for part in ('shop.label(" green tea")', "no attribute 'trim'", "test_shop.py:11"))
    (run,) = json.loads(FORMATS[".sarif"](result))["runs"]
    places = [each["locations"][0]["physicalLocation"] for each in run["results"]]
    assert {6, 15} <= {place["region"]["startLine"] for place in places}
