"""Control runs: the task's tests on code that we trust, which is the reference patch and the empty patch.

They show which tests a patch must pass, and whose fault a failure is. A patch's own log is never trusted for that. The
control that patches are compared with, the baseline, is the reference, or the empty patch where there is none.
"""

import math
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial

from patchjudge.code.paths import Role, role
from patchjudge.records.base import Log, digest
from patchjudge.records.errors import NeedsNetwork, SandboxError, TaskError
from patchjudge.records.verification import Outcome, Results, Verification
from patchjudge.verify import rebuild
from patchjudge.verify.graded_tests import reference_paths
from patchjudge.verify.reruns import AT_ONCE, Failing, rerun_failures
from patchjudge.verify.runner import TestFiles, TestRunner
from patchjudge.verify.targets import (
    Targets,
    failed_steps,
    failures,
    first_few,
    has_hidden_tests,
    has_lists,
    results_of,
    with_status,
)

_MISSING_FRAMEWORK = re.compile(rb"No module named '?(pytest|tox|nose2?)\b")
_NO_NETWORK = re.compile(
    rb"Temporary failure (in name resolution|resolving)|Name or service not known|Network is unreachable"
    rb"|Could not resolve host|EAI_AGAIN|ENOTFOUND|UnknownHostException|dial tcp: lookup|failed to lookup address"
)
_CANNOT_RUN_EXIT_CODES = (126, 127, 137)
_RECENT_SECONDS = 300


class EnvironmentChanged(SandboxError):
    """A control no longer passes what it once did, so nothing can be said of a patch until that is mended."""

    kind = "environment_changed"


class CannotRebuild(SandboxError):
    """Compiled sources cannot be built here, whoever changes them."""

    kind = "rebuild_failed"

    def __init__(self, task: str, run: Verification) -> None:
        super().__init__(
            f"{task}: the compiled code that the patch changes cannot be built again here, so it was not tested. "
            "Give the environment what the build needs with no network, or build in the test command. "
            + _first_build_error(run)
        )


class ReferenceFails(TaskError):
    """The tests end with the reference patch, and not all of them pass."""


class ReferenceNeedsNetwork(ReferenceFails, NeedsNetwork):
    """The same, with signs in the log that the tests tried to reach a network."""


class WitnessInterferes(TaskError):
    """The witness changes the results, as when a test lints its own file."""


class TestsCannotStart(SandboxError):
    """The tests cannot even start on code that is known to be sound."""


