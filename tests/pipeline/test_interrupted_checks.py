"""A patch whose check was interrupted is scored at once, and tested again by the next command."""

import pytest

from patchjudge import pipeline
from patchjudge.records.errors import LimitExceeded, SandboxError
from patchjudge.store import Run
from patchjudge.verify.checks import running
from support.batches import column, lines, prediction
from support.commands import patchjudge
from support.repos import BUGGY, FIXED, patch
from support.verifying import quick_task

OTHER_TEST = "import time\nfrom calc import add\n\n\ndef test_zero():\n    time.sleep(0.3)\n    assert add(1, 0) == 1\n"
ONLY_REGRESSIONS = {"sandbox": "none", "skip_checks": ["behaviour", "own-tests"]}


@pytest.fixture
def tasks(tmp_path):
    task = quick_task(tmp_path / "repo", {"tests/test_other.py": OTHER_TEST})
    return [task.replace(test_command=f"{task.test_command}/test_calc.py")]


def times_tested(run):
    """Reused results are equal down to their times."""
    return len({str(record.seconds) for id in run.plan for record in run.verifications.history(id)})


def test_resume_tests_again_until_the_guard_on_time_holds(tasks, tmp_path):
    out, twice = tmp_path / "run", [prediction(agent="first"), prediction(agent="second")]
    run = pipeline.evaluate(tasks, twice, out=out, check_seconds=1e-6, max_tries=2, **ONLY_REGRESSIONS)
    assert column(run, "verdict") == ["unverified"] * 2
    assert pipeline.unfinished(run).retryable == {"checks": 2}
    assert (len(lines(run, "verifications")), times_tested(run)) == (2, 1)

    done = patchjudge("rescore", out)
    assert done.returncode == 3
    assert "2 x The check regressions was cut short: a run of the tests outlasted `check_seconds`" in done.stderr
    assert "2 waiting for checks that were cut short" in done.stderr

    assert times_tested(pipeline.resume(out)) == 2
    run = pipeline.resume(out)
    assert (times_tested(run), pipeline.unfinished(run).out_of_tries) == (2, {"checks": 2})

    run = pipeline.resume(out, check_seconds=900, max_tries=3)
    assert column(run, "verdict") == column(Run.open(out), "verdict") == ["merge"] * 2
    assert (times_tested(run), pipeline.unfinished(run).retryable) == (3, {})

    run = pipeline.evaluate(tasks, twice, out=out, check_seconds=901, **ONLY_REGRESSIONS)
    assert len(lines(run, "verifications")) == 6


@pytest.mark.parametrize(("error", "is_left"), [(SandboxError, True), (LimitExceeded, False), (KeyError, False)])
def test_only_a_failed_sandbox_keeps_a_later_command_from_reusing_an_error(
    tasks, tmp_path, monkeypatch, error, is_left
):
    def broken(context):
        raise error("it broke")

    out, fix = tmp_path / "run", patch("calc.py", BUGGY, FIXED)
    with monkeypatch.context() as breaking:
        breaking.setattr(running, "CHECKS", [running.CheckKind("regressions", broken)])
        run = pipeline.evaluate(tasks, [prediction(fix)], out=out, **ONLY_REGRESSIONS)
    assert pipeline.unfinished(run).retryable == ({"checks": 1} if is_left else {})
    run = pipeline.evaluate(tasks, [prediction(fix, agent="later")], out=out, **ONLY_REGRESSIONS)
    assert column(run, "verdict") == ["unverified", "merge" if is_left else "unverified"]
