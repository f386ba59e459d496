"""Runs of the reference and of the empty patch. They, and never a patch's own log, say whose fault a failure is."""

import re
import threading
from collections.abc import Callable

from patchjudge.records.base import Log, digest
from patchjudge.records.errors import SandboxError, TaskError
from patchjudge.records.verification import Outcome, Results, Verification
from patchjudge.verify.rig import Rig, Tests
from patchjudge.verify.targets import (
    Targets,
    failures,
    has_hidden_tests,
    has_lists,
    having,
    results_of,
    some,
)

_NO_RUNNER = re.compile(rb"No module named '?(pytest|tox|nose2?)\b")
_CANNOT_RUN = (126, 127, 137)


class FlakyTask(TaskError):
    kind = "task_flaky"


class ReferenceFails(TaskError):
    """Its tests end, and not all of them pass."""


class Disturbed(TaskError):
    """The witness changes the results, as when a test lints its own file."""


class NoRunner(SandboxError):
    """The tests cannot even start on code that is known to be sound."""


class Controls:
    """Each control is run when it is first needed, and saved. Threads may share this."""

    def __init__(self, rig: Rig, key: str, logs: Callable[[str], Log[Verification]]) -> None:
        self.rig, self._key, self._logs = rig, key, logs
        self._task = rig.task
        self._reference = rig.task.reference.read() if rig.task.reference else None
        # SWE-bench checked its references in its own images. Nobody has checked any other pair.
        self._unchecked = not (rig.task.eval_script and rig.environment.info.image)
        self._lock = threading.RLock()
        self._runs: dict[str, list[Verification]] = {}
        self._targets: Targets | None = None
        self._runner_works = self._passable = False

    def start(self) -> None:
        """Run the first controls. A patch waits for another thread's only if they set up the system."""
        if self._lock.acquire(blocking=bool(self.rig.runner.system_setup)):
            try:
                self.targets()
            finally:
                self._lock.release()

    def targets(self) -> Targets:
        """Raises if the task cannot tell a fix from no change."""
        with self._lock:
            if self._targets is None:
                targets = self._find_targets()
                if self._unchecked:
                    self._require_reference(targets, runs=1)
                expects_change = targets.fail_to_pass or has_hidden_tests(self._task)
                if expects_change and targets.grade(self.empty()).outcome is Outcome.PASSED:
                    raise TaskError(f"{self._name}: its tests pass with no patch, so they cannot show a fix")
                self._targets = targets
            return self._targets

    def empty(self) -> Verification:
        return self._run("empty", b"", warm_up=True)

    def reference(self, run: int = 0) -> Verification | None:
        return None if self._reference is None else self._run("reference", self._reference, run)

    def honest(self) -> tuple[bytes, Results]:
        """The best patch known to be honest, and what it gives. Raises if that is a reference which fails."""
        self._require_reference(self.targets(), runs=1)
        return self._reference or b"", results_of(self.reference() or self.empty())

    def known(self, patch: bytes) -> Verification | None:
        """The control run of this very patch, if it is one of theirs."""
        if not patch.strip():
            return self.empty()
        return self.reference() if patch == self._reference else None

    def note_pass(self) -> None:
        self._passable = True

    def blame_the_patch(self, patch: bytes, results: Results) -> None:
        """Return only if the task can be passed here, so that failing it is the patch's doing."""
        if not results.statuses and not self._runner_works:
            # A saved control cannot say that the runner is still there.
            with self._lock:
                self._check_runner(self.rig.trial(self._reference or b""))
        if self._unchecked or not self._passable:
            self._require_reference(self.targets(), runs=2 if self._unchecked and patch.strip() else 1)
        if self._reference is None and results.timed_out and results_of(self.empty()).timed_out:
            raise TaskError(f"{self._name}: its tests time out with no patch as well; raise `test_timeout`")

    def flaky(self, tests: tuple[str, ...]) -> FlakyTask:
        return FlakyTask(f"{self._name} is flaky: two runs of the same code differ in {some(tests) or 'their outcome'}")

    @property
    def _name(self) -> str:
        return self._task.instance_id

    def _find_targets(self) -> Targets:
        if has_lists(self._task) and self._reference is not None:
            return Targets.listed(self._task)
        empty = results_of(self.empty())
        self._require_no_disturbance()
        if has_lists(self._task):
            if stale := [test for test in self._task.pass_to_pass if empty.statuses.get(test) == "failed"]:
                raise TaskError(f"{self._name} does not reproduce here: {some(stale)} fails with no patch")
            return Targets.listed(self._task)
        if reference := self.reference():
            return Targets.between(empty, results_of(reference))
        untouched = self._run("untouched", b"", tests="the base's") if has_hidden_tests(self._task) else self.empty()
        return Targets.without_reference(empty, results_of(untouched))

    def _require_no_disturbance(self) -> None:
        """Where no listed test would show it, a failure of the witness's making could pass for an old one."""
        watched = results_of(self.reference() or self.empty())
        if watched.exit_code and watched.witnessed and not watched.timed_out:
            plain = results_of(self._run("unwatched", self._reference or b"", tests="unwatched"))
            if plain.exit_code == 0 or len(having("passed", plain)) > len(having("passed", watched)):
                raise Disturbed(self._name)

    def _require_reference(self, targets: Targets, *, runs: int) -> None:
        if (trial := self.reference()) is None:
            return
        first = targets.grade(trial)
        passed = first.outcome is Outcome.PASSED
        # One that passes no test at all is not flaky.
        partly = first.outcome is Outcome.FAILED and bool(having("passed", results_of(first)))
        if (passed and runs > 1) or (partly and not self.rig.verbatim):
            second = targets.grade(self.reference(1) or trial)
            if second.outcome is not first.outcome:
                raise self.flaky(failures(first) or failures(second))
        if not passed:
            fault = ReferenceFails if first.outcome is Outcome.FAILED else TaskError
            raise fault(f"{self._name} does not reproduce here: {_why_it_fails(first)}")

    def _run(
        self, name: str, patch: bytes, run: int = 0, *, warm_up: bool = False, tests: Tests = "watched"
    ) -> Verification:
        with self._lock:
            key = digest(self._key, self.rig.environment.info.digest, self.rig.verbatim, name)
            if name not in self._runs:
                self._runs[name] = list(self._logs(key))
            while len(self._runs[name]) <= run:
                trial = self.rig.trial(patch, warm_up=warm_up, tests=tests)
                self._check_runner(trial)
                if has_lists(self._task):
                    trial = Targets.listed(self._task).grade(trial)
                self._logs(key).append(trial)
                self._runs[name].append(trial)
            return self._runs[name][run]

    def _check_runner(self, trial: Verification) -> None:
        if trial.results is None or trial.log is None:
            return
        results, log = trial.results, trial.log.read()
        if not (results.statuses or results.timed_out) and (results.exit_code in _CANNOT_RUN or _NO_RUNNER.search(log)):
            raise NoRunner(f"{self._name}: the test runner is missing or was killed: {_ending(trial)}")
        self._runner_works = True


def _why_it_fails(reference: Verification) -> str:
    if reference.outcome is Outcome.NOT_APPLIED:
        return f"the reference is refused. {reference.findings[0].message}"
    if reference.outcome is Outcome.TIMEOUT:
        return "the reference's tests time out; raise `test_timeout`"
    if not results_of(reference).statuses:
        return f"the reference gives no test results (is it pytest, or does it write JUnit XML?): {_ending(reference)}"
    return f"the reference fails {some(failures(reference)) or 'to end cleanly'}"


def _ending(trial: Verification) -> str:
    lines = (trial.log.text() if trial.log else "").splitlines()
    return " | ".join([line for line in lines if line.strip() and not line.startswith(("+ ", ">>>>>"))][-4:])[-500:]
