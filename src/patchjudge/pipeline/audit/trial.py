"""Running one task to see whether it is broken, flaky or weak."""

from collections.abc import Iterator
from itertools import islice

from patchjudge.diff.apply import File
from patchjudge.pipeline.audit.mutants import WrongFile, wrong_files
from patchjudge.pipeline.audit.statement import Needs, needs_of
from patchjudge.pipeline.sandbox_patch import task_for_sandbox
from patchjudge.records.audit import Audit, Flaw, Problem
from patchjudge.records.base import Record
from patchjudge.records.errors import LimitExceeded, SandboxError, TaskError
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Verification
from patchjudge.sandbox import SandboxGroup, environment_for
from patchjudge.verify import Verifier
from patchjudge.verify.checks.task_cache import TaskCache
from patchjudge.verify.controls import Controls
from patchjudge.verify.targets import failures, first_few, results_of

VERSION = "1"
"""Raise it when the same task could give another `Trial`."""


class Trial(Record):
    """What running a task showed."""

    audit: Audit
    needs: Needs | None = None
    """None if it is broken, or lacks a reference or hidden tests."""


def try_task(task: Task, settings: Settings, group: SandboxGroup, *, repeats: int, mutants: int) -> Trial:
    """Raises SandboxError if the fault is not the task's."""
    try:
        task = task_for_sandbox(task, settings)
        with environment_for(task, settings, group) as environment, Verifier(task, environment, settings) as verifier:
            controls = sound_controls(task, verifier)
            found = Audit(checked=(Flaw.BROKEN,)) + _flakiness(controls, repeats) + _weakness(controls, mutants)
            if not (task.reference and task.test_patch):
                return Trial(audit=found)
            with controls.runner.patched(b"") as (base, _):
                return Trial(audit=found, needs=needs_of(task, base))
    except (TaskError, LimitExceeded) as error:
        return Trial(audit=Audit(checked=(Flaw.BROKEN,), problems=(Problem(flaw=Flaw.BROKEN, message=str(error)),)))


def sound_controls(task: Task, verifier: Verifier) -> Controls:
    """Grade the reference as any patch is graded. Raises TaskError unless it passes and the empty patch does not."""
    tested = verifier.verify(task.reference.read() if task.reference else b"")
    if tested.failure:
        raise (SandboxError if tested.failure.retryable else TaskError)(tested.failure.message)
    if task.reference and tested.outcome is not Outcome.PASSED:
        why = tested.findings[0].message if tested.findings else f"It fails {first_few(failures(tested))}."
        raise TaskError(f"The reference gets the outcome `{tested.outcome}`. {why}")
    controls = verifier.controls
    if controls.targets().grade(controls.empty()).outcome is Outcome.PASSED:
        raise TaskError("Its tests pass with no patch, so they cannot show a fix.")
    return controls


def hang_guard(reference: Verification, settings: Settings) -> float:
    """The seconds after which other code is taken to loop for ever, given a run of the reference."""
    return min(30 + 10 * reference.seconds.get("tests", 0), settings.test_timeout)


def _flakiness(controls: Controls, repeats: int) -> Audit:
    if repeats < 2:
        return Audit()
    targets, runner, reference = controls.targets(), controls.runner, controls.runner.task.reference
    sides = [("with no patch", b"", controls.empty())]
    if reference and (first_run := controls.reference()):
        sides.append(("with the reference", reference.read(), first_run))
    problems = []
    for side, patch, first in sides:
        others = [] if results_of(first).timed_out else [runner.run(patch) for _ in range(repeats - 1)]
        failing = [set(failures(targets.grade(run))) for run in (first, *others)]
        flips = set.union(*failing) - set.intersection(*failing) | set(results_of(first).flaky) & set(targets.all)
        if flips:
            message = f"{first_few(sorted(flips))} both passed and failed {side}."
            problems.append(Problem(flaw=Flaw.FLAKY, message=message))
    return Audit(checked=(Flaw.FLAKY,), problems=tuple(problems))


def _weakness(controls: Controls, most: int) -> Audit:
    reference = controls.reference()
    if reference is None or not (tried := list(islice(wrong_files(reference.files), most))):
        return Audit()
    survivors = _passing(tried, TaskCache(controls), hang_guard(reference, controls.runner.settings))
    problems = tuple(Problem(flaw=Flaw.WEAK, message=each.description, diff=each.diff) for each in survivors)
    return Audit(checked=(Flaw.WEAK,), problems=problems, mutants=len(tried))


def _passing(mutants: list[WrongFile], cache: TaskCache, seconds: float) -> Iterator[WrongFile]:
    """Each runs in a fresh sandbox, and is graded on the task's own targets."""
    for mutant in mutants:
        try:
            with cache.sandbox("reference") as sandbox:
                # A script must stay executable, and it does no harm to a module.
                sandbox.write({mutant.path: File(mutant.content, 0o755)})
                run = Verification(outcome=Outcome.NOT_RUN, results=sandbox.run(None, seconds=seconds))
        except (TimeoutError, LimitExceeded):
            continue
        if cache.controls.targets().grade(run).outcome is Outcome.PASSED:
            yield mutant
