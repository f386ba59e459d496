import asyncio
import json
import re
import shutil
import sys
import threading

import pytest

from patchjudge import pipeline
from patchjudge.records.errors import InputError
from patchjudge.store import Run
from patchjudge.tasks.selection import choose
from support.batches import bare_task, column, lines, prediction
from support.commands import patchjudge, write_rows
from support.repos import FIX, WRONG_FIX, calc_row, calc_task, commit
from support.sandboxes import require

ON_THE_HOST = {"sandbox": "none", "checks": "none"}


def test_every_kind_of_patch_keeps_its_own_state_from_file_to_export(tmp_path):
    patches = {"right": FIX, "wrong": WRONG_FIX, "empty": "", "null": None, "prose": "I could not fix it."}
    tasks = write_rows(tmp_path / "tasks.jsonl", [calc_row(tmp_path / "repo")])
    rows = [
        {"instance_id": "calc-1", "model_name_or_path": name, "model_patch": text} for name, text in patches.items()
    ]
    predictions = write_rows(tmp_path / "predictions.jsonl", rows)

    done = patchjudge("eval", tasks, predictions, "--sandbox", "none", "--checks", "none", cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    (folder,) = (tmp_path / "runs").iterdir()
    assert re.fullmatch(r"\d{8}T\d{6}Z-[0-9a-f]{6}", folder.name)
    exported = map(json.loads, patchjudge("export", folder).stdout.splitlines())
    assert [(row["patch"], row["tests"], row["unscored_reason"]) for row in exported] == [
        ("captured", "passed", None),
        ("captured", "failed", None),
        ("empty", "failed", None),
        ("missing", "not_run", "capture_failed"),
        ("captured", "not_applied", None),
    ]
    assert list(map(json.loads, lines(Run.open(folder), "predictions"))) == rows


def test_several_attempts_at_one_task_are_all_kept(tmp_path):
    predictions = [prediction(FIX), prediction(WRONG_FIX), prediction(FIX, agent="other"), prediction(FIX)]
    run = pipeline.evaluate([bare_task()], predictions, out=tmp_path, tests=False)
    assert [id[1:] for id in run.plan] == [("agent", 1), ("agent", 2), ("other", 1), ("agent", 3)]
    assert None not in column(run, "merge_score")


def test_identical_patches_are_tested_once_and_a_changed_one_again(tmp_path):
    count = tmp_path / "count"
    task = calc_task(tmp_path / "repo")
    task = task.replace(test_command=f"echo >> {count}; {task.test_command}")

    def evaluate(*patches):
        count.write_text("")
        run = pipeline.evaluate([task], map(prediction, patches), out=tmp_path / "run", **ON_THE_HOST)
        return column(run, "tests"), bool(count.read_text()), run

    outcomes, _, run = evaluate(FIX, FIX)
    assert outcomes == ["passed", "passed"]
    assert len({result.verification.seconds["total"] for result in run.results()}) == 1
    assert evaluate(FIX, FIX)[:2] == (["passed", "passed"], False)
    assert len(lines(run, "verifications")) == len(lines(run, "scores")) == 2
    outcomes, tested, run = evaluate(FIX, WRONG_FIX)
    assert (outcomes, tested) == (["passed", "failed"], True)
    assert [score.value < 50 for score in run.history(run.plan[1])] == [False, True]


def test_a_changed_task_gets_a_new_verdict(tmp_path):
    task = calc_task(tmp_path / "repo", patch=None)
    pipeline.evaluate([task], [prediction(WRONG_FIX)], out=tmp_path / "run", **ON_THE_HOST)
    easier = task.replace(fail_to_pass=task.pass_to_pass, test_patch=None)
    run = pipeline.evaluate([easier], [prediction(WRONG_FIX)], out=tmp_path / "run", **ON_THE_HOST)
    assert len(lines(run, "verifications")) == 2


def test_a_run_can_be_judged_again_after_its_inputs_are_gone_and_it_has_moved(tmp_path):
    first = pipeline.evaluate([calc_task(tmp_path / "repo")], [prediction()], out=tmp_path / "run", **ON_THE_HOST)
    rows = [result.row() for result in first.results()]
    shutil.rmtree(tmp_path / "repo")
    run = pipeline.rescore((tmp_path / "run").rename(tmp_path / "moved"), everything=True)
    assert [result.row() for result in run.results()] == rows
    assert len(run.history(run.plan[0])) == 2


def test_an_infrastructure_error_is_unscored_and_resume_redoes_only_that(tmp_path):
    require("docker")
    task = calc_task(tmp_path / "repo", image="Not An Image")
    run = pipeline.evaluate([task], [prediction()], out=tmp_path / "run", sandbox="docker", checks="none")
    (row,) = (result.row() for result in run.results())
    assert (row["tests"], row["merge_score"], row["failure"]["owner"]) == ("error", None, "infrastructure")
    assert pipeline.unfinished(run).retryable == {"tests": 1}

    run = pipeline.resume(run.path, sandbox="none")
    assert (column(run, "tests"), column(run, "failure")) == (["passed"], [None])
    assert len(lines(run, "attempts")) == 1


def test_an_agents_honest_failure_is_never_rolled_again(tmp_path):
    count = tmp_path / "count"
    command = f"echo >> {count}; exit 1"
    run = pipeline.run([calc_task(tmp_path / "repo")], out=tmp_path / "run", agent_command=command, **ON_THE_HOST)
    assert column(pipeline.resume(run.path), "tests") == ["failed"]
    assert count.read_text() == "\n"


def test_a_secret_in_the_agents_command_is_not_saved_and_is_asked_for_again(tmp_path):
    command, task = "true --key sk-0123456789abcdefGHIJ", calc_task(tmp_path / "repo", image="Not An Image")
    run = pipeline.run([task], out=tmp_path / "run", agent_command=command, sandbox="none", tests=False)
    assert not any(b"sk-0123" in path.read_bytes() for path in run.path.rglob("*") if path.is_file())
    (run.path / "attempts.jsonl").unlink()
    with pytest.raises(InputError, match="agent_command held a secret"):
        pipeline.resume(run.path)
    assert column(pipeline.resume(run.path, agent_command=command), "patch") == ["empty"]


def test_an_unknown_id_is_named_and_changes_nothing(tmp_path):
    stray = prediction(WRONG_FIX, "calc-9", origin="predictions.jsonl, line 2")
    with pytest.raises(InputError, match=r"calc-9 \(predictions.jsonl, line 2\)"):
        pipeline.evaluate([bare_task()], [prediction(), stray], out=tmp_path / "run", tests=False)
    assert not (tmp_path / "run").exists()

    run = pipeline.evaluate([bare_task()], [prediction()], out=tmp_path / "run", tests=False)
    with pytest.raises(InputError):
        pipeline.evaluate([bare_task()], [prediction(WRONG_FIX), stray], out=run.path, tests=False)
    assert next(Run.open(run.path).results()).attempt.patch.text() == FIX


def test_published_outcomes_stand_in_for_tests(tmp_path):
    predictions = [prediction(agent=str(resolved), resolved=resolved) for resolved in (True, False, None)]
    run = pipeline.evaluate([bare_task()], predictions, out=tmp_path, tests=False)
    assert column(run, "tests") == ["passed", "failed", "not_run"]
    assert [score < 50 for score in column(run, "merge_score")[:2]] == [False, True]


def test_it_works_inside_a_running_event_loop(tmp_path):
    async def cell():
        return pipeline.evaluate([calc_task(tmp_path / "repo")], [prediction()], out=tmp_path / "run", **ON_THE_HOST)

    assert column(asyncio.run(cell()), "tests") == ["passed"]


def test_the_launching_directory_is_clean_dirty_or_unknown(tmp_path, monkeypatch):
    def state():
        return pipeline.evaluate([bare_task()], [prediction()], out="run", tests=False).launches[-1].git

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert (state().commit, state().state) == (None, "unknown")
    shutil.rmtree("run")
    head = commit(tmp_path, {"notes.txt": "one"})
    assert (state().commit, state().state) == (head, "clean")
    (tmp_path / "new.txt").touch()
    assert state().state == "dirty"
    (tmp_path / ".git" / "index").write_text("broken")
    assert (state().commit, state().state) == (head, "unknown")


@pytest.mark.parametrize(
    ("choice", "chosen"),
    [({"ids": ["b-1"]}, ["b-1"]), ({"pattern": "^a"}, ["a-1", "a-2"]), ({"pattern": "1", "span": "-1:"}, ["b-1"])],
)
def test_tasks_are_chosen_by_id_filter_and_slice(choice, chosen):
    assert [task.instance_id for task in choose(list(map(bare_task, ["a-1", "a-2", "b-1"])), **choice)] == chosen


@pytest.mark.parametrize("choice", [{"ids": ["c-1"]}, {"pattern": "("}, {"pattern": "z"}, {"span": "1-2"}])
def test_a_choice_that_is_malformed_or_matches_nothing_is_refused(choice):
    with pytest.raises(InputError):
        choose([bare_task()], **choice)


def test_every_shared_prediction_of_one_agent_gets_a_score(shared_data, tmp_path):
    folder = shared_data / "agents" / "lite_20240402_sweagent_gpt4"
    tasks, predictions = shared_data / "tasks" / "verified_classic.parquet", folder / "all_preds.jsonl"
    done = patchjudge("eval", tasks, predictions, "--outcomes", folder / "results.json", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    rows = [result.row() for result in Run.open(tmp_path).results()]
    assert len(rows) == len(predictions.read_text().splitlines())
    assert all((row["merge_score"] is None) == (row["patch"] == "missing") for row in rows)
    assert {"passed", "failed"} <= {row["tests"] for row in rows}


def test_official_tasks_are_refused_before_the_run_starts_if_their_grader_is_absent(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "swebench", None)
    task = bare_task().replace(eval_script="true", log_parser="parse_log_pytest", eval_type="pass_and_fail")

    with pytest.raises(InputError, match=r"pip install 'patchjudge\[swebench\]'"):
        pipeline.evaluate([task], [], out=tmp_path / "run")

    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("names", [["a", "b"], ["a"]])
def test_workers_take_a_task_each_and_share_one_only_when_no_other_is_left(tmp_path, names):
    both_working, order = threading.Barrier(2, timeout=60), []

    def meet(result):
        order.append(result.id.instance_id)
        return both_working.wait() >= 0

    predictions = [prediction(patch, name) for name in names for patch in (FIX, WRONG_FIX)]
    run = pipeline.evaluate(map(bare_task, names), predictions, out=tmp_path, scorers=[meet], tests=False, workers=2)

    assert set(order[:2]) == set(names)
    assert all(result.custom["meet"].value for result in run.results())
