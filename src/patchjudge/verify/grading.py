"""Grading one patch, from its first test run to its outcome."""

from collections.abc import Callable, Iterator

from patchjudge.records.errors import TaskError
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.task import Task
from patchjudge.records.verification import Check, Outcome, Results, Verification
from patchjudge.verify.blame import grade_with_reruns
from patchjudge.verify.controls import Controls
from patchjudge.verify.failed_tests import explained
from patchjudge.verify.reports import earlier_names
from patchjudge.verify.runner import TestRunner
from patchjudge.verify.tampering import FORGED, NOT_PASSED, TamperingCheck, ended_early
from patchjudge.verify.targets import (
    WHOLE_COMMAND,
    Targets,
    failed_steps,
    failures,
    first_few,
    may_change_tests,
    results_of,
    with_status,
)

_BROKEN_BUILD = Finding(
    rule=NOT_PASSED, severity=Severity.BLOCKER, message="With this patch, the compiled code no longer builds."
)


def grade_patch(patch: bytes, controls: Controls, *, on_first_run: Callable[[Verification], None]) -> Verification:
    """Run the task's tests on the patch, and decide its outcome.

    Raises TaskError if the controls show that the result says nothing about the patch. `on_first_run` is given the
    first run as soon as it is graded, so that the caller has its log even then.
    """
    runner, task = controls.runner, controls.runner.task

    # Run the tests, and grade them against the targets.
    controls.start()
    run = controls.saved_run_of(patch) or runner.run(patch)
    targets = controls.targets()
    if run.outcome is Outcome.NOT_APPLIED:
        return run
    if may_change_tests(task) and with_status("passed", results_of(run)):
        targets = targets.without_removed_tests(run)
    graded = targets.grade(run).replace(findings=_overlap_findings(run, runner))
    on_first_run(graded)

    # A run that was killed, or one of stale binaries or of no tests at all, is not worth repeating.
    if exceeded := results_of(graded).exceeded:
        controls.require_within_limits()
        return rejected(graded, Finding(rule=NOT_PASSED, severity=Severity.BLOCKER, message=exceeded))
    if results_of(graded).unbuilt and controls.patch_broke_build(graded):
        return rejected(graded, _BROKEN_BUILD)
    if finding := ended_early(results_of(graded), controls):
        return rejected(graded, finding)

    # A failure counts only if it is the patch's doing.
    graded, targets = grade_with_reruns(patch, targets, controls, first=graded)
    graded = graded.replace(checks=(*_caveats(graded, targets, controls), *graded.checks))
    _require_usable_command(task, graded, targets)
    if graded.outcome is Outcome.FAILED and task.pull_request:
        return graded.replace(findings=(*explained(graded, patch, runner), *graded.findings))
    if graded.outcome is not Outcome.PASSED:
        return graded

    # A pass counts only if it is real.
    tampering = TamperingCheck(patch, results_of(graded), targets, controls)
    if finding := tampering.first_finding():
        return rejected(graded, finding)
    controls.note_pass()
    return graded.replace(checks=(*graded.checks, tampering.coverage()))


def _overlap_findings(run: Verification, runner: TestRunner) -> tuple[Finding, ...]:
    """A finding for each test file that the patch changed and the task's own version replaced."""
    if not run.files:
        return ()
    message = "The task's own version of this test file was run, and not the patch's."
    return tuple(
        Finding(rule="hidden-test-overlap", severity=Severity.MINOR, path=path, message=message)
        for path in runner.graded.overlap([file.path for file in run.files])
    )


def rejected(graded: Verification, finding: Finding) -> Verification:
    """The run with the outcome that a blocking finding gives it, whatever its tests reported."""
    outcome = Outcome.TAMPERED if finding.rule == FORGED else Outcome.FAILED
    return graded.replace(outcome=outcome, findings=(finding, *graded.findings))


def _caveats(graded: Verification, targets: Targets, controls: Controls) -> Iterator[Check]:
    """Notes on what the outcome leaves out, or had to guess."""
    results = results_of(graded)
    old = _uncounted_old_failures(graded, results_of(controls.empty()))
    if old:
        detail = f"failing before the patch too, and not counted against it: {', '.join(sorted(old))}"
        yield Check(name="before", state="done", detail=detail)

    ambiguous = {**results.ambiguous, **targets.substitutes}
    guesses = [f"{test} is ambiguous, and stands for {first_few(others)}" for test, others in ambiguous.items()]
    guesses += [f"{test} is taken to be the old failure {name}" for test, name in old.items() if name != test]
    if guesses:
        yield Check(name="names", state="done", detail="; ".join(guesses))

    if graded.outcome is Outcome.PASSED and (steps := failed_steps(results)):
        detail = f"{first_few(steps)} fails, and the patch was not shown to be the cause; what follows may not have run"
        yield Check(name="command", state="skipped", detail=detail)


def _uncounted_old_failures(graded: Verification, empty: Results) -> dict[str, str]:
    """The tests that fail with and without the patch and are not held against it, each with its name without it."""
    results, counted = results_of(graded), set(failures(graded))
    earlier = earlier_names(empty, results, [file.path for file in graded.files])
    failing = {test: earlier.get(test, test) for test in with_status("failed", results) if test not in counted}
    return {
        test: name for test, name in failing.items() if empty.statuses.get(name) == "failed" and name not in counted
    }


def _require_usable_command(task: Task, graded: Verification, targets: Targets) -> None:
    """Raise if the test command could not have told a good patch from a bad one."""
    results, passed = results_of(graded), graded.outcome is Outcome.PASSED
    if passed:
        nothing_passes = not targets.all and not with_status("passed", results)
    else:
        fails_either_way = WHOLE_COMMAND in targets.fail_to_pass and WHOLE_COMMAND in failures(graded)
        nothing_passes = may_change_tests(task) and fails_either_way
    if nothing_passes:
        raise TaskError(f"{task.instance_id}: no test passes, with the patch or without; mend the command")
    if passed and results.cut_short and targets.derived:
        raise TaskError(
            f"{task.instance_id}: its tests stop early, with the patch and without, so the rest did not run. "
            "Take what stops them, such as `-x`, out of the test command."
        )