class Controls:
    """The control runs of one task in one environment. Threads may share this.

    Each control is run when it is first needed, and saved. Its reruns are not saved, so what fails in it is tried again
    by each new process.
    """

    def __init__(self, runner: TestRunner, key: str, logs: Callable[[str], Log[Verification]]) -> None:
        self.runner, self._key, self._logs = runner, key, logs
        self._task = runner.task
        self._reference = runner.task.reference.read() if runner.task.reference else None
        # SWE-bench checked its references in its own images. Nobody has checked any other pair.
        self._reference_unverified = not (runner.task.eval_script and runner.environment.info.image)
        self._lock = threading.RLock()
        self._runs: dict[str, Verification] = {}
        self._targets: Targets | None = None
        self._last_pass = -math.inf
        self._passes: Counter[str] = Counter()
        self._failed: set[str] = set()

    def start(self) -> None:
        """Run the first controls. If another thread is running them, wait only if they set up the system."""
        if self._lock.acquire(blocking=bool(self.runner.command.system_setup)):
            try:
                self.targets()
            finally:
                self._lock.release()

    def targets(self) -> Targets:
        """The tests that a patch must pass. Raises if the task cannot tell a fix from no change."""
        with self._lock:
            if self._targets is None:
                targets = self._find_targets()
                if self._reference_unverified:
                    self._require_reference(targets)
                if self._task.harness and self._reference is None and self._wants_network(self.empty()):
                    raise NeedsNetwork(f"{self._name} cannot be tested with no network: {log_tail(self.empty())}")
                expects_change = targets.fail_to_pass or has_hidden_tests(self._task)
                if expects_change and targets.grade(self.empty()).outcome is Outcome.PASSED:
                    raise TaskError(f"{self._name}: its tests pass with no patch, so they cannot show a fix")
                self._targets = targets
            return self._targets

    def empty(self) -> Verification:
        """The run with no patch."""
        return self._control("empty", b"", fill_caches=True)

    def reference(self) -> Verification | None:
        """The run with the reference patch, if the task has one."""
        return None if self._reference is None else self._control("reference", self._reference)

    def run_again(self, only: Collection[str] | None = None) -> Verification:
        """A new run of the baseline. A saved one cannot say how things stand now."""
        run = self.runner.run(self._reference or b"", only=only)
        self._require_tests_start(run)
        self._passes.update(with_status("passed", results_of(run)))
        self._failed.update(with_status("failed", results_of(run)))
        return run

    def always_passed(self, test: str, runs: int) -> bool:
        """Whether the baseline has passed the test in that many new runs, and has never failed it."""
        return self._passes[test] >= runs and test not in self._failed and test not in self.flaky()

    def trusted(self) -> tuple[bytes, Results]:
        """The baseline's patch and results. Raises if that is a reference which fails."""
        self._require_reference(self.targets())
        return self._reference or b"", results_of(self.reference() or self.empty())

    def saved_run_of(self, patch: bytes) -> Verification | None:
        """The control run of this patch, if it is the reference or empty."""
        if not patch.strip():
            return self.empty()
        return self.reference() if patch == self._reference else None

    def note_pass(self) -> None:
        """Record that the reference or a patch has just passed, which shows that the environment still works."""
        self._last_pass = time.monotonic()

    def passed_recently(self) -> bool:
        """Whether the reference or a patch has just passed here. Raises if the reference never did."""
        if not self._is_recent():
            self._require_reference(self.targets())
        return self._is_recent()

    def flaky(self) -> set[str]:
        """The tests and steps that have both failed and passed in the baseline."""
        name = "empty" if self._reference is None else "reference"
        return set(results_of(self._runs[name]).flaky) if name in self._runs else set()

    def require_no_timeout(self) -> None:
        """Raise if the baseline times out too, since a timeout is then not the patch's fault."""
        if self._reference is None and results_of(self.empty()).timed_out:
            raise TaskError(f"{self._name}: its tests time out with no patch as well; raise `test_timeout`")
        if not self.passed_recently() and results_of(self.run_again()).timed_out:
            raise self.environment_changed("its tests now time out")

    def require_within_limits(self) -> None:
        """Raise if the baseline goes over a limit of the sandbox too, since that is then not the patch's fault."""
        if self._reference is None and (exceeded := results_of(self.empty()).exceeded):
            raise TaskError(f"{self._name}: its tests need more with no patch as well. {exceeded} Raise that limit.")
        self._require_reference(self.targets())

    def environment_changed(self, symptom: str) -> EnvironmentChanged:
        """The error to raise when the baseline no longer behaves as it did."""
        side = "with no patch" if self._reference is None else "with the reference"
        return EnvironmentChanged(
            f"{self._name}: {symptom} {side}, unlike in an earlier run. Something around the tests has changed, "
            "such as the date or a cache. Mend that, then resume."
        )

    def patch_broke_build(self, run: Verification) -> bool:
        """Whether a failed build is the patch's fault. False if it is harmless; raises if no patch could be built."""
        changed = [file.path for file in run.files]
        control = self.runner.run(self._reference or b"", rebuilt=rebuild.compiled(changed), only=())
        if not results_of(control).unbuilt and not rebuild.wants_a_package(changed, run.log):
            return True
        if (reference := self.reference()) and results_of(reference).unbuilt:
            return False
        raise CannotRebuild(self._name, run)

    @property
    def _name(self) -> str:
        return self._task.instance_id

    def _is_recent(self) -> bool:
        return time.monotonic() - self._last_pass < _RECENT_SECONDS

    def _find_targets(self) -> Targets:
        task = self._task
        if task.eval_script and self._reference is not None:
            return Targets.listed(task)
        if has_lists(task) and (reference := self.reference()):
            return Targets.listed(task, results_of(reference))
        empty = results_of(self.empty())
        self._require_harmless_witness()
        if has_lists(task):
            if stale := [test for test in task.pass_to_pass if empty.statuses.get(test) == "failed"]:
                raise TaskError(f"{self._name} does not reproduce here: {first_few(stale)} fails with no patch")
            return Targets.listed(task, empty)
        if reference := self.reference():
            return Targets.from_reference(empty, results_of(reference))
        untouched = self._control("untouched", b"", tests=TestFiles.BASE) if has_hidden_tests(task) else self.empty()
        return Targets.without_reference(empty, results_of(untouched))

    def _require_harmless_witness(self) -> None:
        """Raise if more passes without the witness. A failure that it causes would be taken for an old one."""
        watched = results_of(self.reference() or self.empty())
        if (watched.exit_code or with_status("failed", watched)) and watched.witnessed and not watched.timed_out:
            plain = results_of(self._control("unwatched", self._reference or b"", tests=TestFiles.UNWATCHED))
            more_pass = len(with_status("passed", plain)) > len(with_status("passed", watched))
            if more_pass or (watched.exit_code and plain.exit_code == 0):
                raise WitnessInterferes(self._name)

    def _require_reference(self, targets: Targets) -> None:
        if (run := self.reference()) is None:
            return
        if (graded := targets.grade(run)).outcome is not Outcome.PASSED:
            if self._wants_network(graded):
                raise ReferenceNeedsNetwork(f"{self._name} does not reproduce with no network: {_why_it_fails(graded)}")
            ended = graded.outcome is Outcome.FAILED and not results_of(graded).exceeded
            fault = ReferenceFails if ended else TaskError
            raise fault(f"{self._name} does not reproduce here: {_why_it_fails(graded)}")

    def _wants_network(self, run: Verification) -> bool:
        cut_off = not self.runner.settings.test_network and self.runner.environment.info.sandbox != "none"
        return cut_off and run.log is not None and lacks_network(run.log.read())

    def _control(
        self, name: str, patch: bytes, *, fill_caches: bool = False, tests: TestFiles = TestFiles.WATCHED
    ) -> Verification:
        """The control of that name, saved or new, with its failures rerun. The name is part of its key."""
        with self._lock:
            if name not in self._runs:
                log = self._logs(digest(self._key, self.runner.environment.info.digest, self.runner.as_written, name))
                saved = next(iter(log), None)
                run = saved or self._first_run(patch, fill_caches=fill_caches, tests=tests)
                if saved is None:
                    log.append(run)
                again = partial(self.runner.run, patch, tests=tests)
                # One listed test that the reference keeps failing is enough to give up on this environment.
                at_once = AT_ONCE if name == "reference" and has_lists(self._task) else None
                run = rerun_failures(run, again, self._failures_to_rerun(name, results_of(run)), at_once=at_once)
                if name == "reference" and saved is None and self._passes_the_lists(run):
                    self.note_pass()
                self._runs[name] = run
            return self._runs[name]

    def _first_run(self, patch: bytes, *, fill_caches: bool, tests: TestFiles) -> Verification:
        run = self.runner.run(patch, fill_caches=fill_caches, tests=tests)
        self._require_tests_start(run)
        if results_of(run).unbuilt and not self._builds_despite_errors(run):
            raise CannotRebuild(self._name, run)
        return Targets.listed(self._task).grade(run) if has_lists(self._task) else run

    def _builds_despite_errors(self, reference: Verification) -> bool:
        """Whether the reference changes only compiled code and passes: then its build did the part that matters."""
        sources = [path for path in reference_paths(self._task) if role(path) is Role.SOURCE]
        return rebuild.compiled(sources) == sources and self._passes_the_lists(reference)

    def _passes_the_lists(self, run: Verification) -> bool:
        return has_lists(self._task) and Targets.listed(self._task).grade(run).outcome is Outcome.PASSED

    def _failures_to_rerun(self, name: str, first: Results) -> Failing:
        """Picks the failures of that control which would change an outcome if they were down to chance."""
        task = self._task
        is_baseline = name == "reference" or self._reference is None
        listed = Targets.listed(task, first)

        def failing(run: Verification) -> list[str]:
            if name == "unwatched":
                return []
            results = results_of(run)
            steps = failed_steps(results) if is_baseline else []
            if not has_lists(task):
                return with_status("failed", results) + steps
            if not is_baseline or (graded := listed.grade(run)).pass_to_pass is None:
                return []
            tests = failures(graded) if name == "reference" else graded.pass_to_pass.failed
            return [*tests, *steps]

        return failing

    def _require_tests_start(self, run: Verification) -> None:
        if run.results is None or run.log is None:
            return
        if run.results.statuses or run.results.timed_out:
            return
        if run.results.exit_code in _CANNOT_RUN_EXIT_CODES or _MISSING_FRAMEWORK.search(run.log.read()):
            raise TestsCannotStart(f"{self._name}: the test runner is missing or was killed: {log_tail(run)}")


