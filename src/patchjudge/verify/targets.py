"""Which tests a patch must pass, and whether it did. Pure functions of results."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Results, Status, Tally, Verification
from patchjudge.verify.reports import cases_of, earlier_names, is_in_files, worst_status

WHOLE_COMMAND = "the test command"
"""The one target where a runner gives nothing but its exit status."""


def has_lists(task: Task) -> bool:
    return bool(task.eval_script or task.fail_to_pass or task.pass_to_pass)


def has_hidden_tests(task: Task) -> bool:
    return bool(task.test_patch and task.test_patch.read().strip())


def may_change_tests(task: Task) -> bool:
    """Nothing says what the right behaviour is, so a patch may change the tests along with the code."""
    return not (has_lists(task) or has_hidden_tests(task) or task.reference)


def function_of(test: str) -> str:
    return re.split(r"\W", test.partition("[")[0].rpartition("::")[2], maxsplit=1)[0]


def results_of(run: Verification) -> Results:
    return run.results or Results()


def with_status(status: Status, results: Results) -> list[str]:
    return [test for test, own in results.statuses.items() if own == status]


def failures(graded: Verification) -> tuple[str, ...]:
    return tuple(test for tally in (graded.fail_to_pass, graded.pass_to_pass) if tally for test in tally.failed)


def failed_steps(results: Results) -> list[str]:
    return [step for step, status in results.steps.items() if status == "failed"]


def is_step(name: str) -> bool:
    """It is the command or a part of it, and not a test."""
    return name == WHOLE_COMMAND or name.startswith("the step `")


def named_as_in(before: Results, results: Results, changed: Collection[str] = ()) -> dict[str, Status]:
    """The statuses of `results`, under the names that an earlier run had for the same tests."""
    names = earlier_names(before, results, changed)
    statuses = {names.get(test, test): status for test, status in results.statuses.items()}
    # A file that cannot be collected fails under its own name, which no test has once it is mended.
    sound = _files(with_status("passed", results)) - _files(with_status("failed", results))
    mended: dict[str, Status] = {test: "passed" for test in with_status("failed", before) if test in sound}
    return mended | statuses


@dataclass(frozen=True, slots=True)
class Targets:
    fail_to_pass: tuple[str, ...]
    pass_to_pass: tuple[str, ...]
    control: Results | None = None
    """The run that names the tests and shows which steps can succeed: the reference's, or else the empty patch's."""
    derived: bool = False
    """They come from control runs, and not from the task."""
    old_failures: frozenset[str] | None = None
    """With no reference to go by: the tests that failed before the patch. No other test may fail."""
    substitutes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a listed id whose parameters not even the control reports: the unlisted cases of its function."""

    @classmethod
    def listed(cls, task: Task, control: Results | None = None) -> "Targets":
        if control is None or task.eval_script:
            return cls(task.fail_to_pass, task.pass_to_pass)
        listed = {*task.fail_to_pass, *task.pass_to_pass}
        unlisted = [test for test in control.statuses if test not in listed]
        substitutes = {}
        for test in sorted(listed - control.statuses.keys()):
            cases = cases_of(test, unlisted) if "[" in test else []
            if task.reference is None and test in task.fail_to_pass:
                cases = [case for case in cases if control.statuses[case] == "failed"]
            if cases:
                substitutes[test] = cases
        return cls(task.fail_to_pass, task.pass_to_pass, control, substitutes=substitutes)

    @classmethod
    def from_reference(cls, empty: Results, reference: Results) -> "Targets":
        if not reference.statuses:
            return cls._whole_command(empty, reference)
        passing, before = with_status("passed", reference), named_as_in(reference, empty)
        fixed, kept = (tuple(t for t in passing if (before.get(t) == "passed") is side) for side in (False, True))
        return cls(fixed, kept, reference, derived=True)

    @classmethod
    def without_reference(cls, empty: Results, untouched: Results) -> "Targets":
        """`untouched` is the run without the hidden tests, and the same as `empty` where there are none."""
        if not empty.statuses:
            return cls._whole_command(empty, untouched)
        old_failures = frozenset(test for test, status in named_as_in(empty, untouched).items() if status == "failed")
        fixed = tuple(test for test in with_status("failed", empty) if test not in old_failures)
        control = empty.replace(steps=untouched.steps)
        return cls(fixed, tuple(with_status("passed", empty)), control, derived=True, old_failures=old_failures)

    @classmethod
    def _whole_command(cls, empty: Results, control: Results) -> "Targets":
        whole = (WHOLE_COMMAND,)
        fixed, kept = ((), whole) if empty.exit_code == 0 else (whole, ())
        return cls(fixed, kept, control, derived=True)

    @property
    def all(self) -> tuple[str, ...]:
        return self.fail_to_pass + self.pass_to_pass

    def without_removed_tests(self, run: Verification) -> "Targets":
        """Without the tests that the patch took out of the files that it changed."""
        statuses, changed = self.statuses(run), [file.path for file in run.files]
        gone = (None, "skipped", "xfailed")
        kept = (test for test in self.pass_to_pass if statuses.get(test) not in gone or not is_in_files(test, changed))
        return replace(self, pass_to_pass=tuple(kept))

    def with_old_failures(self, names: Collection[str]) -> "Targets":
        """With these tests and steps taken to have failed before the patch."""
        assert self.control
        steps = self.control.steps | {name: "failed" for name in names if is_step(name)}
        return replace(
            self,
            pass_to_pass=tuple(test for test in self.pass_to_pass if test not in names),
            control=self.control.replace(steps=steps),
            old_failures=None if self.old_failures is None else self.old_failures.union(names),
        )

    def grade(self, run: Verification) -> Verification:
        """By SWE-bench's rule: an expected failure passes, and a skip keeps a test that passed before."""
        if (results := run.results) is None:
            return run
        statuses, known = self.statuses(run), {*self.all, *(self.old_failures or ())}
        failing = [test for test, status in statuses.items() if status == "failed" and test != WHOLE_COMMAND]
        new = () if self.old_failures is None else tuple(test for test in failing if test not in known)
        fixed = _tally(self.fail_to_pass + new, statuses, ("passed", "xfailed"))
        kept = _tally(self.pass_to_pass, statuses, ("passed", "xfailed", "skipped"))
        if WHOLE_COMMAND not in fixed.failed + kept.failed:
            kept = kept.replace(failed=kept.failed + self._broken_steps(results, failing))
        sound = not (fixed.failed or kept.failed or results.timed_out)
        resolved = sound if results.resolved is None else results.resolved
        passed = resolved or (sound and bool(results.flaky))
        return run.replace(
            outcome=Outcome.TIMEOUT if results.timed_out else Outcome.PASSED if passed else Outcome.FAILED,
            swebench_resolved=resolved,
            fail_to_pass=fixed,
            pass_to_pass=kept,
        )

    def statuses(self, run: Verification) -> dict[str, Status]:
        """Under the control's names. Tests are followed to other files only where any failure counts."""
        results = results_of(run)
        changed = [] if self.old_failures is None else [file.path for file in run.files]
        statuses = named_as_in(self.control, results, changed) if self.control else results.statuses.copy()
        if not self.derived:
            # A listed id is matched by what it says, and not by what else is missing.
            statuses |= {test: results.statuses.get(test, "failed") for test in self.all}
        for test, cases in self.substitutes.items():
            statuses[test] = worst_status(statuses.get(case, "failed") for case in cases)
        statuses[WHOLE_COMMAND] = "passed" if results.exit_code == 0 else "failed"
        return statuses

    def _broken_steps(self, results: Results, failing: list[str]) -> tuple[str, ...]:
        """Steps that fail, and do not for the control. One that the control never reached proves nothing."""
        control = self.control
        if control is None or not control.steps:
            return ()
        # Where the runner is not steered, a test that newly fails is reason enough for a step to fail.
        if not results.steered and any(control.statuses.get(test) != "failed" for test in failing):
            return ()
        unreached = "failed" if failed_steps(control) else "passed"
        return tuple(step for step in failed_steps(results) if control.steps.get(step, unreached) == "passed")


def _files(tests: list[str]) -> set[str]:
    return {test.partition("::")[0] for test in tests}


def _tally(tests: tuple[str, ...], statuses: dict[str, Status], good: tuple[Status, ...]) -> Tally:
    failed = tuple(test for test in tests if statuses.get(test) not in good)
    return Tally(passed=len(tests) - len(failed), failed=failed)


def first_few(tests: Sequence[str]) -> str:
    return ", ".join(tests[:3]) + (f" and {len(tests) - 3} more" if len(tests) > 3 else "")
