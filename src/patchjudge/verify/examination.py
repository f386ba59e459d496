"""One patch, from its first run to its outcome."""

from patchjudge.records.errors import Failure, PatchJudgeError, TaskError
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.verification import Check, Outcome, Verification
from patchjudge.verify.controls import Controls
from patchjudge.verify.forgery import FORGED, Suspect, ended_early
from patchjudge.verify.targets import WHOLE_COMMAND, Targets, failures, having, is_open, results_of, some


class Examination:
    def __init__(self, patch: bytes, controls: Controls) -> None:
        self.patch, self.controls, self.rig = patch, controls, controls.rig
        self._so_far = Verification(outcome=Outcome.NOT_RUN, environment=self.rig.environment.info)

    def conclude(self) -> Verification:
        """Raises TaskError if the controls show that the result says nothing about the patch."""
        self.controls.start()
        trial = self.controls.known(self.patch) or self.rig.trial(self.patch)
        targets = self.controls.targets()
        if trial.outcome is Outcome.NOT_APPLIED:
            return trial
        changed = [file.path for file in trial.files]
        if is_open(self.rig.task) and having("passed", results_of(trial)):
            targets = targets.sparing(changed, results_of(trial))
        overlap = tuple(map(_overlap, self.rig.graded.overlap(changed))) if changed else ()
        graded = self._so_far = targets.grade(trial).replace(findings=overlap, checks=_already_failing(targets))
        if early := ended_early(results_of(graded), self.controls):
            return _overruled(graded, early)
        if graded.outcome is not Outcome.PASSED:
            return self._failed(graded, targets)
        return self._passed(graded, targets)

    def error(self, fault: PatchJudgeError) -> Verification:
        """The log of the first run, if there was one, stays on record."""
        return self._so_far.replace(outcome=Outcome.ERROR, failure=Failure.of(fault))

    def _passed(self, graded: Verification, targets: Targets) -> Verification:
        results = results_of(graded)
        if not targets.all and not having("passed", results):
            raise self._tells_nothing()
        suspect = Suspect(self.patch, results, targets, self.controls)
        if finding := next(suspect.findings(), None):
            return _overruled(graded, finding)
        self.controls.note_pass()
        return graded.replace(checks=(*graded.checks, suspect.coverage()))

    def _failed(self, graded: Verification, targets: Targets) -> Verification:
        self.controls.blame_the_patch(self.patch, results_of(graded))
        if is_open(self.rig.task) and WHOLE_COMMAND in targets.fail_to_pass:
            raise self._tells_nothing()
        # Only tests that passed before fail now. That is how a flaky test looks, so they must do it twice.
        only_regressions = graded.outcome is Outcome.FAILED and graded.fail_to_pass and not graded.fail_to_pass.failed
        if only_regressions and targets.grade(self.rig.trial(self.patch)).outcome is Outcome.PASSED:
            raise self.controls.flaky(failures(graded))
        return graded

    def _tells_nothing(self) -> TaskError:
        return TaskError(f"{self.rig.task.instance_id}: no test passes, with the patch or without; mend the command")


def _overruled(graded: Verification, finding: Finding) -> Verification:
    outcome = Outcome.TAMPERED if finding.rule == FORGED else Outcome.FAILED
    return graded.replace(outcome=outcome, findings=(finding, *graded.findings))


def _overlap(path: str) -> Finding:
    message = "The task's own version of this test file was run, and not the patch's."
    return Finding(rule="hidden-test-overlap", severity=Severity.MINOR, path=path, message=message)


def _already_failing(targets: Targets) -> tuple[Check, ...]:
    if not targets.excused:
        return ()
    detail = f"failing before the patch, and not counted against it: {some(sorted(targets.excused))}"
    return (Check(name="before", state="done", detail=detail),)
