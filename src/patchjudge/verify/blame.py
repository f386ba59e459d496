"""Whether a patch's failing tests are its own doing, or that of chance or of a changed environment."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from patchjudge.records.verification import Check, Outcome, Verification
from patchjudge.verify.controls import Controls
from patchjudge.verify.reruns import RunAgain, next_to_try, rerun_failures, selection_for
from patchjudge.verify.targets import WHOLE_COMMAND, Targets, failures, first_few, is_step, results_of

CONTROL_RUNS = 20
WHOLE_CONTROL_RUNS = 10
"""Further runs of the whole command, for a test that flips only in the company of others."""
_AT_ONCE = 3
"""One real failure is enough, so a patch that breaks many tests does not run them all again."""


class GradedRun(NamedTuple):
    graded: Verification
    targets: Targets
    """Less those that were set aside because the environment has changed."""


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
    inquiry = _Inquiry(again, targets, controls)
    if first.outcome is Outcome.TIMEOUT:
        controls.require_no_timeout()
    elif first.outcome is Outcome.FAILED:
        lately = controls.passed_recently()
        if patch.strip() and not inquiry.plainly_unfixed(first, lately=lately):
            return inquiry.settle(first)
    return inquiry.ending(first)


@dataclass(frozen=True, slots=True)
class _Inquiry:
    again: RunAgain
    targets: Targets
    controls: Controls

    def plainly_unfixed(self, first: Verification, *, lately: bool) -> bool:
        """SWE-bench chose the tests of a fix for being steady, and most patches that fail do so on those."""
        if not (self.controls.runner.task.eval_script and first.fail_to_pass):
            return False
        unfixed = set(first.fail_to_pass.failed) - self.controls.flaky()
        if not unfixed or lately or self.controls.runner.task.reference is None:
            return bool(unfixed)
        control_fails = self._failing(self.controls.run_again())
        if not control_fails:
            self.controls.note_pass()
        return not unfixed.issubset(control_fails)

    def settle(self, first: Verification) -> GradedRun:
        run = rerun_failures(first, self.again, self._failing, at_once=_AT_ONCE)
        whole = not results_of(first).steered and not self.controls.runner.task.eval_script
        if stubborn := next_to_try(self._failing(run), _AT_ONCE):
            held = self._held_to(stubborn)
            if not held or not set(held).issubset(
                self._failing(control := self.controls.run_again(selection_for(held)))
            ):
                return self.ending(run)
            # The control fails them too: by chance, for want of the tests before them, or from now on.
            if lost := self._lost(control, self._held_to(self._failing(run))):
                return self._without(lost, first)
            run, whole = rerun_failures(run, self.again, self._failing, whole=True, at_once=_AT_ONCE), True
        if self._failing(run) or not (flipped := self._failing(first)):
            return self.ending(run)

        steady = self._steady(flipped, CONTROL_RUNS, whole=whole)
        if steady and not whole:
            if self._failing(rerun_failures(first, self.again, self._failing, whole=True, at_once=_AT_ONCE)):
                return self.ending(first)
            steady = self._steady(steady, WHOLE_CONTROL_RUNS, whole=True)
        if not steady:
            return self.ending(run, flaky=flipped)
        detail = f"passing only now and then with the patch, and not flaky without it: {', '.join(steady)}"
        checks = (*first.checks, Check(name="flaky", state="done", detail=detail))
        return GradedRun(self.targets.grade(first).replace(checks=checks), self.targets)

    def ending(self, run: Verification, flaky: Sequence[str] = ()) -> GradedRun:
        graded = self.targets.grade(run)
        if names := sorted({*flaky, *self.controls.flaky()}.difference(failures(graded))):
            detail = f"flaky whatever the patch, and set aside: {', '.join(names)}"
            graded = graded.replace(checks=(*graded.checks, Check(name="flaky", state="done", detail=detail)))
        return GradedRun(graded, self.targets)

    def _failing(self, run: Verification) -> tuple[str, ...]:
        return failures(self.targets.grade(run))

    def _held_to(self, names: Sequence[str]) -> list[str]:
        """Those that the control passes, and so can speak for."""
        targets = self.targets
        passed = set(targets.all if self.controls.runner.task.reference else targets.pass_to_pass)
        return [name for name in names if name in passed or (is_step(name) and name != WHOLE_COMMAND)]

    def _lost(self, control: Verification, names: Sequence[str]) -> list[str]:
        """Those that the control no longer passes, however often it is run."""

        def failing(run: Verification) -> list[str]:
            return [name for name in self._failing(run) if name in names]

        if results_of(control).steered:
            control = self.controls.run_again()
        return failing(rerun_failures(control, self.controls.run_again, failing, whole=True))

    def _without(self, lost: list[str], first: Verification) -> GradedRun:
        """Tests that were only there to be kept, and that no list asks for, become old failures."""
        targets = self.targets
        needed = set(targets.fail_to_pass if targets.derived else targets.all).intersection(lost)
        if needed or not (rest := targets.with_old_failures(lost)).all:
            raise self.controls.environment_changed(f"{first_few(sorted(needed) or lost)} now fails")
        detail = f"now failing without the patch too, unlike in an earlier run, and set aside: {', '.join(lost)}"
        first = first.replace(checks=(*first.checks, Check(name="environment", state="done", detail=detail)))
        return replace(self, targets=rest).settle(first)

    def _steady(self, names: Sequence[str], runs: int, *, whole: bool) -> list[str]:
        """Those that are never seen to flip in the control. A test that it cannot pass is among them."""
        held = self._held_to(names)
        unproven = [name for name in held if name not in self.controls.flaky()]
        if len(held) < len(names):
            return [name for name in names if name not in held]
        for _ in range(runs):
            if not unproven:
                break
            failing = self._failing(self.controls.run_again(None if whole else selection_for(unproven)))
            unproven = [name for name in unproven if name not in failing]
        return unproven
