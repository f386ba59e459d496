"""Whose fault a failure is. The runner here is a few lines of shell, since only the results matter."""

import socket
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from patchjudge.records.errors import Owner, SandboxError
from patchjudge.records.verification import Outcome
from patchjudge.sandbox import environment_for
from patchjudge.sandbox.cleanup import process_label
from patchjudge.sandbox.engine import Engine
from patchjudge.sandbox.host import HostEnvironment
from patchjudge.sandbox.protocol import SandboxGroup
from patchjudge.verify import Verifier
from support.repos import BUGGY, FIX, FIXED, WRONG_FIX, patch
from support.sandboxes import settings_for
from support.verifying import detail, quick_task, verify, verifying

pytestmark = pytest.mark.full_effort

OTHER_FIX = patch("calc.py", BUGGY, FIXED + "# fixed\n")
IS_FIXED = "grep -q 'a + b' calc.py"


@pytest.fixture
def task(tmp_path):
    """`adds` and `doubles` are the two tests, as shell conditions in which $run counts the runs so far."""

    def make(adds=IS_FIXED, doubles="true", before="true", **columns):
        command = f"""run=$(cat {tmp_path}/runs 2>/dev/null | wc -l); echo >>{tmp_path}/runs; {before}
            case_() {{ echo "<testcase name='$1'>$(eval "$2" || echo '<failure/>')</testcase>"; }}
            echo "<testsuite>$(case_ adds "{adds}")$(case_ doubles '{doubles}')</testsuite>" >$PATCHJUDGE_JUNIT"""
        lists = {"FAIL_TO_PASS": ["adds"], "PASS_TO_PASS": ["doubles"]}
        return quick_task(tmp_path / "repo", test_command=command, **lists, **columns)

    return make


def fault(result):
    assert result.outcome is Outcome.ERROR
    return result.failure.owner, result.failure.kind


def test_a_task_whose_reference_fails_is_broken(task):
    result = verify(task(patch=WRONG_FIX), OTHER_FIX)
    assert fault(result) == (Owner.TASK, "task_broken")
    assert "the reference fails adds" in result.failure.message


def test_with_no_reference_a_test_that_should_pass_already_must_do_so(task):
    assert "doubles fails with no patch" in verify(task(patch=None, doubles="false"), FIX).failure.message


def test_a_task_that_passes_with_no_patch_is_broken(task):
    assert "pass with no patch" in verify(task(adds="true"), OTHER_FIX).failure.message


@pytest.mark.parametrize("column", ["patch", "test_patch"])
def test_a_task_whose_own_patches_do_not_apply_is_broken(task, column):
    result = verify(task(**{column: patch("calc.py", "absent\n", "other\n")}), FIX)
    assert fault(result) == (Owner.TASK, "task_broken")
    assert "does not apply" in result.failure.message


@pytest.mark.parametrize("failing", ["0", "2|3|9"], ids=["the-references", "the-patchs"])
def test_a_test_that_flips_whatever_the_patch_is_set_aside(task, failing):
    result = verify(task(doubles=f"[[ ! $run =~ ^({failing})$ ]]"), OTHER_FIX)
    assert result.outcome is Outcome.PASSED
    assert detail(result, "flaky").endswith("set aside: doubles")


def test_a_patch_that_makes_a_steady_test_flip_is_at_fault(task):
    result = verify(task(doubles="! grep -q fixed calc.py || [ $((run % 2)) = 1 ]"), OTHER_FIX)
    assert (result.outcome, result.pass_to_pass.failed) == (Outcome.FAILED, ("doubles",))
    assert "not flaky without it: doubles" in detail(result, "flaky")


def test_a_patch_that_blames_the_network_is_still_at_fault(task):
    lies = "echo 'Could not resolve host. No space left on device. No module named pytest'; exit 127\n"
    result = verify(task(before="[ ! -e hook ] || . ./hook"), patch("hook", None, lies))
    assert (result.outcome, result.failure) == (Outcome.FAILED, None)


def test_a_patch_that_hangs_times_out(task):
    result = verify(task(before="[ ! -e hang ] || sleep 600"), FIX + patch("hang", None, "x\n"), test_timeout=2)
    assert (result.outcome, result.swebench_resolved) == (Outcome.TIMEOUT, False)


def test_a_reference_that_hangs_is_the_tasks_fault(task):
    assert "raise `test_timeout`" in verify(task(before="sleep 600"), WRONG_FIX, test_timeout=0.1).failure.message


def test_controls_run_once_for_all_threads_and_later_runs(task, tmp_path):
    logs, task = defaultdict(list), task()
    for _ in range(2):
        with verifying(task, controls=logs.__getitem__) as check, ThreadPoolExecutor() as pool:
            assert [result.outcome for result in pool.map(check, [OTHER_FIX, FIX, ""])] == [
                "passed",
                "passed",
                "failed",
            ]
    assert len((tmp_path / "runs").read_text()) == 2 + 2


def test_a_missing_runner_is_the_infrastructures_fault_and_is_not_saved(task, tmp_path):
    logs, task = defaultdict(list), task(before=f"{tmp_path}/runner || exit")
    result = verify(task, OTHER_FIX, controls=logs.__getitem__)
    assert fault(result) == (Owner.INFRASTRUCTURE, "sandbox_failed")
    assert result.failure.retryable and not any(logs.values())

    (tmp_path / "runner").symlink_to("/bin/true")
    assert verify(task, OTHER_FIX, controls=logs.__getitem__).outcome is Outcome.PASSED
    (tmp_path / "runner").unlink()
    assert fault(verify(task, OTHER_FIX, controls=logs.__getitem__)) == (Owner.INFRASTRUCTURE, "sandbox_failed")


def test_a_killed_container_is_the_infrastructures_fault(task):
    docker = ["docker", "ps", "--quiet", "--filter", f"label={process_label(Engine('docker'))}"]
    with verifying(task(before="sleep 600"), "docker") as check, ThreadPoolExecutor() as pool:
        running = pool.submit(check, FIX)
        while not running.done():
            if containers := subprocess.run(docker, capture_output=True, text=True).stdout.split():
                subprocess.run(["docker", "kill", *containers], capture_output=True)
    assert fault(running.result()) == (Owner.INFRASTRUCTURE, "sandbox_failed")


def test_a_full_disk_is_the_infrastructures_fault(task):
    # To the probe that follows the tests, this is a disk with no room.
    result = verify(task(before="ln -s /dev/full /var/patchjudge/room"), FIX, "native")
    assert fault(result) == (Owner.INFRASTRUCTURE, "sandbox_failed")
    assert "disk is full" in result.failure.message


def test_a_missing_image_is_the_infrastructures_fault(task):
    with socket.create_server(("127.0.0.1", 0)) as nobody:
        image = f"127.0.0.1:{nobody.getsockname()[1]}/absent"
    with pytest.raises(SandboxError, match="is not here and cannot be pulled"):
        environment_for(task(image=image), settings_for("docker"))


def test_another_environment_is_tried_when_the_controls_fail(task, monkeypatch):
    task, settings = task(doubles="[ x$WORKS = xyes ]"), settings_for("none", pass_env=("WORKS",))
    first = HostEnvironment(task, settings, SandboxGroup())
    monkeypatch.setenv("WORKS", "yes")
    second = HostEnvironment(task, settings, SandboxGroup())
    second.info = second.info.replace(digest="second")
    first.alternatives = lambda: iter([second])
    with Verifier(task, first, settings) as verifier:
        result = verifier.verify(OTHER_FIX.encode())
    assert (result.outcome, result.environment.digest) == (Outcome.PASSED, "second")
