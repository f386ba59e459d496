import json
import random
import subprocess
import sys

import pytest

from patchjudge.judge import quick_judge
from patchjudge.judge.weights import FittedWeights
from patchjudge.records.score import DECIDED, Dimensions, Verdict
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.validation.examples import Example, Rating
from patchjudge.validation.fitting import cross_validation
from patchjudge.validation.fitting.fit import COSMETIC_CEILING, fit, fit_costs, fit_pass_model, fit_thresholds
from patchjudge.validation.fitting.labels import Labels, observe_examples
from support.repos import BUGGY, FIX, FIXED, NEW_TESTS, OLD_TESTS, patch

TESTS = patch("tests/test_calc.py", OLD_TESTS, NEW_TESTS)
ELSEWHERE = patch("calc.py", BUGGY, BUGGY.replace("a * 2", "a + a"))
TODO = patch("calc.py", BUGGY, FIXED.replace("a + b", "a + b  # TODO: floats"))
FIELDS = list(Dimensions.model_fields)


def rating(value, verdict=Verdict.MINOR):
    return Rating(Dimensions(**dict.fromkeys(FIELDS, value)), verdict)


def write_lines(path, rows):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def labelled(tmp_path):
    ids = [f"calc-{n}" for n in range(30)]
    task = {"problem_statement": "add subtracts", "patch": FIX, "test_patch": TESTS}
    write_lines(tmp_path / "tasks.jsonl", [{"instance_id": each, "repo": f"shop/{each[-1]}", **task} for each in ids])
    for agent, change, resolved in (("tidy", FIX, ids), ("hasty", TODO, ids), ("lost", ELSEWHERE, [])):
        folder = tmp_path / "runs" / agent
        write_lines(folder / "all_preds.jsonl", [{"instance_id": each, "model_patch": change} for each in ids])
        (folder / "results.json").write_text(json.dumps({"resolved": resolved}))
    rows = [
        {"instance_id": each, "agent": agent, "verdict": verdict, **dict.fromkeys(FIELDS, value)}
        for each in ids
        for agent, verdict, value in (("tidy", "merge", 10), ("hasty", "rework", 3))
    ]
    write_lines(tmp_path / "ratings.jsonl", rows)
    return tmp_path


def run_fit(folder, *arguments):
    command = [sys.executable, "-m", "patchjudge", "fit", "tasks.jsonl", *arguments, "--workers", "1"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_refit_learns_what_its_raters_dislike_and_keeps_the_rest(labelled):
    done = run_fit(labelled, "runs", "--ratings", "ratings.jsonl", "--cross-validate")
    assert done.returncode == 0, done.stderr
    assert "| p_resolved from issue+reference | pooled AUC | 1.000" in done.stdout
    usual, refitted = (
        quick_judge("add subtracts", TODO, FIX, True, fitted_weights=path) for path in (None, labelled / "weights.json")
    )
    assert refitted.value < usual.value - 10
    assert refitted.verdict == "rework" != usual.verdict
    fitted = FittedWeights.read(labelled / "weights.json")
    assert fitted.costs["scratch-file"] == FittedWeights.read().costs["scratch-file"]
    assert fitted.count_seen(["calc-1", "calc-2", "another"]) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["runs/tidy"], "Too few to fit"), (["runs/lost", "--ratings", "ratings.jsonl"], "No row of ratings.jsonl")],
)
def test_labels_that_teach_nothing_are_refused(labelled, arguments, message):
    done = run_fit(labelled, *arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (labelled / "weights.json").exists()


@pytest.fixture(scope="module")
def coin_tosses():
    """The reference fails more often than a wrong patch does, which no sound weights can express."""
    rng = random.Random(0)
    tasks = [Task(instance_id=str(n), problem_statement="add", reference=FIX, test_patch=TESTS) for n in range(60)]
    chances = ((FIX, 0.3), (ELSEWHERE, 0.7))
    return observe_examples(
        [Example(task, "a", p.encode(), rng.random() < chance) for task in tasks for p, chance in chances], 1
    )


def test_no_labels_can_give_a_feature_a_negative_weight(coin_tosses):
    fitted = fit(coin_tosses, [], None).odds["issue+reference"]
    assert "differs" not in fitted.doubts
    passing = sum(each.example.resolved for each in coin_tosses) / len(coin_tosses)
    mean = sum(fitted.chance(each.by_basis["issue+reference"].features) for each in coin_tosses) / len(coin_tosses)
    assert mean == pytest.approx(passing, abs=0.01)


def test_no_task_is_scored_by_weights_that_saw_it(coin_tosses, monkeypatch):
    fits = []
    monkeypatch.setattr(cross_validation, "fit", lambda *labels: fits.append(fit(*labels)) or fits[-1])
    labels = Labels(coin_tosses, [], [], {})
    cross_validation.cross_validate(labels, cross_validation.GROUPINGS["Unseen tasks"], Settings(), None)
    assert {sum(not each.count_seen([sample.instance_id]) for each in fits) for sample in coin_tosses} == {1}


def test_a_fault_that_raters_reward_still_costs_something():
    costs = fit_costs([{"scratch-file": 1}, {}] * 200, [rating(10), rating(5)] * 200, {})
    assert costs["scratch-file"]["merge_readiness"] > 0


def test_ratings_cannot_put_a_cost_on_trailing_whitespace():
    assert fit_costs([{"trailing-whitespace": 1}, {}] * 200, [rating(1), rating(10)] * 200, {}) == {}


def test_style_never_costs_correctness_nor_much_else():
    costs = fit_costs([{"long-line": 1}, {}] * 200, [rating(1), rating(10)] * 200, {})
    assert costs["long-line"] == {"code_quality": COSMETIC_CEILING, "merge_readiness": COSMETIC_CEILING}


def test_the_thresholds_separate_the_verdicts():
    cuts = fit_thresholds([(0, 0), (0.5, 1), (2, 3)] * 20, DECIDED * 20)
    assert 0.5 < cuts.rework <= 2
    assert 0 < cuts.minor <= 1


def test_what_marks_only_an_easy_task_counts_for_less_than_it_seems_to(monkeypatch):
    """Most tasks with a `differs` patch are hard, yet within a task the differing patch is the one that passes."""
    rows = [(f"easy-{n}", FIX, True) for n in range(60)] + [(f"hard-{n}", ELSEWHERE, False) for n in range(60)]
    rows += [(f"mixed-{n}", each, each != FIX) for n in range(15) for each in (FIX, ELSEWHERE)]
    task = Task(instance_id="", problem_statement="add", reference=FIX)
    graded = observe_examples([Example(task.replace(instance_id=name), "a", p.encode(), ok) for name, p, ok in rows], 1)
    contrasted = fit_pass_model(graded, "issue+reference", None)
    monkeypatch.setattr("patchjudge.validation.fitting.fit.WITHIN_TASK_WEIGHT", 0)
    assert contrasted.doubts["differs"] < fit_pass_model(graded, "issue+reference", None).doubts["differs"]
