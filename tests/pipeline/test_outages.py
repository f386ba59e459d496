"""Scores that survive a judge's outages."""

import pytest

from patchjudge import pipeline, report
from patchjudge.records.errors import InputError
from patchjudge.store import Run
from support.batches import bare_task, column, lines, prediction
from support.commands import patchjudge
from support.model_server import ModelServer, error, verdict
from support.repos import FIX, WRONG_FIX


def failing_on(*names):
    return lambda request: error(500) if any(name in request.text for name in names) else verdict(10)


def evaluate(server, out, right, wrong=(), **settings):
    tasks = [bare_task(name) for name in (*right, *wrong)]
    predictions = [prediction(FIX, name, resolved=True) for name in right]
    predictions += [prediction(WRONG_FIX, name, resolved=False) for name in wrong]
    settings = {"judge_model": "judge", "judge_url": server.url, "model_retries": 0, **settings}
    return pipeline.evaluate(tasks, predictions, out=out, tests=False, **settings)


def summary(run, capsys):
    report.print_summary(report.summarise([run]))
    return " ".join(capsys.readouterr().out.split())


def test_an_outage_that_hides_the_wrong_answers_shows_bounds_until_rescored(tmp_path, capsys):
    with ModelServer(failing_on("task-4", "task-5", "task-6")) as server:
        run = evaluate(server, tmp_path, ["task-1", "task-2", "task-3", "task-4"], ["task-5", "task-6"])
        assert "between 50% and 100% (3 of 6, 3 not scored)" in summary(run, capsys)
        before = {name: lines(run, name) for name in ("attempts", "verifications", "scores")}

        server.script = failing_on()
        server.requests.clear()
        run = pipeline.rescore(tmp_path)

    assert len(server.requests) == 3
    text = summary(run, capsys)
    assert "66.7%" in text
    assert "21.1" in text or "0.211" in text
    assert (lines(run, "attempts"), lines(run, "verifications")) == (before["attempts"], before["verifications"])
    assert lines(run, "scores")[:6] == before["scores"]
    reread = Run.open(tmp_path)
    assert column(reread, "unscored_reason") == column(reread, "failure") == [None] * 6
    assert [score.unscored_reason for score in reread.history(reread.plan[3])] == ["grader_failed", None]


def test_one_failure_during_a_rescore_costs_only_that_score(tmp_path):
    with ModelServer(failing_on("task-3", "task-4")) as server:
        evaluate(server, tmp_path, ["task-1", "task-2", "task-3", "task-4"])
        server.script = failing_on("task-4")
        assert patchjudge("rescore", tmp_path).returncode == 3
        assert column(Run.open(tmp_path), "unscored_reason") == [None, None, None, "grader_failed"]
        server.script = failing_on()
        assert patchjudge("rescore", tmp_path).returncode == 0
    assert column(Run.open(tmp_path), "failure") == [None] * 4


def test_a_bad_key_stops_the_calls_and_leaves_the_work_pending(tmp_path, monkeypatch):
    monkeypatch.setenv("PATCHJUDGE_JUDGE_KEY", "a-mistaken-key")
    with ModelServer(key="the-correct-key") as server:
        run = evaluate(server, tmp_path, ["task-1", "task-2", "task-3"], judge_concurrency=1)
        assert len(server.requests) == 1
        assert pipeline.unfinished(run).retryable == {"judge": 3}
        monkeypatch.setenv("PATCHJUDGE_JUDGE_KEY", "the-correct-key")
        assert None not in column(pipeline.resume(tmp_path), "merge_score")
    assert not any(b"-key" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_key_in_the_url_is_in_no_record(tmp_path):
    with ModelServer() as server:
        run = evaluate(server, tmp_path, ["task-1"], judge_url=f"{server.url}?key=hunter2hunter2")
    assert None not in column(run, "merge_score")
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_identical_patches_are_paid_for_once(tmp_path):
    with ModelServer() as server:
        predictions = [prediction(agent=name) for name in "abc"]
        options = {"judge_model": "judge", "judge_url": server.url, "tests": False}
        run = pipeline.evaluate([bare_task()], predictions, out=tmp_path, **options)
    assert len(server.requests) == 1
    assert [result.score.usage.calls for result in run.results()] == [1, 0, 0]
    assert len(set(column(run, "merge_score"))) == 1


def test_rescore_all_asks_again_and_keeps_the_old_score(tmp_path):
    with ModelServer([verdict(9), verdict(6)]) as server:
        evaluate(server, tmp_path, ["task-1"])
        pipeline.rescore(tmp_path)
        assert len(server.requests) == 1
        run = pipeline.rescore(tmp_path, everything=True)
    assert [score.value for score in run.history(run.plan[0])] == [90, 60]
    assert column(run, "merge_score") == [60]


def test_another_judge_scores_beside_the_first(tmp_path):
    (builtin,) = column(pipeline.evaluate([bare_task()], [prediction()], out=tmp_path, tests=False), "merge_score")
    with ModelServer([verdict(6)]) as server:
        run = pipeline.rescore(tmp_path, judge_model="judge", judge_url=server.url)
    assert column(run, "merge_score") == [60]
    assert [result.score.value for result in run.results("builtin")] == [builtin]


def test_resume_gives_up_after_the_cap_but_rescore_does_not(tmp_path):
    with ModelServer([error(500)]) as server:
        evaluate(server, tmp_path, ["task-1"], max_tries=2)
        for _ in range(3):
            run = pipeline.resume(tmp_path)
        assert len(server.requests) == 2
        assert pipeline.unfinished(run).out_of_tries == {"judge": 1}
        server.script = [verdict()]
        assert column(pipeline.rescore(tmp_path), "merge_score") == [80]


def test_an_override_is_kept_with_its_author_and_reason(tmp_path):
    inputs = [bare_task()], [prediction(agent="a"), prediction(agent="b")]
    run = pipeline.evaluate(*inputs, out=tmp_path, tests=False)
    judged = column(run, "merge_score")[0]
    why = ["--author", "maintainer", "--reason", "Breaks a plug-in."]
    assert "Choose one" in patchjudge("override", tmp_path, "-i", "calc-1", "--score", 20, *why).stderr
    assert patchjudge("override", tmp_path, "-i", "calc-1", "--agent", "a", "--score", 20, *why).returncode == 0

    run = pipeline.evaluate(*inputs, out=tmp_path, tests=False)
    assert column(run, "merge_score") == [20, judged]
    assert column(run, "verdict")[0] == "rework"
    history = patchjudge("history", tmp_path, "--agent", "a").stdout.splitlines()
    assert [line.split(None, 2)[2] for line in history[1:]] == [
        f"{judged:g}  builtin",
        "20  maintainer: Breaks a plug-in.",
    ]


@pytest.mark.parametrize(("value", "author"), [(101, "someone"), (float("nan"), "someone"), (50, " ")])
def test_a_bad_override_is_refused(tmp_path, value, author):
    run = pipeline.evaluate([bare_task()], [prediction()], out=tmp_path, tests=False)
    with pytest.raises(InputError):
        pipeline.override(tmp_path, run.plan[0], value, author=author, reason="Because.")
