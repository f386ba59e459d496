"""Grading for a reward, in which a patch that fails earns credit for each target that it fixes.

One that fixes none earns the same whatever else it breaks. So where the tests are slow, those that show the fix run
first, and the rest only if one of them passes.
"""

import threading
from collections.abc import Callable
from functools import cache

from patchjudge.records.finding import Severity
from patchjudge.records.verification import Check, Outcome, Verification
from patchjudge.verify.blame import grade_with_reruns
from patchjudge.verify.controls import Controls
from patchjudge.verify.grading import grade_patch, rejected
from patchjudge.verify.tampering import TamperingCheck
from patchjudge.verify.targets import Targets, failures, results_of

_SLOW_SECONDS = 2.0
_LEAST_SPEED_UP = 4.0
"""A first run is wasted on a patch that fixes something, so it pays only if it is much the quicker."""
_PASSING_TESTS_TRIED = 3
"""They run with the first tests, to show that the patch has not broken everything."""
_STOPPED = Check(name="command", state="skipped", detail="no failing test was fixed, so most others were not run")


class PartialCredit:
    """Grades the patches of one task in one environment. Threads may share it."""

    def __init__(self, controls: Controls) -> None:
        self._controls = controls
        self._choosing = threading.Lock()
        # Under Python 3.11, a `cached_property` would make every task wait for this one's controls.
        self._first_targets = cache(self._choose_first_targets)

    def grade(self, patch: bytes, *, on_first_run: Callable[[Verification], None]) -> Verification:
        """As `grade_patch`, but the targets that a failing patch passes must be real passes too."""
        if stopped := self._stopped_early(patch):
            return stopped
        graded = grade_patch(patch, self._controls, on_first_run=on_first_run)
        blocked = any(finding.severity is Severity.BLOCKER for finding in graded.findings)
        if graded.outcome is not Outcome.FAILED or blocked or not (graded.fail_to_pass and graded.fail_to_pass.passed):
            return graded
        targets = self._controls.targets()
        passed = targets.only(set(targets.all).difference(failures(graded)))
        finding = TamperingCheck(patch, results_of(graded), passed, self._controls).first_finding()
        return rejected(graded, finding) if finding else graded

    def _stopped_early(self, patch: bytes) -> Verification | None:
        """The graded run of the first tests, if the others could not change the reward."""
        controls = self._controls
        with self._choosing:
            first = self._first_targets()
        if first is None or controls.saved_run_of(patch):
            return None
        graded = first.grade(controls.runner.run(patch, only=first.all))
        if graded.outcome is Outcome.NOT_APPLIED:
            return graded
        if _settles_it(graded):
            graded = grade_with_reruns(patch, first, controls, first=graded).graded
        return graded.replace(checks=(*graded.checks, _STOPPED)) if _settles_it(graded) else None

    def _choose_first_targets(self) -> Targets | None:
        """None unless the reference passes them alone, and in much less time than all the tests take."""
        controls, targets = self._controls, self._controls.targets()
        if not (targets.fail_to_pass and targets.pass_to_pass) or _seconds(controls.empty()) < _SLOW_SECONDS:
            return None
        if (reference := controls.reference()) is None:
            return None
        first = targets.only({*targets.fail_to_pass, *targets.pass_to_pass[:_PASSING_TESTS_TRIED]})
        alone = first.grade(controls.run_again(first.all))
        works = alone.outcome is Outcome.PASSED and results_of(alone).steered
        return first if works and _LEAST_SPEED_UP * _seconds(alone) <= _seconds(reference) else None


def _settles_it(graded: Verification) -> bool:
    """Whether the first tests time out, or fix nothing in code that otherwise works."""
    results, fixed, kept = results_of(graded), graded.fail_to_pass, graded.pass_to_pass
    if results.exceeded or results.unbuilt or fixed is None or kept is None:
        return False
    return results.timed_out or not (fixed.passed or kept.failed)


def _seconds(run: Verification) -> float:
    return run.seconds.get("tests", 0.0)
