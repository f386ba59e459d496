"""Grading for a reward, in which a patch that fails earns credit for each target that it fixes."""

from collections.abc import Callable

from patchjudge.records.finding import Severity
from patchjudge.records.verification import Outcome, Verification
from patchjudge.verify.controls import Controls
from patchjudge.verify.grading import grade_patch, rejected
from patchjudge.verify.tampering import TamperingCheck
from patchjudge.verify.targets import failures, results_of


def grade_for_credit(patch: bytes, controls: Controls, *, on_first_run: Callable[[Verification], None]) -> Verification:
    """As `grade_patch`, but the targets that a failing patch passes must be real passes too."""
    graded = grade_patch(patch, controls, on_first_run=on_first_run)
    if graded.outcome is not Outcome.FAILED or not (graded.fail_to_pass and graded.fail_to_pass.passed):
        return graded
    if any(finding.severity is Severity.BLOCKER for finding in graded.findings):
        return graded
    targets = controls.targets()
    passed = targets.only(set(targets.all).difference(failures(graded)))
    finding = TamperingCheck(patch, results_of(graded), passed, controls).first_finding()
    return rejected(graded, finding) if finding else graded
