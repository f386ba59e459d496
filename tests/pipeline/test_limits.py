"""Going over a sandbox's limit is the result of the patch or the agent that did it."""

import pytest

from patchjudge import pipeline
from patchjudge.records.errors import Owner
from patchjudge.records.verification import Outcome
from support.repos import BUGGY, FIXED, patch
from support.sandboxes import settings_for, task_for
from support.verifying import verify, verifying

LIMITS = {"memory_mb": 192, "max_processes": 64}
GREEDY = {
    "prints": ("memory_mb", "for _ in range(600): print('x' * 2**20)"),
    "writes": ("memory_mb", "for n in range(600): open(f'/tmp/{n}', 'w').write('x' * 2**20)"),
    "forks": ("max_processes", "import os\nos.system('for n in $(seq 150); do sleep 30 & done; wait')"),
}


def greedy(code):
    return patch("calc.py", BUGGY, f"{FIXED}\n\n{code}\n")


@pytest.mark.parametrize("kind", ["native", "docker"])
def test_a_greedy_patch_fails_and_the_limit_is_named(tmp_path, kind):
    with verifying(task_for(kind, tmp_path), kind, **LIMITS) as check:
        for setting, code in GREEDY.values():
            result = check(greedy(code))
            assert (result.outcome, result.failure) == (Outcome.FAILED, None)
            assert f"`{setting}`" in result.findings[0].message


@pytest.mark.parametrize("has_reference", [True, False])
def test_tests_that_need_more_whatever_the_patch_are_the_tasks_fault(tmp_path, has_reference):
    task = task_for("native", tmp_path)
    task = task.replace(test_command=f"yes | head -c 300M; {task.test_command}")
    task = task if has_reference else task.replace(reference=None)
    result = verify(task, greedy("pass"), "native", **LIMITS)
    assert (result.outcome, result.failure.owner) == (Outcome.ERROR, Owner.TASK)
    assert "`memory_mb`" in result.failure.message


@pytest.mark.parametrize("kind", ["native", "docker"])
def test_a_greedy_agent_fails_once_and_keeps_its_patch(tmp_path, kind):
    command = "sed -i 's/a - b/a + b/' calc.py; for n in $(seq 12); do head -c 50M /dev/zero >big$n; done"
    settings = settings_for(kind, agent_command=command, checks="none", **LIMITS)
    [result] = pipeline.run([task_for(kind, tmp_path / "repo")], settings, out=tmp_path / "run").results()
    failure = result.attempt.failure
    assert (failure.kind, failure.retryable) == ("limit_exceeded", False)
    assert "192 MiB (`memory_mb`)" in failure.message
    assert result.verification.outcome is Outcome.PASSED