def lacks_network(log: bytes) -> bool:
    """Whether the log shows a look-up or a connection that failed for want of a network."""
    return bool(_NO_NETWORK.search(log))


def _why_it_fails(reference: Verification) -> str:
    if reference.outcome is Outcome.NOT_APPLIED:
        return f"the reference is refused. {reference.findings[0].message}"
    if exceeded := results_of(reference).exceeded:
        return f"the reference's tests need more than they may have. {exceeded} Raise that limit."
    if reference.outcome is Outcome.TIMEOUT:
        return "the reference's tests time out; raise `test_timeout`"
    if not results_of(reference).statuses:
        tail = log_tail(reference)
        return f"the reference gives no test results (is it pytest, or does it write JUnit XML?): {tail}"
    reason = f"the reference fails {first_few(failures(reference)) or 'to end cleanly'}"
    if ambiguous := [test for test in failures(reference) if test in results_of(reference).ambiguous]:
        reason += f". The id {first_few(ambiguous)} is ambiguous: it fits several tests, and not all of them pass"
    return reason


def _first_build_error(run: Verification) -> str:
    errors = re.findall(r"(?im)^.*\berror\b.*$", run.log.text()[:100_000] if run.log else "")
    return errors[0].strip()[:300] if errors else ""


def log_tail(run: Verification) -> str:
    """The last lines of a run's output, on one line."""
    lines = (run.log.text() if run.log else "").splitlines()
    output = [line for line in lines if line.strip() and not line.startswith(("+ ", ">>>>>"))]
    return " | ".join(output[-4:])[-500:]
