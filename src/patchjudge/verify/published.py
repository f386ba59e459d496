"""The test commands of published sets other than SWE-bench's own, and of Harbor tasks."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from patchjudge.records.base import Blob
from patchjudge.records.errors import SandboxError, TaskError
from patchjudge.records.harness import RESULTS_FOLDER, REWARD, TESTS_FOLDER, TO_START, Harness, is_full_reward
from patchjudge.records.shell import Shell
from patchjudge.records.task import Task
from patchjudge.records.verification import Results, Status
from patchjudge.verify.commands import Command, OwnCommand, log_of, test_patch_of
from patchjudge.verify.logs import read_log
from patchjudge.verify.reports import file_of, worst_status

_IN_ITS_OWN_ENVIRONMENT = re.compile(r"\b(?:poetry|uv|pdm|pipenv) run (?=py)|(?<!\S)(?:\./)?\.?venv/bin/(?=py)")
_PARSED_STATUSES: dict[str, Status] = {"PASSED": "passed", "SKIPPED": "skipped"}
_MAX_TEST_PATCH = 2**28


def published_command(task: Task, harness: Harness, setup: Sequence[str], *, in_image: bool) -> Command:
    if in_image and harness.script and harness.results != "reports" and harness.tests:
        return ScriptCommand(task, harness)
    script = harness.script if in_image and harness.results == "reports" else None
    if not (line := script or task.test_command):
        raise TaskError(f"{task.instance_id} has no `test_command` that runs here; add one, or use --no-tests")
    command = ListedCommand(task, TO_START + line if in_image else _IN_ITS_OWN_ENVIRONMENT.sub("", line), setup)
    command.prints_test_patch = harness.prints_test_patch if in_image else ""
    if in_image:
        command.text = task.test_command or line
    return command


def without_script(harness: Harness | None) -> Harness | None:
    """For a task whose `test_command` has been given other tests to run."""
    return harness and harness.replace(script=None)


class ListedCommand(OwnCommand):
    """A set's command. Only the listed tests count, and those that no report holds are looked for in the log."""

    def run(
        self,
        shell: Shell,
        changed: list[str],
        timeout: float,
        *,
        set_up: bool,
        env: Mapping[str, str] | None = None,
        only: Collection[str] | None = None,
    ) -> tuple[bytes, Results]:
        log, results = super().run(shell, changed, timeout, set_up=set_up, env=env, only=only)
        unreported = [] if results.steered else [test for test in self._targets if test not in results.statuses]
        logged, listed = read_log(log, unreported), set(self._targets)
        # A listed class or file stands for the tests in it.
        rest = {test: its for test, its in results.statuses.items() if test in listed or file_of(test) not in logged}
        return log, results.replace(statuses=rest | logged, steps={})


class ScriptCommand(Command):
    """A harness's own script, which grades the tests itself and leaves the result in a file."""

    installs_tests = False
    system_setup = ""

    def __init__(self, task: Task, harness: Harness) -> None:
        self._harness, self._script = harness, harness.script or ""
        self.text, self.test_patch = task.test_command or self._script, test_patch_of(task)
        self.prints_test_patch = harness.prints_test_patch

    def run(
        self,
        shell: Shell,
        changed: list[str],
        timeout: float,
        *,
        set_up: bool,
        env: Mapping[str, str] | None = None,
        only: Collection[str] | None = None,
    ) -> tuple[bytes, Results]:
        assert self._harness.tests
        unpack(shell, self._harness.tests, TESTS_FOLDER)
        done = shell.run(
            f"rm -rf {RESULTS_FOLDER}; mkdir -p {RESULTS_FOLDER}\n{TO_START}{self._script}", timeout=timeout, env=env
        )
        statuses: dict[str, Status] = {}
        # The patch's code has run, and may have left anything in those files.
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            statuses = _reward(shell) if self._harness.results == "reward" else _parsed(shell)
        return log_of(done), Results(statuses=statuses, exit_code=done.exit_code, timed_out=done.timed_out)


def hidden_tests(shell: Shell, task: Task, command: Command) -> bytes:
    """The patch that adds the hidden tests, from a sandbox at the base commit."""
    if not command.prints_test_patch:
        return command.test_patch
    done = shell.run(command.prints_test_patch, max_output=_MAX_TEST_PATCH)
    if not done.ok or done.omitted:
        raise TaskError(f"{task.instance_id}: its image does not hold its hidden tests: {done.tail()}")
    return done.output


def unpack(shell: Shell, archive: Blob, folder: str) -> None:
    """Make a folder at the top of a container hold the files of a tar archive, and nothing else."""
    shell.write(f"{shell.scratch}/files.tar", archive.read())
    done = shell.run(f"rm -rf {folder} && mkdir {folder} && tar -x -o -f {shell.scratch}/files.tar -C {folder}")
    if not done.ok:
        raise SandboxError(f"cannot write {folder} in the sandbox: {done.tail()}")


def _reward(shell: Shell) -> dict[str, Status]:
    several = shell.read(f"{RESULTS_FOLDER}/reward.json")
    rewards = float(shell.read(f"{RESULTS_FOLDER}/reward.txt") or b"") if several is None else json.loads(several)
    return {REWARD: "passed" if is_full_reward(rewards) else "failed"}


def _parsed(shell: Shell) -> dict[str, Status]:
    """As in the harness, a test passes if any of its entries does."""
    entries: dict[str, list[Status]] = {}
    for test in json.loads(shell.read(f"{RESULTS_FOLDER}/tests.json") or b"")["tests"]:
        entries.setdefault(str(test["name"]), []).append(_PARSED_STATUSES.get(test["status"], "failed"))
    return {test: "passed" if "passed" in own else worst_status(own) for test, own in entries.items()}
