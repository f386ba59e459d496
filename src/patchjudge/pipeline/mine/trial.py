"""Running a change's tests with and without it, to find its test lists.

The reference and the base each run three times, in fresh sandboxes. The third round is the grading that any patch gets,
so a task that is kept has been seen to pass its reference and to fail the empty patch.
"""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from itertools import chain

from patchjudge.pipeline.audit.statement import Needs, needs_of
from patchjudge.pipeline.audit.trial import hang_guard, sound_controls
from patchjudge.pipeline.mine.history import Cause, Rejection
from patchjudge.pipeline.sandbox_patch import task_for_sandbox
from patchjudge.records.base import Record
from patchjudge.records.errors import TaskError
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Results, Verification
from patchjudge.sandbox import Environment, SandboxGroup, environment_for
from patchjudge.util.redact import Secrets
from patchjudge.verify import Verifier
from patchjudge.verify.controls import log_tail
from patchjudge.verify.runner import TestFiles, TestRunner
from patchjudge.verify.targets import WHOLE_COMMAND, first_few, named_as_in, results_of, with_status

VERSION = "1"
"""Raise it when the same change could give another `Trial`."""


class Trial(Record):
    """What running a change's tests showed."""

    rejection: Rejection | None = None
    fail_to_pass: tuple[str, ...] = ()
    pass_to_pass: tuple[str, ...] = ()
    """Both are empty if the command reports only its exit status."""
    needs: Needs = Needs()

    def applied_to(self, task: Task) -> Task:
        return task.replace(fail_to_pass=self.fail_to_pass, pass_to_pass=self.pass_to_pass)


class _Rejected(Exception):
    def __init__(self, cause: Cause, detail: str = "") -> None:
        self.rejection = Rejection(cause=cause, detail=detail)


def try_change(task: Task, settings: Settings, group: SandboxGroup) -> Trial:
    """Raises SandboxError if the fault is not the change's."""
    try:
        with ExitStack() as stack:
            task = task_for_sandbox(task, settings)
            environment = stack.enter_context(environment_for(task, settings, group))
            others = map(stack.enter_context, environment.alternatives())
            after, before = _two_rounds(task, chain([environment], others), settings)
            return _graded(task, environment, settings, after, before)
    except TaskError as error:
        return Trial(rejection=Rejection(cause=Cause.NO_ENVIRONMENT, detail=str(error)))
    except _Rejected as rejected:
        return Trial(rejection=rejected.rejection)


def _two_rounds(
    task: Task, environments: Iterable[Environment], settings: Settings
) -> tuple[list[Results], list[Results]]:
    """The results with the reference and without, in the first environment where any test passes with it."""
    assert task.reference
    reference, symptoms = task.reference.read(), []
    for environment in environments:
        with closing(TestRunner(task, environment, settings)) as runner:
            first = runner.run(reference, tests=TestFiles.UNWATCHED)
            after = [_finished(first, "with the change")]
            if not with_status("passed", after[0]):
                symptoms.append(log_tail(first))
                continue
            runner.settings = settings.replace(test_timeout=hang_guard(first, settings))
            before = [_finished(runner.run(b"", tests=TestFiles.UNWATCHED), "without the change")]
            _lists(after, before, settings)
            after.append(_finished(runner.run(reference, tests=TestFiles.UNWATCHED), "with the change"))
            before.append(_finished(runner.run(b"", tests=TestFiles.UNWATCHED), "without the change"))
            return after, before
    raise _Rejected(Cause.TESTS_DO_NOT_RUN, symptoms[0])


def _graded(
    task: Task, environment: Environment, settings: Settings, after: list[Results], before: list[Results]
) -> Trial:
    listed = _lists(after, before, settings).applied_to(task)
    with Verifier(listed, environment, settings) as verifier:
        try:
            controls = sound_controls(listed, verifier)
        except TaskError as error:
            raise _Rejected(Cause.NOT_GRADED, str(error)) from None
        reference = controls.reference()
        assert reference
        after = [*after, _finished(reference, "with the change")]
        before = [*before, _finished(controls.empty(), "without the change")]
        with controls.runner.patched(b"") as (base, _):
            return _lists(after, before, settings).replace(needs=needs_of(task, base))


def _finished(run: Verification, side: str) -> Results:
    """The results as they were before any rerun. A command that reports no tests is one test."""
    results = results_of(run)
    if run.outcome is Outcome.NOT_APPLIED:
        raise _Rejected(Cause.NOT_GRADED, run.findings[0].message)
    if results.timed_out or results.exceeded:
        raise _Rejected(Cause.HANGS, f"{results.exceeded or 'They time out.'} That is {side}.")
    statuses = results.statuses or {WHOLE_COMMAND: "failed" if results.exit_code else "passed"}
    return results.replace(statuses=statuses | dict.fromkeys(results.flaky, "failed"))


def _lists(after: Sequence[Results], before: Sequence[Results], settings: Settings) -> Trial:
    """The tests that do the same in every round. Raises if none of those goes from failing to passing."""
    fixed = [_fixed(new, old) for new, old in zip(after, before, strict=True)]
    if not fixed[0]:
        failing = with_status("failed", after[0])
        raise _Rejected(Cause.NOTHING_FIXED, f"With the change, {first_few(failing)} fails." if failing else "")
    if not set.intersection(*fixed):
        raise _Rejected(Cause.FLAKY, f"{first_few(sorted(fixed[0]))} does not do the same in every run.")
    passing = set.intersection(*(set(with_status("passed", results)) for results in (*after, *before)))
    hide = Secrets.of(settings).hide

    def named(tests: set[str]) -> tuple[str, ...]:
        return tuple(sorted(test for test in tests if test != WHOLE_COMMAND and hide(test) == test))

    return Trial(fail_to_pass=named(set.intersection(*fixed)), pass_to_pass=named(passing))


def _fixed(after: Results, before: Results) -> set[str]:
    """A test that is absent without the change, as when its file cannot be imported, fails there."""
    earlier = named_as_in(after, before)
    return {test for test in with_status("passed", after) if earlier.get(test, "failed") == "failed"}
