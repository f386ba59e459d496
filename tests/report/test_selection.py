import json
import math

import pytest

from patchjudge.records.errors import InputError
from patchjudge.records.finding import Finding
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Verification
from patchjudge.report.selection import AllowedEvidence, agreement, select
from patchjudge.tasks import read_predictions
from support.commands import patchjudge
from support.model_server import ModelServer, error, verdict
from support.repos import BUGGY, FIX, FIXED, WRONG_FIX, patch
from support.runs import result, write_run

TASK = Task(instance_id="calc", problem_statement="`add` gives the wrong answer.")
COMMENTED_FIX = patch("calc.py", BUGGY, FIXED.replace("a + b", "a+b  # sum"))
BLIND = AllowedEvidence()


def task_with(**fields):
    return Task(**dict(TASK) | fields)


def choose(folder, results, allowed=BLIND, **settings):
    (choice,) = select([write_run(folder, results)], Settings(**settings), allowed)
    return choice


def rivals(task, winner):
    return [
        result(task, name, *(("merge", "passed") if name == winner else ("rework", "failed")), patch=change)
        for name, change in {"plus": FIX, "times": WRONG_FIX}.items()
    ]


def test_outcomes_saved_scores_and_the_reference_cannot_move_the_choice(tmp_path):
    first = choose(tmp_path / "a", rivals(task_with(reference=FIX), "plus"))
    second = choose(tmp_path / "b", rivals(task_with(reference=WRONG_FIX), "times")[::-1])
    assert first.row("x") == second.row("x")
    assert sorted(first.evidence_used) == ["agreement", "issue", "patch"]


@pytest.mark.parametrize("winner", ["plus", "times"])
def test_the_tests_and_the_reference_decide_when_allowed(tmp_path, winner):
    tested = choose(tmp_path / "a", rivals(TASK, winner), AllowedEvidence(tests=True))
    task = task_with(reference=FIX if winner == "plus" else WRONG_FIX)
    compared = choose(tmp_path / "b", rivals(task, None), AllowedEvidence(reference=True))
    assert tested.best.result.id.agent == compared.best.result.id.agent == winner
    assert ("test_outcome" in tested.evidence_used, "reference" in compared.evidence_used) == (True, True)


def test_a_model_judge_is_shown_no_answer_and_is_asked_once_for_twins(tmp_path):
    secret = patch("secret.py", None, "SECRET = 1\n")
    task = task_with(reference=secret, test_patch=secret, fail_to_pass=("SECRET",), eval_script="SECRET")
    found = Verification(
        outcome="passed", log="SECRET", findings=[Finding(rule="r", severity="minor", message="SECRET")]
    )
    with ModelServer([verdict(9)]) as server:
        results = [result(task, name, verification=found) for name in "ab"]
        choose(tmp_path / "run", results, judge_model="a-model", judge_url=server.url)
    (request,) = server.requests
    assert "SECRET" not in json.dumps(request.body)


def test_a_second_selection_pays_only_for_the_calls_that_failed(tmp_path):
    results = [result(TASK, "a"), result(TASK, "b", patch=WRONG_FIX)]
    with ModelServer(lambda request: verdict(9) if "a + b" in request.text else error(500)) as server:
        model = {"judge_model": "a-model", "judge_url": server.url, "model_retries": 0}
        choose(tmp_path / "first", results, **model)
        server.script = [verdict(3)]
        for name in ("second", "third"):
            choice = choose(tmp_path / name, results, **model)
            assert [each.score.value for each in choice.candidates] == [90, 30]
            assert len(server.requests) == 3


def test_a_choice_made_without_tests_is_unverified(tmp_path):
    selection = choose(tmp_path / "run", [result(TASK)]).row("best")["selection"]
    assert selection["verdict"] == "unverified"
    assert selection["what_ran"].startswith("Ran: nothing. Skipped: tests")


def test_candidates_that_mean_the_same_outvote_a_loner(tmp_path):
    changes = {"loner": WRONG_FIX, "plain": FIX, "commented": COMMENTED_FIX}
    choice = choose(tmp_path / "run", [result(TASK, name, patch=change) for name, change in changes.items()])
    assert choice.best.result.id.agent != "loner"


def test_no_majority_lifts_a_patch_that_is_empty_or_does_not_apply(tmp_path):
    useless = [result(TASK, "a", patch=""), result(TASK, "b", tests="not_applied", patch=WRONG_FIX)] * 3
    assert choose(tmp_path / "run", [*useless, result(TASK, "c")]).best.result.id.agent == "c"


def test_agreement_is_half_mean_cosine_and_half_coverage_of_the_common_ground():
    patches = [frozenset("ab"), frozenset("abc"), frozenset("z"), frozenset()]
    assert agreement(patches) == pytest.approx([(2 / math.sqrt(6) / 3 + 1) / 2] * 2 + [0, 0])


def test_an_unknown_agent_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="no agent is named"):
        select([write_run(tmp_path / "run", [result(1)])], Settings(), BLIND, ["nobody"])


def test_the_command_writes_predictions_and_says_what_it_used_and_how_it_did(tmp_path):
    results = [*rivals(TASK, "plus"), result(TASK, "twin"), result("e", patch="", tests="failed")]
    write_run(tmp_path / "run", [*results, result("m", patch=None, tests="failed", verdict=None)])
    done = patchjudge("select", tmp_path / "run", "--out", tmp_path / "best.jsonl")
    patches = [each.attempt.patch and each.attempt.patch.text() for each in read_predictions(tmp_path / "best.jsonl")]
    assert (done.returncode, patches) == (0, [FIX, "", None])
    assert "Withheld: reference; hidden tests and their outcomes." in done.stderr
    assert "selected  33.3%\n  random    22.2%\n  oracle    33.3%" in done.stderr


def test_a_failed_judge_is_reported_and_not_replaced(tmp_path):
    with ModelServer([error(500)]) as server:
        model = {"judge_model": "a-model", "judge_url": server.url, "model_retries": 0}
        assert choose(tmp_path / "run", [result(TASK)], **model).best.score.unscored_reason == "grader_failed"
