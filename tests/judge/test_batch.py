import os
import subprocess
import sys

import pytest

from patchjudge.judge import PatchJudge, builtin, quick_judge, score_batch
from patchjudge.judge.workers import WorkerDied, WorkerPool
from patchjudge.records.errors import InputError
from support.repos import FIX, WRONG_FIX

CANDIDATES = [
    {"problem_statement": f"add is wrong {n}", "agent_patch": [FIX, WRONG_FIX, "", None][n % 4], "gold_patch": FIX}
    for n in range(150)
]


def test_a_batch_on_workers_keeps_its_order_and_matches_single_calls():
    expected = [quick_judge(**each).value for each in CANDIDATES]
    assert len(set(expected)) == 4
    with PatchJudge(workers=2) as judge:
        assert [score.value for score in judge.score_batch(iter(CANDIDATES))] == expected
        assert [score.value for score in judge.score_batch(CANDIDATES[::-1])] == expected[::-1]


def test_a_script_with_no_main_guard_runs_once(tmp_path):
    script = tmp_path / "rewards.py"
    script.write_text(
        f"from patchjudge.judge import *\nprint('start')\nprint(len(score_batch({CANDIDATES!r}, workers=2)))"
    )
    done = subprocess.run([sys.executable, "-W", "error", script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("start\n150\n", "")


def test_an_empty_batch_has_no_scores():
    assert score_batch([]) == []


def test_a_bad_candidate_is_named_by_its_position():
    with pytest.raises(InputError, match=r"candidate 1: .*'patch'"):
        score_batch([CANDIDATES[0], {"problem_statement": "", "patch": FIX}])


def test_a_patch_that_breaks_the_judge_is_unscored_and_the_rest_are_kept(monkeypatch):
    observe = builtin.observe
    monkeypatch.setattr(
        builtin, "observe", lambda found, evidence: observe(found, evidence) if evidence.patch else 1 / 0
    )
    first, _, broken = score_batch(CANDIDATES[:3])
    assert first.value > 50
    assert (broken.value, broken.unscored_reason, broken.failure.owner) == (None, "grader_failed", "judge")


def test_a_worker_passes_on_errors_and_is_replaced_when_it_dies():
    with WorkerPool(1) as pool:
        first = pool.submit(os.getpid).result()
        with pytest.raises(ValueError, match="invalid literal"):
            pool.submit(int, "x").result()
        assert pool.submit(os.getpid).result() == first != os.getpid()
        with pytest.raises(WorkerDied, match="status 9"):
            pool.submit(os._exit, 9).result()
        second = pool.submit(os.getpid).result()
    assert second != first
    with pytest.raises(ProcessLookupError):
        os.kill(second, 0)


def test_a_worker_imports_nothing_from_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "pydantic.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    with WorkerPool(1) as pool:
        assert pool.submit(abs, -1).result() == 1


def test_a_busy_worker_ends_when_its_parent_is_killed():
    busy = "print('busy', flush=True); import time; time.sleep(600)"
    code = f"from patchjudge.judge.workers import WorkerPool; WorkerPool(1).submit(exec, {busy!r}).result()"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"busy\n"
        parent.kill()
        # The worker shares this pipe, so it reaches its end only once the worker is gone.
        assert parent.communicate(timeout=60)[0] == b""
