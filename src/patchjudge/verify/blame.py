"""Deciding whose fault a failing test is: the patch's, chance's, or a changed environment's."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from patchjudge.records.verification import Check, Outcome, Verification
from patchjudge.verify.controls import Controls
from patchjudge.verify.reruns import AT_ONCE, RunAgain, next_to_try, rerun_failures, selection_for
from patchjudge.verify.targets import WHOLE_COMMAND, Targets, failures, first_few, is_step, results_of

CONTROL_RUNS = 20
WHOLE_CONTROL_RUNS = 10
"""Further runs of the whole command, for a test that flips only in the company of others."""


class GradedRun(NamedTuple):
    """A graded run, and the targets that it was graded against."""

    graded: Verification
    targets: Targets
    """Without the tests that were set aside because the environment has changed."""


def grade_with_reruns(
    patch: bytes,
    targets: Targets,
    controls: Controls,
    *,
    first: Verification | None = None,
    without: Collection[str] = (),
) -> GradedRun:
    """Grade the `first` run, or a new one, with flaky tests set aside. Raises if no patch could pass here."""
    again = partial(controls.runner.run, patch, without=without)
    first = targets.grade(first or again())
    analysis = _FailureAnalysis(again, targets, controls)
    if first.outcome is Outcome.TIMEOUT:
        controls.require_no_timeout()
    elif first.outcome is Outcome.FAILED:
        environment_works = controls.passed_recently()
        if patch.strip() and not analysis.plainly_unfixed(first, environment_works=environment_works):
            return analysis.rerun(first)
    return analysis.conclude(first)


@dataclass(frozen=True, slots=True)
class _FailureAnalysis:
    """Finds the cause of the failures of one patch. `again` runs that patch once more."""

    again: RunAgain
    targets: Targets
    controls: Controls

    def plainly_unfixed(self, first: Verification, *, environment_works: bool) -> bool:
        """Whether an official task's fail-to-pass tests fail for good, so that no rerun is needed.

        SWE-bench chose those tests for not being flaky, and most patches that fail do so on them.
        """
        if not (self.controls.runner.task.eval_script and first.fail_to_pass):
            return False
        unfixed = set(first.fail_to_pass.failed) - self.controls.flaky()
        if not unfixed or environment_works or self.controls.runner.task.reference is None:
            return bool(unfixed)
        control_fails = self._failing(self.controls.run_again())
        if not control_fails:
            self.controls.note_pass()
        return not unfixed.issubset(control_fails)

    def rerun(self, first: Verification) -> GradedRun:
        """Run the failures again with the patch, and then with the control, to see whose they are."""
        never_fails = partial(self.controls.always_passed, runs=CONTROL_RUNS)
        run = rerun_failures(first, self.again, self._failing, at_once=AT_ONCE, is_steady=never_fails)
        whole = not results_of(first).steered and not self.controls.runner.task.eval_script

        # A test that keeps failing is the patch's fault, unless the control now fails it too.
        if persistent := next_to_try(self._failing(run), AT_ONCE):
            comparable = self._passed_by_control(persistent)
            if not comparable:
                return self.conclude(run)
            control = self.controls.run_again(selection_for(comparable))
            if not set(comparable).issubset(self._failing(control)):
                return self.conclude(run)
            # The control fails them by chance, for want of the tests before them, or from now on.
            if lost := self._no_longer_passing(control, self._passed_by_control(self._failing(run))):
                return self._set_aside(lost, first)
            run = rerun_failures(run, self.again, self._failing, whole=True, at_once=AT_ONCE)
            whole = True
        if self._failing(run) or not (flipped := self._failing(first)):
            return self.conclude(run)

        # Every failure passed in a rerun. That clears the patch only if the tests are flaky without it too.
        steady = self._not_flaky(flipped, CONTROL_RUNS, whole=whole)
        if steady and not whole:
            if self._failing(rerun_failures(first, self.again, self._failing, whole=True, at_once=AT_ONCE)):
                return self.conclude(first)
            steady = self._not_flaky(steady, WHOLE_CONTROL_RUNS, whole=True)
        if not steady:
            return self.conclude(run, flaky=flipped)
        detail = f"passing only now and then with the patch, and not flaky without it: {', '.join(steady)}"
        checks = (*first.checks, Check(name="flaky", state="done", detail=detail))
        return GradedRun(self.targets.grade(first).replace(checks=checks), self.targets)

    def conclude(self, run: Verification, flaky: Sequence[str] = ()) -> GradedRun:
        """Grade the run, with a note on the flaky tests that were set aside."""
        graded = self.targets.grade(run)
        if names := sorted({*flaky, *self.controls.flaky()}.difference(failures(graded))):
            detail = f"flaky whatever the patch, and set aside: {', '.join(names)}"
            graded = graded.replace(checks=(*graded.checks, Check(name="flaky", state="done", detail=detail)))
        return GradedRun(graded, self.targets)

    def _failing(self, run: Verification) -> tuple[str, ...]:
        return failures(self.targets.grade(run))

    def _passed_by_control(self, names: Sequence[str]) -> list[str]:
        """Those of the tests and steps that the control passed. It can say nothing about the others."""
        targets = self.targets
        passed = set(targets.all if self.controls.runner.task.reference else targets.pass_to_pass)
        return [name for name in names if name in passed or (is_step(name) and name != WHOLE_COMMAND)]

    def _no_longer_passing(self, control: Verification, names: Sequence[str]) -> list[str]:
        """Those of the tests and steps that the control now fails, however often it is run."""

        def failing(run: Verification) -> list[str]:
            return [name for name in self._failing(run) if name in names]

        if results_of(control).steered:
            control = self.controls.run_again()
        return failing(rerun_failures(control, self.controls.run_again, failing, whole=True))

    def _set_aside(self, lost: list[str], first: Verification) -> GradedRun:
        """Grade again with the `lost` tests as old failures. Raises if the task lists them, or they show the fix."""
        targets = self.targets
        needed = set(targets.fail_to_pass if targets.derived else targets.all).intersection(lost)
        if needed or not (rest := targets.with_old_failures(lost)).all:
            raise self.controls.environment_changed(f"{first_few(sorted(needed) or lost)} now fails")
        detail = f"now failing without the patch too, unlike in an earlier run, and set aside: {', '.join(lost)}"
        first = first.replace(checks=(*first.checks, Check(name="environment", state="done", detail=detail)))
        return replace(self, targets=rest).rerun(first)

    def _not_flaky(self, names: Sequence[str], runs: int, *, whole: bool) -> list[str]:
        """Those of the tests that never fail in `runs` runs of the control, or that it cannot pass at all."""
        comparable = self._passed_by_control(names)
        not_seen_failing = [name for name in comparable if name not in self.controls.flaky()]
        if len(comparable) < len(names):
            return [name for name in names if name not in comparable]
        for _ in range(runs):
            if not not_seen_failing:
                break
            failing = self._failing(self.controls.run_again(None if whole else selection_for(not_seen_failing)))
            not_seen_failing = [name for name in not_seen_failing if name not in failing]
        return not_seen_failing
