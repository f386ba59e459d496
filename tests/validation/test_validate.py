import json

import pytest
from typer.testing import CliRunner

from patchjudge.cli import app
from patchjudge.judge.weights import FittedWeights, task_hash
from patchjudge.records.errors import InputError
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.validation import Example, Study, validate
from patchjudge.validation.examples import distinct, read_ratings
from patchjudge.validation.study import sample
from support.model_server import ModelServer, error, verdict
from support.repos import BUGGY, FIX, WRONG_FIX, patch

IDS = [f"calc-{number}" for number in range(6)]
SCORES = dict.fromkeys(("correctness", "completeness", "code_quality", "non_regression", "merge_readiness"))
OTHER_FIX = patch("calc.py", BUGGY, BUGGY.replace("a - b", "b + a"))


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def run_folder(folder, text, resolved):
    write(folder / "all_preds.jsonl", [{"instance_id": id, "model_patch": text} for id in IDS])
    write(folder / "results.json", [{"resolved": IDS if resolved else []}])


def rating(agent, id, score, verdict):
    return {"agent": agent, "instance_id": id, **dict.fromkeys(SCORES, score), "verdict": verdict}


@pytest.fixture(autouse=True)
def _few_resamples(monkeypatch):
    monkeypatch.setattr("patchjudge.validation.metrics.RESAMPLES", 20)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    rows = [{"instance_id": id, "problem_statement": f"`add` subtracts in {id}.", "patch": FIX} for id in IDS]
    write(tmp_path / "tasks.jsonl", rows)
    for name, text in {"right": FIX, "twin": FIX, "wrong": WRONG_FIX, "idle": "", "boastful": OTHER_FIX}.items():
        run_folder(tmp_path / "agents" / name, text, name not in ("wrong", "idle"))
    write(tmp_path / "agents/index.json", [[{"agent": "boastful", "outcome_source": "self-reported"}]])
    return tmp_path


def measured(data, server=None, settings=None, **options):
    model = {"judge_model": "m", "judge_url": server.url, "model_retries": 0} if server else {}
    study = Study([str(data / "agents")], data / "tasks.jsonl", **options)
    return validate(study, Settings(**model, **(settings or {})))


def knowing(request):
    return verdict(2) if "    2 +    return a * b" in request.text else verdict(6 if "b + a" in request.text else 9)


