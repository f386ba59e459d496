from contextlib import closing

import pytest

from patchjudge.judge import PatchJudge
from patchjudge.judge.driver import Driver, OnHalt, ScoreRequest, create_judge
from patchjudge.judge.model.cache import cached_calls
from patchjudge.records.errors import StoreError
from patchjudge.records.evidence import Evidence
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Verification
from support.model_server import ModelServer, error, verdict
from support.repos import FIX, WRONG_FIX

TASK = Task(instance_id="calc-1", problem_statement="`add(2, 3)` returns -1 instead of 5.")


def request(patch, passed=None, key=""):
    return ScoreRequest(Evidence(TASK, patch.encode(), None if passed is None else Verification.given(passed)), key)


def model_driver(server, cache, on_halt=OnHalt.DEFER, **settings):
    settings = Settings(judge_model="m", judge_url=server.url, model_retries=0, **settings)
    return closing(Driver(create_judge(settings, cached_calls(settings, cache)), on_halt))


def test_identical_evidence_is_scored_once_and_another_outcome_is_not_identical():
    batch = [request(FIX, True), request(FIX, False), ScoreRequest(None), request(FIX, True)]
    passing, failing, missing, repeat = Driver(create_judge(Settings())).score_batch(batch)
    assert repeat is passing
    assert failing.value < 50 < passing.value
    assert missing.unscored_reason == "capture_failed"


def test_a_repeat_does_not_count_the_calls_again(tmp_path):
    with ModelServer([verdict(8)]) as server, model_driver(server, tmp_path) as driver:
        scores = driver.score_batch([request(FIX, key="fix")] * 2)
    assert [(score.value, score.usage.calls) for score in scores] == [(80, 1), (80, 0)]


def test_a_failed_call_is_not_repeated_for_the_same_patch_under_another_outcome(tmp_path):
    with ModelServer([error(500)]) as server, model_driver(server, tmp_path) as driver:
        scores = driver.score_batch([request(FIX, passed, "fix") for passed in (None, True)])
    assert [score.unscored_reason for score in scores] == ["grader_failed"] * 2
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("on_halt", "reason", "replayed"),
    [(OnHalt.FAIL, "grader_failed", 80), (OnHalt.DEFER, "pending", 80), (OnHalt.STOP, "halted", None)],
)
def test_what_follows_a_spent_budget(tmp_path, on_halt, reason, replayed):
    with (
        ModelServer([verdict(8, cost=1)]) as server,
        model_driver(server, tmp_path, on_halt, judge_max_cost=1) as driver,
    ):
        paid, halted, again = (
            driver.score_batch([request(patch, key=key)])[0]
            for patch, key in [(FIX, "a"), (WRONG_FIX, "b"), (FIX, "a")]
        )
    assert (paid.value, halted.unscored_reason, again.value) == (80, reason, replayed)
    assert "judge_max_cost" in halted.failure.message
    assert len(server.requests) == 1


def test_a_reply_that_cannot_be_saved_ends_the_batch(tmp_path):
    (tmp_path / "judgements").write_text("not a folder")
    with ModelServer([verdict(8)]) as server, model_driver(server, tmp_path) as driver, pytest.raises(StoreError):
        driver.score_batch([request(FIX, key="fix")])


def test_a_closed_judge_can_be_used_again():
    with ModelServer([verdict(8)]) as server:
        judge = PatchJudge(judge_model="m", judge_url=server.url)
        for issue in ("add is wrong", "add subtracts"):
            with judge:
                batch = [{"problem_statement": issue, "agent_patch": patch} for patch in (FIX, WRONG_FIX)]
                assert [score.value for score in judge.score_batch(batch)] == [80, 80]
