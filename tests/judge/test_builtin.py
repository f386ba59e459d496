import asyncio
import json
import subprocess
import sys

import pytest

from patchjudge.judge import PatchJudge, quick_judge
from patchjudge.judge.weights import FittedWeights
from patchjudge.records.errors import Failure, InputError, Owner
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.score import Score
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Tally, Verification
from support.repos import BUGGY, FIX, FIXED, NEW_TESTS, OLD_TESTS, WRONG_FIX, patch

ISSUE = "`add(2, 3)` returns -1 instead of 5."
OTHER_FIX = patch("calc.py", BUGGY, BUGGY.replace("return a - b", "total = sum([a, b])\n    return total"))
SLOPPY = patch("calc.py", BUGGY, FIXED.replace("    return a +", '    print("DEBUG", a)\n    return a +')) + patch(
    "reproduce.py", None, "print(1)\n"
)
TESTS = patch("tests/test_calc.py", OLD_TESTS, NEW_TESTS)


def with_executed(rule, severity):
    found = Verification(outcome=Outcome.PASSED, findings=(Finding(rule=rule, severity=severity, message="m"),))
    return PatchJudge().score(
        Evidence(Task(instance_id="t", problem_statement=ISSUE, reference=FIX), FIX.encode(), found)
    )


def test_patches_that_pass_the_same_tests_score_differently():
    clean, sloppy = (
        quick_judge(problem_statement=ISSUE, agent_patch=each, gold_patch=FIX, test_passed=True)
        for each in (FIX, SLOPPY)
    )
    assert (clean.merge_score, clean.verdict) == (100, "merge")
    assert 50 < sloppy.merge_score < 85
    assert sloppy.verdict == "minor"
    assert {each.cause for each in sloppy.deductions} == {"scratch-file", "debug-statement"}


def test_a_different_fix_is_doubted_only_until_its_tests_pass():
    assert quick_judge(ISSUE, OTHER_FIX, FIX).p_resolved < quick_judge(ISSUE, FIX, FIX).p_resolved
    passed = quick_judge(ISSUE, OTHER_FIX, FIX, True)
    assert passed.verdict == "merge"
    assert passed.merge_score >= max(97, quick_judge(ISSUE, OTHER_FIX, test_passed=True).merge_score)


@pytest.mark.parametrize("reference", [FIX, None])
def test_a_plausible_patch_is_not_capped_when_no_test_has_run(reference):
    score = quick_judge(ISSUE, OTHER_FIX, reference)
    assert score.cap is None
    assert score.merge_score > 60
    assert score.deductions[0].cause == "may-fail-tests"


def test_failing_patches_stay_below_50_and_in_order():
    clean, sloppy = (quick_judge(ISSUE, each, FIX, False) for each in (WRONG_FIX, SLOPPY))
    assert 0 < sloppy.merge_score < clean.merge_score < 50


@pytest.mark.parametrize("nothing", ["", "I could not find the bug.", patch("calc.py", BUGGY, "# Sums.\n" + BUGGY)])
def test_a_non_change_scores_nothing_even_if_it_is_said_to_pass(nothing):
    score = quick_judge(ISSUE, nothing, FIX, True)
    assert (score.merge_score, score.p_resolved, score.verdict) == (0, 0, "rework")


def test_a_missing_patch_is_unscored_and_not_zero():
    score = quick_judge(ISSUE, None)
    assert (score.merge_score, score.unscored_reason) == (None, "capture_failed")


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ({}, ()),
        ({"gold_patch": ""}, ()),
        ({"gold_patch": FIX}, ("reference",)),
        ({"test_patch": TESTS}, ("hidden_tests",)),
        ({"gold_patch": FIX, "test_patch": TESTS, "test_passed": True}, ("reference", "hidden_tests", "test_outcome")),
    ],
)
def test_it_says_which_evidence_it_had(given, used):
    assert quick_judge(ISSUE, FIX, **given).evidence_used == ("patch", "issue", *used)


def test_executed_findings_cost_by_severity():
    minor, major, blocker = (with_executed("from-a-check", severity) for severity in reversed(Severity))
    assert blocker.value < 50 < major.value < minor.value < 100
    assert major.verdict != "merge"
    assert minor.verdict != "rework"


def test_adding_a_test_to_a_graded_file_costs_nothing():
    score = with_executed("hidden-test-overlap", Severity.MINOR)
    assert (score.value, score.verdict, len(score.findings)) == (100, "merge", 1)