def command(data, *options):
    arguments = ["validate", "--sources", data / "agents", "--tasks", data / "tasks.jsonl", *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_identical_patches_count_once_and_what_is_left_out_is_counted(data):
    with ModelServer(knowing) as server:
        found = measured(data, server)
    assert (found.outcomes.patches, found.outcomes.resolved, len(server.requests)) == (12, 6, 12)
    assert found.left_out == {"no patch": 6, "outcome from a noisy source": 6}
    assert [(agent.name, agent.merge_score) for agent in found.outcomes.agents] == [
        ("right", 90),
        ("twin", 90),
        ("wrong", 20),
    ]
    separation = found.outcomes.merge_score
    assert (separation.pooled_auc.value, separation.within_task_auc.value) == (1, 1)
    assert [(each.judge.value, each.random.value) for each in found.outcomes.best_of] == [(1, 0.5)] * 2
    assert found.outcomes.calibration_error.value == pytest.approx(0.2)
    assert found.passing.below_50.value == 0
    assert measured(data, noisy=True).outcomes.patches == 18


def test_the_outcome_is_hidden_so_a_judge_that_knows_nothing_is_at_chance(data):
    with ModelServer([verdict(9)]) as server:
        found = measured(data, server).outcomes
    assert found.merge_score.pooled_auc.value == 0.5
    assert found.means_with_outcome_shown.unresolved.value < 50


def test_unscored_patches_are_counted_apart_with_bounds_and_only_they_are_paid_for_again(data):
    def outage(request):
        return error(400) if "return a * b" in request.text and "calc-0" not in request.text else knowing(request)

    with ModelServer(outage) as server:
        found = measured(data, server)
        assert (found.unscored, found.outcomes.scored) == ({"grader_failed": 5}, 7)
        assert found.outcomes.merge_score.pooled_auc_bounds == pytest.approx((1 / 6, 1))
        result = command(data, "--judge-model", "m", "--judge-url", server.url)
        assert result.exit_code == 3
        assert "7 of 12 distinct patches are scored" in result.stdout
        server.script = knowing
        server.requests.clear()
        assert measured(data, server).unscored == {}
    assert len(server.requests) == 5


def test_an_unscored_bad_patch_never_counts_as_detected(data):
    with ModelServer([error(401)]) as server:
        total = measured(data, server, known_bad=1).known_bad.total
    assert total.patches == total.unscored > 0
    assert total.below_50 == total.below_50_if_passing == 0


def test_without_the_reference_the_judge_does_not_get_it(data):
    with ModelServer(knowing) as server:
        measured(data, server, reference=False, known_bad=1)
    assert not any("<reference-" in request.text for request in server.requests)


def test_ratings_join_on_the_folders_name_even_where_outcomes_are_not_trusted(data):
    rows = [rating("right", id, 9, "merge") for id in IDS] + [rating("boastful", id, 3, "Rework") for id in IDS]
    with ModelServer(knowing) as server:
        found = measured(data, server, ratings=write(data / "r.jsonl", [*rows, rating("gone", "x", 5, "minor")]))
    assert (found.ratings.scored, found.ratings.rework_auc.value) == (12, 1)
    assert found.ratings.spearman.value == pytest.approx(1)
    assert found.left_out["rating of no patch in the sources"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [({"correctness": 11}, "from 0 to 10"), ({"verdict": "fine"}, "one of merge"), ({"correctness": 1}, "different")],
)
def test_a_bad_rating_is_named_by_its_line(tmp_path, change, message):
    good = rating("a", "x", 5, "minor")
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read_ratings(write(tmp_path / "r.jsonl", [good, good | change]))


def test_measuring_on_the_tasks_that_were_fitted_on_is_said_plainly(data):
    assert "were fitted on none of them" in " ".join(command(data).stdout.split())
    (data / "w.json").write_text(FittedWeights.read().replace(fitted_on=" ".join(map(task_hash, IDS[:4]))).text())
    said = command(data, "--set", f"fitted_weights={data / 'w.json'}").stdout
    assert "fitted on 4 of the 6 tasks" in " ".join(said.split())


def test_the_command_prints_json_and_writes_a_page_in_which_names_stay_text(data):
    run_folder(data / "agents" / "<img src=x>\x1b[2J", WRONG_FIX, False)
    result = command(data, "--json", "--html", data / "page.html", "--judge-count", "8")
    assert (result.exit_code, json.loads(result.stdout)["outcomes"]["patches"]) == (0, 8)
    page = (data / "page.html").read_text()
    assert all(part in page for part in ('aria-label="ROC"', 'aria-label="Calibration"', "&lt;img src=x&gt;"))
    assert page.index("passing patch above a failing one") < page.index("What was held out?") < page.index("<figure")
    text = command(data, "--validate-known-bad").stdout
    assert "\x1b" not in page + text
    assert "The rules were written for these very forms" in " ".join(text.split("Known-bad patches")[0].split())


def test_sources_with_nothing_to_measure_are_refused(data):
    with pytest.raises(InputError, match="coderforge, o1, swebench:"):
        validate(Study(["codeforge"]), Settings())
    write(data / "tasks.jsonl", [{"instance_id": "other", "problem_statement": "x"}])
    with pytest.raises(InputError, match="30 not among the tasks"):
        measured(data)


def test_an_edit_is_the_same_however_its_diff_is_written_and_is_dropped_if_graded_both_ways():
    task = Task(instance_id="a", problem_statement="")
    bare = b"--- a/calc.py\n+++ b/calc.py\n@@ -2 +2 @@\n-    return a - b\n+    return a + b"
    first = Example(task, "x", FIX.replace("--- a", "index 1111111..2222222 100644\n--- a").encode(), True)
    assert distinct([first, Example(task, "y", bare, True)]) == [first]
    assert distinct([first, Example(task, "y", bare, False)]) == []


def test_a_larger_sample_extends_a_smaller_one_and_keeps_a_tasks_patches_together():
    tasks = [Task(instance_id=str(number), problem_statement="") for number in range(30)]
    examples = [Example(task, str(agent), b"") for task in tasks for agent in range(10)]
    assert sample(examples, 40, 1)[:20] == sample(examples, 20, 1) != sample(examples, 20, 2)
    assert len({each.task.instance_id for each in sample(examples, 40, 1)}) == 10
