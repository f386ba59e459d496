"""What a new user gets wrong, and what they are told."""

import subprocess
import sys

import pytest

from patchjudge import pipeline
from patchjudge.records.errors import InputError
from patchjudge.report import summarise
from patchjudge.report.terminal import summary_lines
from patchjudge.store import Run
from support.batches import bare_task, prediction
from support.commands import patchjudge, write_rows
from support.repos import BUGGY, FIX, WRONG_FIX, calc_row, commit, patch


@pytest.fixture
def evaluate(tmp_path):
    row = calc_row(tmp_path / "repo")

    def evaluate(*options, fix=FIX, **columns):
        tasks = write_rows(tmp_path / "tasks.jsonl", [row | columns])
        rows = [{"instance_id": "calc-1", "model_name_or_path": "agent", "model_patch": fix}]
        predictions = write_rows(tmp_path / "predictions.jsonl", rows)
        here = ("--sandbox", "none", "--checks", "none", "--out", "run")
        return patchjudge("eval", tasks, predictions, *here, *options, cwd=tmp_path)

    return evaluate


@pytest.fixture
def untested(tmp_path):
    return pipeline.evaluate([bare_task()], [prediction()], out=tmp_path / "runs" / "first", tests=False)


def test_the_cause_of_a_broken_task_is_printed(evaluate, tmp_path):
    done = evaluate(repo=str(tmp_path / "calk"))
    assert done.returncode == 0
    assert "1 x Broken task: " in done.stderr
    assert "calk does not exist" in done.stderr


def test_extra_tests_that_cannot_run_are_reported(evaluate):
    done = evaluate(extra_test_patch=patch("tests/test_absent.py", "a\n", "b\n"))
    assert "1 x Extra tests gave no result: " in done.stderr
    assert "do not apply" in done.stderr


def test_extra_tests_are_refused_when_no_test_is_to_run(evaluate, tmp_path):
    done = evaluate("--no-tests", "--extra-tests", "extra.jsonl")
    assert (done.returncode, "--extra-tests needs tests to run" in done.stderr) == (2, True)
    assert not (tmp_path / "run").exists()


def test_a_pass_that_shows_only_that_nothing_broke_says_so(evaluate):
    done = evaluate(fix=WRONG_FIX, patch=None, test_patch=None, FAIL_TO_PASS=[], PASS_TO_PASS=[])
    assert "In 1 task, such as calc-1, no test has to go from failing to passing" in " ".join(done.stdout.split())
    assert "1 unverified" in done.stdout and "Resolved       between 0% and 100%" in done.stdout


def test_a_mistyped_test_command_gets_advice_that_works(evaluate):
    assert "mend it and repeat the command with --out run" in evaluate(test_command="pytets tests").stderr
    mended = evaluate()
    assert (mended.returncode, "1 passed" in mended.stdout) == (0, True)
    assert not any(words in mended.stdout + mended.stderr for words in (" x ", "nothing broke", "mend it"))


@pytest.mark.parametrize(("command", "option"), [("report", "--html"), ("select", "--out")])
def test_no_command_writes_over_a_runs_records(untested, command, option):
    journal = untested.path / "scores.jsonl"
    before = journal.read_bytes()
    done = patchjudge(command, untested.path, option, journal)
    assert (done.returncode, "the run's own records" in done.stderr, journal.read_bytes()) == (2, True, before)


def test_a_run_without_tests_says_not_tested_and_not_zero(untested):
    assert "  Resolved       not tested" in summary_lines(summarise([untested]))


def test_a_folder_of_runs_in_place_of_a_run_names_the_runs(untested):
    with pytest.raises(InputError, match=r"such as .*runs/first"):
        Run.open(untested.path.parent)


@pytest.mark.parametrize("out", ["issue.md", "issue.md/run"])
def test_a_file_in_place_of_the_run_folder_is_named(tmp_path, out):
    (tmp_path / "issue.md").touch()
    with pytest.raises(InputError, match=r"issue\.md.*a file is in the way"):
        pipeline.evaluate([bare_task()], [prediction()], out=tmp_path / out, tests=False)


@pytest.mark.parametrize(
    ("tasks", "predictions", "loader"),
    [
        ("tasks.jsonl", "preds.jsonl", "load_tasks"),
        ([{"instance_id": "calc-1"}], [prediction()], "load_tasks"),
        ([bare_task()], "preds.jsonl", "read_attempts"),
        ([bare_task()], ["preds.jsonl"], "read_attempts"),
    ],
)
def test_names_or_rows_in_place_of_records_name_the_loader(tmp_path, tasks, predictions, loader):
    with pytest.raises(InputError, match=loader):
        pipeline.evaluate(tasks, predictions, out=tmp_path, tests=False)


def test_judging_a_clean_tree_points_to_base(tmp_path):
    commit(tmp_path, {"calc.py": BUGGY, "issue.md": "`add(2, 3)` is not 5."})
    assert "--base main" in patchjudge("judge", "--repo", ".", "--issue", "issue.md", cwd=tmp_path).stderr


def test_running_out_of_memory_is_one_line_and_not_the_status_of_a_low_score():
    script = "from patchjudge import cli; cli.app = lambda **_: bytearray(2**60); cli.main()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n"), "out of memory" in done.stderr) == (3, 1, True)
