"""Which tests a patch must pass, and whether it did. Pure functions of results."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Results, Status, Tally, Verification
from patchjudge.verify.reports import cases_of, earlier_names, file_of, is_in_files, worst_status

WHOLE_COMMAND = "the test command"
"""The only target of a command that reports nothing but its exit status."""


@dataclass(frozen=True, slots=True)
class Targets:
    """The tests that a patch must make pass, and those that it must keep passing."""

    fail_to_pass: tuple[str, ...]
    pass_to_pass: tuple[str, ...]
    control: Results | None = None
    """The run that names the tests and shows which steps can succeed: the reference's, or else the empty patch's."""
    derived: bool = False
    """Whether they come from control runs, and not from the task's lists."""
    old_failures: frozenset[str] | None = None
    """With no reference to go by: the tests that failed before the patch. No other test may fail."""
    substitutes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a listed id whose parameters not even the control reports: the unlisted cases of its function."""
    partial: bool = False
    """They are only some of the task's targets, and no other test or step counts."""

    @classmethod
    def listed(cls, task: Task, control: Results | None = None) -> "Targets":
        """The targets that the task lists. `control` is a run that shows under which names they are reported."""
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
        kept = task.pass_to_pass
        if task.harness and task.harness.listed_may_be_absent and task.reference:
            kept = tuple(test for test in kept if test in control.statuses or test in substitutes)
        return cls(task.fail_to_pass, kept, control, substitutes=substitutes)

    @classmethod
    def from_reference(cls, empty: Results, reference: Results) -> "Targets":
        """The targets of a task with no lists: every test that the reference passes."""
        if not reference.statuses:
            return cls._whole_command(empty, reference)
        passing, before = with_status("passed", reference), named_as_in(reference, empty)
        fixed = tuple(test for test in passing if before.get(test) != "passed")
        kept = tuple(test for test in passing if before.get(test) == "passed")
        return cls(fixed, kept, reference, derived=True)

    @classmethod
    def without_reference(cls, empty: Results, untouched: Results) -> "Targets":
        """The targets of a task with no lists and no reference: every test but those that failed before.

        `untouched` is the run without the hidden tests, and the same as `empty` where there are none.
        """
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
        """These targets, less the tests that the patch removed or skipped in the files that it changed."""
        statuses, changed = self.statuses(run), [file.path for file in run.files]
        gone = (None, "skipped", "xfailed")
        kept = (test for test in self.pass_to_pass if statuses.get(test) not in gone or not is_in_files(test, changed))
        return replace(self, pass_to_pass=tuple(kept))

    def only(self, tests: Collection[str]) -> "Targets":
        """Those of these targets that are among `tests`."""
        fixed, kept = (tuple(test for test in side if test in tests) for side in (self.fail_to_pass, self.pass_to_pass))
        return replace(self, fail_to_pass=fixed, pass_to_pass=kept, partial=True)

    def with_old_failures(self, names: Collection[str]) -> "Targets":
        """These targets, with the named tests and steps taken to have failed before the patch."""
        assert self.control
        steps = self.control.steps | {name: "failed" for name in names if is_step(name)}
        return replace(
            self,
            pass_to_pass=tuple(test for test in self.pass_to_pass if test not in names),
            control=self.control.replace(steps=steps),
            old_failures=None if self.old_failures is None else self.old_failures.union(names),
        )

    def grade(self, run: Verification) -> Verification:
        """The run with its outcome and tallies.

        As in SWE-bench, an expected failure counts as a pass, and so does a skip of a test that passed before.
        """
        if (results := run.results) is None:
            return run
        statuses, known = self.statuses(run), {*self.all, *(self.old_failures or ())}
        failing = [test for test, status in statuses.items() if status == "failed" and test != WHOLE_COMMAND]
        new = () if self.old_failures is None or self.partial else tuple(test for test in failing if test not in known)
        fixed = _tally(self.fail_to_pass + new, statuses, ("passed", "xfailed"))
        kept = _tally(self.pass_to_pass, statuses, ("passed", "xfailed", "skipped"))
        if WHOLE_COMMAND not in fixed.failed + kept.failed and not self.partial:
            kept = kept.replace(failed=kept.failed + self._broken_steps(results, failing))
        all_pass = not (fixed.failed or kept.failed or results.timed_out or results.exceeded)
        resolved = all_pass if results.resolved is None or self.partial else results.resolved
        if results.timed_out:
            outcome = Outcome.TIMEOUT
        elif resolved or (all_pass and results.flaky):
            outcome = Outcome.PASSED
        else:
            outcome = Outcome.FAILED
        return run.replace(outcome=outcome, swebench_resolved=resolved, fail_to_pass=fixed, pass_to_pass=kept)

    def statuses(self, run: Verification) -> dict[str, Status]:
        """The run's statuses under the control's names for the tests.

        A test is followed to another file only where any new failure counts.
        """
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
        # Without our plugin, a test that newly fails is reason enough for a step to fail.
        if not results.steered and any(control.statuses.get(test) != "failed" for test in failing):
            return ()
        unreached = "failed" if failed_steps(control) else "passed"
        return tuple(step for step in failed_steps(results) if control.steps.get(step, unreached) == "passed")


def has_lists(task: Task) -> bool:
    """Whether the task names its target tests."""
    return bool(task.eval_script or task.fail_to_pass or task.pass_to_pass)


def has_hidden_tests(task: Task) -> bool:
    return bool(task.test_patch and task.test_patch.read().strip())


def may_change_tests(task: Task) -> bool:
    """Whether a patch may change the tests along with the code, as when nothing defines the right behaviour."""
    return not (has_lists(task) or has_hidden_tests(task) or task.reference)


def results_of(run: Verification) -> Results:
    return run.results or Results()


def with_status(status: Status, results: Results) -> list[str]:
    return [test for test, own in results.statuses.items() if own == status]


def failures(graded: Verification) -> tuple[str, ...]:
    """The targets that a graded run failed."""
    return tuple(test for tally in (graded.fail_to_pass, graded.pass_to_pass) if tally for test in tally.failed)


def failed_steps(results: Results) -> list[str]:
    return [step for step, status in results.steps.items() if status == "failed"]


def is_step(name: str) -> bool:
    """Whether it names the command or a part of it, and not a test."""
    return name == WHOLE_COMMAND or name.startswith("the step `")


def named_as_in(before: Results, results: Results, changed: Collection[str] = ()) -> dict[str, Status]:
    """The statuses of `results`, under the names that an earlier run had for the same tests."""
    names = earlier_names(before, results, changed)
    statuses = {names.get(test, test): status for test, status in results.statuses.items()}
    # A file that cannot be collected fails under its own name, which no test has once it is collected_now.
    passing_files = _files(with_status("passed", results)) - _files(with_status("failed", results))
    collected_now: dict[str, Status] = {
        test: "passed" for test in with_status("failed", before) if test in passing_files
    }
    return collected_now | statuses


def first_few(tests: Sequence[str]) -> str:
    """The first three names for a message, and a count of the rest."""
    return ", ".join(tests[:3]) + (f" and {len(tests) - 3} more" if len(tests) > 3 else "")


def _files(tests: list[str]) -> set[str]:
    return {file_of(test) for test in tests}


def _tally(tests: tuple[str, ...], statuses: dict[str, Status], good: tuple[Status, ...]) -> Tally:
    failed = tuple(test for test in tests if statuses.get(test) not in good)
    return Tally(passed=len(tests) - len(failed), failed=failed)