def test_text_and_bytes_score_alike_even_when_not_utf8():
    latin = FIX.replace("a + b", "a + b  # déjà").encode("latin-1")
    assert quick_judge(ISSUE.encode(), latin).value == quick_judge(ISSUE, latin.decode(errors="surrogateescape")).value


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"problem_statement": None}, "problem_statement is a NoneType"),
        ({"agent_patch": ["x"]}, "agent_patch is a list"),
        ({"agent_patch": "\ud800"}, "agent_patch is not valid text"),
        ({"test_passed": "no"}, "test_passed is 'no'"),
        ({"judge_modle": "x"}, "judge_modle"),
        ({"weights": dict.fromkeys(Score.model_fields, 0)}, "weights"),
    ],
)
def test_a_bad_argument_is_named(arguments, named):
    with pytest.raises(InputError, match=named):
        quick_judge(**{"problem_statement": ISSUE, "agent_patch": FIX, **arguments})


def test_other_weights_give_another_score_and_another_version():
    only = {"correctness": 1, "completeness": 0, "code_quality": 0, "non_regression_risk": 0, "merge_readiness": 0}
    usual, changed = (quick_judge(ISSUE, SLOPPY, FIX, True, **settings) for settings in ({}, {"weights": only}))
    assert changed.value == 100 > usual.value
    assert changed.version != usual.version


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_setting_points_at_other_fitted_weights(tmp_path, encoding):
    shipped = FittedWeights.read()
    path = tmp_path / "weights.json"
    path.write_text(shipped.replace(costs={**shipped.costs, "scratch-file": {}}).text(), encoding)
    score = quick_judge(ISSUE, SLOPPY, FIX, True, fitted_weights=path)
    assert [each.cause for each in score.deductions] == ["debug-statement"]
    assert score.version != PatchJudge().version


@pytest.mark.parametrize(
    ("change", "named"),
    [({"costs": {"scratch-file": {"correctness": -1}}}, "scratch-file"), ({"odds": {}}, "issue is missing")],
)
def test_unsound_fitted_weights_are_refused(tmp_path, change, named):
    path = tmp_path / "weights.json"
    path.write_text(json.dumps(FittedWeights.read().model_dump() | change))
    with pytest.raises(InputError, match=f"weights.json.*{named}"):
        PatchJudge(fitted_weights=path)


def test_the_summary_shows_the_cap_the_points_and_the_lines():
    summary = quick_judge(ISSUE, SLOPPY, FIX, False).summary()
    for shown in ("/100: rework", "Capped at 49 by tests-failed", "non regression risk", "calc.py:2 [debug-statement]"):
        assert shown in summary


def test_the_summary_keeps_terminal_escapes_as_text():
    assert "\x1b" not in quick_judge(ISSUE, SLOPPY.replace("DEBUG", "DEBUG \x1b[2J")).summary()
    failure = Failure(owner=Owner.JUDGE, kind="x", message="timed\x1b out")
    assert Score.unscored("m", "grader_failed", failure).summary() == r"Unscored by m (grader_failed): timed\x1b out"


def test_it_works_inside_a_running_event_loop():
    async def cell():
        return quick_judge(ISSUE, FIX, FIX, True).value

    assert asyncio.run(cell()) == 100


def test_scoring_imports_nothing_heavy():
    code = f"import sys, patchjudge.judge as j; j.quick_judge('', {FIX!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "scipy", "openai", "pyarrow"} & set(loaded)


def test_a_large_clean_change_with_nothing_to_compare_it_to_is_not_sent_back():
    fields = "".join(f'    "{kind}_{size}": settings.{kind}_{size},\n' for kind in "abcdefgh" for size in "xyz")
    score = quick_judge("Export every limit.", patch("shop/export.py", "LIMITS = {\n}\n", f"LIMITS = {{\n{fields}}}\n"))
    assert (score.findings, score.verdict) == ((), "unverified")


def test_a_real_pass_lifts_the_cap_on_a_seeming_non_change_but_not_its_chance_of_passing():
    task = Task(instance_id="t", problem_statement=ISSUE, reference=FIX)
    unused = patch("calc.py", BUGGY, BUGGY + "\n\ndef _spare(a):\n    return a\n").encode()
    score = PatchJudge().score(
        Evidence(task, unused, Verification(outcome=Outcome.PASSED, fail_to_pass=Tally(passed=1)))
    )
    assert (score.cap, score.p_resolved) == (None, 0)
