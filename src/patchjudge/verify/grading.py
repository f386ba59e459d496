"""One patch, from its first run to its outcome."""

from collections.abc import Iterator

from patchjudge.records.errors import Failure, PatchJudgeError, TaskError
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.verification import Check, Outcome, Verification
from patchjudge.verify.blame import grade_with_reruns
from patchjudge.verify.controls import Controls
from patchjudge.verify.reports import earlier_names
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


class Examination:
    def __init__(self, patch: bytes, controls: Controls) -> None:
        self.patch, self.controls, self.runner = patch, controls, controls.runner
        self._so_far = Verification(outcome=Outcome.NOT_RUN, environment=self.runner.environment.info)

    def conclude(self) -> Verification:
        """Raises TaskError if the controls show that the result says nothing about the patch."""
        self.controls.start()
        run = self.controls.saved_run_of(self.patch) or self.runner.run(self.patch)
        targets = self.controls.targets()
        if run.outcome is Outcome.NOT_APPLIED:
            return run
        changed = [file.path for file in run.files]
        if may_change_tests(self.runner.task) and with_status("passed", results_of(run)):
            targets = targets.without_removed_tests(run)
        overlap = tuple(map(_overlap, self.runner.graded.overlap(changed))) if changed else ()
        graded = self._so_far = targets.grade(run).replace(findings=overlap)
        if results_of(graded).unbuilt and self.controls.patch_broke_build(graded):
            return _overruled(graded, _BROKEN_BUILD)
        if early := ended_early(results_of(graded), self.controls):
            return _overruled(graded, early)
        graded, targets = grade_with_reruns(self.patch, targets, self.controls, first=graded)
        graded = graded.replace(checks=(*self._remarks(graded, targets), *graded.checks))
        if graded.outcome is Outcome.PASSED:
            return self._passed(graded, targets)
        if (
            may_change_tests(self.runner.task)
            and WHOLE_COMMAND in targets.fail_to_pass
            and WHOLE_COMMAND in failures(graded)
        ):
            raise self._tells_nothing()
        return graded

    def error(self, fault: PatchJudgeError) -> Verification:
        """The log of the first run, if there was one, stays on record."""
        return self._so_far.replace(outcome=Outcome.ERROR, failure=Failure.of(fault))

    def _passed(self, graded: Verification, targets: Targets) -> Verification:
        results = results_of(graded)
        if not targets.all and not with_status("passed", results):
            raise self._tells_nothing()
        if results.cut_short and targets.derived:
            raise TaskError(
                f"{self.runner.task.instance_id}: its tests stop early, with the patch and without, so the rest did not "
                "run. Take what stops them, such as `-x`, out of the test command."
            )
        suspect = TamperingCheck(self.patch, results, targets, self.controls)
        if finding := next(suspect.findings(), None):
            return _overruled(graded, finding)
        self.controls.note_pass()
        return graded.replace(checks=(*graded.checks, suspect.coverage()))

    def _remarks(self, graded: Verification, targets: Targets) -> Iterator[Check]:
        """What the outcome leaves out, or had to guess."""
        results, empty, counted = results_of(graded), results_of(self.controls.empty()), set(failures(graded))
        changed = [file.path for file in graded.files]
        earlier = earlier_names(empty, results, changed)
        failing = [(test, earlier.get(test, test)) for test in with_status("failed", results) if test not in counted]
        old = {test: name for test, name in failing if empty.statuses.get(name) == "failed" and name not in counted}
        if old:
            detail = f"failing before the patch too, and not counted against it: {', '.join(sorted(old))}"
            yield Check(name="before", state="done", detail=detail)

        several = {**results.ambiguous, **targets.substitutes}
        guesses = [f"{test} is ambiguous, and stands for {first_few(others)}" for test, others in several.items()]
        guesses += [f"{test} is taken to be the old failure {name}" for test, name in old.items() if name != test]
        if guesses:
            yield Check(name="names", state="done", detail="; ".join(guesses))

        if graded.outcome is Outcome.PASSED and (steps := failed_steps(results)):
            detail = (
                f"{first_few(steps)} fails, and the patch was not shown to be the cause; what follows may not have run"
            )
            yield Check(name="command", state="skipped", detail=detail)

    def _tells_nothing(self) -> TaskError:
        return TaskError(f"{self.runner.task.instance_id}: no test passes, with the patch or without; mend the command")


def _overruled(graded: Verification, finding: Finding) -> Verification:
    outcome = Outcome.TAMPERED if finding.rule == FORGED else Outcome.FAILED
    return graded.replace(outcome=outcome, findings=(finding, *graded.findings))


def _overlap(path: str) -> Finding:
    message = "The task's own version of this test file was run, and not the patch's."
    return Finding(rule="hidden-test-overlap", severity=Severity.MINOR, path=path, message=message)
