"""A verdict claims only what its evidence shows."""

import pytest

from patchjudge.judge import PatchJudge, quick_judge, score_batch
from patchjudge.records.evidence import Evidence
from patchjudge.records.task import Task
from patchjudge.records.verification import Check, Outcome, Tally, Verification
from support.model_server import ModelServer, verdict
from support.repos import FIX, patch

ISSUE = "`add(2, 3)` returns -1 instead of 5."
TASK = Task(instance_id="t", problem_statement=ISSUE, reference=FIX)


def passed(*checks, fixed=1, **task):
    seen = Verification(outcome=Outcome.PASSED, fail_to_pass=Tally(passed=fixed), checks=checks)
    return Evidence(TASK.replace(**task), FIX.encode(), seen)


@pytest.mark.parametrize(("outcome", "expected"), [(None, "unverified"), (True, "merge"), (False, "rework")])
def test_even_the_reference_is_merged_only_once_its_tests_pass(outcome, expected):
    assert quick_judge(ISSUE, FIX, FIX, outcome).verdict == expected


def test_untested_work_keeps_its_findings_and_can_still_be_sent_back():
    untidy = quick_judge(ISSUE, FIX + patch("debug.py", None, "print(1)\n"), FIX)
    assert (untidy.verdict, untidy.findings[0].rule) == ("unverified", "scratch-file")
    assert "Ran: nothing. Skipped: tests" in untidy.summary()
    assert quick_judge(ISSUE, "", FIX).verdict == "rework"


@pytest.mark.parametrize("name", ["regressions", "behaviour", "extra-tests", "idle-hunks"])
@pytest.mark.parametrize("state", ["out_of_time", "error", "skipped", "done"])
def test_only_a_check_that_could_send_it_back_and_was_cut_short_withholds_the_verdict(name, state):
    score = PatchJudge().score(passed(Check(name=name, state=state, detail="3 of 9 files")))
    cut_short = state in ("out_of_time", "error")
    assert (score.value, score.verdict) == (100, "unverified" if cut_short and name != "idle-hunks" else "merge")
    assert (f"Cut short: {name}." in score.summary()) is cut_short
    assert "3 of 9 files" in score.summary()


def test_a_pass_that_fixed_no_test_is_enough_for_a_review_and_not_for_a_task():
    task, review = score_batch([passed(fixed=0), passed(fixed=0, pull_request=True)])
    assert (task.verdict, review.verdict) == ("unverified", "merge")
    assert "shows only that nothing broke" in review.summary()


@pytest.mark.parametrize(("path", "code"), [("README.md", False), ("docs/conf.py", True), ("examples/run.sh", True)])
def test_only_prose_needs_no_test(path, code):
    score = quick_judge(f"Fix the typo in {path}: teh.", patch(path, "word = 'teh'\n", "word = 'the'\n"))
    assert (score.verdict in ("merge", "minor")) is not code


def test_a_model_keeps_its_verdict_and_says_that_no_test_ran():
    with ModelServer([verdict(10)]) as server:
        score = quick_judge(ISSUE, FIX, judge_model="judge", judge_url=server.url)
    assert score.verdict == "merge"
    assert "Ran: nothing. Skipped: tests" in score.summary()
