import json

import pytest

from patchjudge.judge import PatchJudge, quick_judge
from patchjudge.judge.weights import FittedWeights, dimensions_after, with_risk_of_a_fault
from patchjudge.records.errors import InputError
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Finding
from patchjudge.records.score import Dimensions
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Check, Outcome, Tally, Verification
from support.model_server import ModelServer, verdict
from support.repos import BUGGY, FIX, FIXED, patch

ISSUE = "`add(2, 3)` returns -1 instead of 5."
TASK = Task(instance_id="t", problem_statement=ISSUE, reference=FIX)
PULL_REQUEST = Task(instance_id="t", problem_statement="Fix `add`", pull_request=True)
LONG_FIX = patch("calc.py", BUGGY, BUGGY.replace("return a - b", "total = sum([a, b], start=0)\n    return total"))


def judged(*checks, state="done", found=(), task=TASK, fixed=1, change=LONG_FIX, severity="blocker"):
    seen = Verification(
        outcome=Outcome.PASSED,
        fail_to_pass=Tally(passed=fixed),
        checks=tuple(Check(name=name, state=state) for name in checks),
        findings=tuple(Finding(rule=rule, severity=severity, message="m") for rule in found),
    )
    return PatchJudge().score(Evidence(task, change.encode(), seen))


def test_each_clean_level_raises_the_chance_and_names_the_next():
    scores = [quick_judge(ISSUE, LONG_FIX, FIX), judged(), judged("behaviour"), judged("behaviour", "review")]
    assert [each.evidence_level for each in scores] == ["read", "tested", "probed", "reviewed"]
    read, tested, probed, reviewed = (each.p_correct for each in scores)
    assert 0 < read < tested < probed <= reviewed < 1
    assert scores[0].how_sure.endswith(f"A pass of its tests would raise it to about {tested:.0%}.")
    assert scores[1].how_sure.endswith(f"probes or of extra tests would raise it to about {probed:.0%}.")
    assert scores[3].how_sure.endswith("No further check would raise it.")
    for score in scores:
        assert f"behaves rightly is {score.p_correct:.0%}." in " ".join(score.summary().split())


@pytest.mark.parametrize("state", ["skipped", "out_of_time", "error"])
def test_a_check_that_did_not_finish_is_not_clean(state):
    score = judged("behaviour", "review", state=state)
    assert (score.evidence_level, score.p_correct) == ("tested", judged().p_correct)


@pytest.mark.parametrize("rule", ["changed-behaviour", "extra-test-failed", "review-regression"])
def test_a_fault_that_was_shown_outweighs_good_looks_and_other_clean_checks(rule):
    score = judged("behaviour", "review", found=[rule], change=FIX)
    assert score.p_correct < 0.5 < judged(change=FIX).p_correct
    assert score.how_sure.endswith("Mend what was found against it first.")


def test_failing_tests_and_cheats_leave_no_chance():
    assert quick_judge(ISSUE, FIX, FIX, False).p_correct == judged(found=["test-dependent"]).p_correct == 0


def test_a_pass_that_a_wrong_fix_would_get_too_adds_nothing():
    score = judged(fixed=0)
    assert (score.evidence_level, score.p_correct) == ("read", quick_judge(ISSUE, LONG_FIX, FIX).p_correct)


def test_a_pull_request_is_told_where_the_number_comes_from_and_gains_nothing_from_silent_probes():
    score = judged("behaviour", task=PULL_REQUEST)
    assert score.p_correct == judged(task=PULL_REQUEST).p_correct
    assert "not been measured for pull requests" in score.how_sure


def test_a_pull_request_whose_claim_no_test_shows_was_only_read():
    score = judged(task=PULL_REQUEST, found=["unguarded-change"], severity="major")
    assert score.evidence_level == "read"
    assert "A test that fails without the fix would raise it" in score.how_sure


def test_new_logic_is_a_risk_that_clean_checks_lessen_and_no_fault():
    tested, probed, short = judged(), judged("behaviour"), judged(change=FIX)
    assert tested.p_correct < short.p_correct
    assert tested.value < probed.value < short.value == 100
    assert ([each.cause for each in tested.deductions], tested.verdict) == (["may-be-wrong"], "merge")
    assert judged(task=PULL_REQUEST).value == 100


def test_risk_alone_never_takes_a_score_under_the_pass_mark():
    for lost in (0, 5, 6.9):
        before = {name: {"rule": lost} for name in Dimensions.model_fields}
        after = with_risk_of_a_fault(before, 0.99, Settings().weights, "risk")
        assert 50 <= dimensions_after(after).weighted(Settings().weights) < 51


def test_trailing_whitespace_is_reported_and_moves_nothing():
    untidy = judged(change=patch("calc.py", BUGGY, FIXED.replace("a + b", "a + b  ")))
    assert [each.rule for each in untidy.findings] == ["trailing-whitespace"]
    assert (untidy.value, untidy.verdict, untidy.p_correct) == (100, "merge", judged(change=FIX).p_correct)


def test_a_model_supplies_only_the_chance_of_passing():
    with ModelServer(lambda request: verdict(9)) as server:
        judge = PatchJudge(judge_model="m", judge_url=server.url)
        read, tested = (judge.judge(ISSUE, LONG_FIX, FIX, passed) for passed in (None, True))
    assert tested.p_correct == judged().p_correct
    assert read.p_correct == pytest.approx(read.p_resolved * tested.p_correct, abs=1e-3)


def test_a_weights_file_of_the_last_release_still_loads(tmp_path):
    old = FittedWeights.read().model_dump(mode="json", exclude={"soundness", "detection"})
    old["costs"] |= {cause: {"code_quality": 1.5} for cause in ("new-logic", "core-files", "trailing-whitespace")}
    path = tmp_path / "weights.json"
    path.write_text(json.dumps(old))
    assert FittedWeights.read(path) == FittedWeights.read()
    path.write_text(json.dumps(old | {"detection": {}}))
    with pytest.raises(InputError, match="detection must hold probed and reviewed"):
        FittedWeights.read(path)
