"""The evidence that a judge reads, and the summary of which tests and checks ran to produce it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from patchjudge.records.review import REVIEW
from patchjudge.records.task import Task
from patchjudge.records.verification import PART_OF_TESTING, Check, Outcome, Verification


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that a judge may read about one patch.

    The agent's name is left out on purpose: a score depends on the patch and its task alone.
    """

    task: Task
    patch: bytes
    verification: Verification | None = None

    @property
    def outcome(self) -> Outcome:
        return self.verification.outcome if self.verification else Outcome.NOT_RUN

    @property
    def review_cut_short(self) -> bool:
        checks = self.verification.checks if self.verification else ()
        return any(check.name == REVIEW and check.state in CUT_SHORT for check in checks)

    @property
    def verified(self) -> bool:
        """Whether its tests passed, and every check that could have made the verdict `rework` ran to its end."""
        seen = self.verification
        if seen is None or seen.outcome is not Outcome.PASSED:
            return False
        # A task's patch must make a test pass. A pull request may be a refactoring, and need only break none.
        if only_nothing_broke(seen) and not self.task.pull_request:
            return False
        return not any(check.name in CAN_SEND_BACK and check.state in CUT_SHORT for check in seen.checks)


TESTS = "tests"
"""The name of the task's tests in `what_ran`."""
SUPPLIED = "tests elsewhere"
"""Their name when they ran elsewhere and their outcome was supplied."""
CHECKS = "checks"
"""Stands for all the checks when none of them was started."""
CUT_SHORT = ("out_of_time", "error")
"""The states of a check that did not run to its end."""
CAN_SEND_BACK = ("extra-tests", "behaviour", "regressions", REVIEW)
"""The checks whose findings make a verdict `rework`."""

_HEADINGS = {"done": "Ran", "skipped": "Skipped", "out_of_time": "Cut short", "error": "Cut short"}


def what_ran(verification: Verification | None) -> tuple[Check, ...]:
    """The tests and then each check, without their times, so that equal evidence gives equal scores."""
    seen = verification or Verification(outcome=Outcome.NOT_RUN)
    steps = [_tests(seen), *(check.replace(seconds=None) for check in seen.checks)]
    if all(check.name in (*PART_OF_TESTING, REVIEW) for check in seen.checks):
        passed_here = seen.outcome is Outcome.PASSED and not seen.published
        detail = "they are switched off" if passed_here else "they follow only a pass of the tests here"
        steps.append(Check(name=CHECKS, state="skipped", detail=detail))
    return tuple(steps)


def in_brief(steps: Iterable[Check]) -> str:
    """One line, such as `Ran: tests (passed), behaviour. Skipped: own-tests. Cut short: regressions.`"""
    return _line((step.state, _title(step)) for step in steps if step.name not in PART_OF_TESTING)


def in_total(counts: Mapping[tuple[str, str], int]) -> str:
    """The same line for many patches, from how many have each name and state."""
    merged: dict[tuple[str, str], int] = {}
    for (name, state), count in counts.items():
        if name not in PART_OF_TESTING:
            key = name, "error" if state in CUT_SHORT else state
            merged[key] = merged.get(key, 0) + count
    return _line((state, f"{name} for {count:,}") for (name, state), count in merged.items())


def details(steps: Iterable[Check]) -> Iterator[str]:
    """A line for each check that has more to say than `in_brief` holds, and for each note from grading."""
    for step in steps:
        if step.name in PART_OF_TESTING:
            yield from grading_notes([step])
        elif step.detail and step.name not in (TESTS, SUPPLIED, CHECKS):
            state = "" if step.state == "done" else f" ({step.state.replace('_', ' ')})"
            yield f"{step.name}{state}: {step.detail}"


def grading_notes(steps: Iterable[Check]) -> Iterator[str]:
    """What the outcome leaves out or had to guess. `forgery` only counts watched tests, and says nothing of a patch."""
    return (f"Note: {step.detail}" for step in steps if step.name in PART_OF_TESTING and step.name != "forgery")


def has_test_outcome(steps: Iterable[Check]) -> bool:
    """Whether the tests ran, here or elsewhere."""
    return any(step.name in (TESTS, SUPPLIED) and step.state != "skipped" for step in steps)


def only_nothing_broke(verification: Verification | None) -> bool:
    """The tests pass, but none had to go from failing to passing, so a wrong fix would pass them too."""
    if verification is None or verification.outcome is not Outcome.PASSED:
        return False
    return verification.fail_to_pass is not None and not verification.fail_to_pass.passed


def _tests(seen: Verification) -> Check:
    if seen.published:
        return Check(name=SUPPLIED, state="done", detail=f"{seen.outcome}, as supplied")
    match seen.outcome:
        case Outcome.NOT_RUN:
            return Check(name=TESTS, state="skipped", detail="no test outcome was used")
        case Outcome.NOT_APPLIED:
            return Check(name=TESTS, state="skipped", detail="the patch does not apply")
        case Outcome.TIMEOUT:
            return Check(name=TESTS, state="out_of_time", detail="timed out")
        case Outcome.ERROR:
            return Check(name=TESTS, state="error", detail="they gave no result")
    if only_nothing_broke(seen):
        return Check(name=TESTS, state="done", detail="passed, which shows only that nothing broke")
    return Check(name=TESTS, state="done", detail=seen.outcome.value)


def _title(step: Check) -> str:
    return f"{step.name} ({step.detail})" if step.name in (TESTS, SUPPLIED) else step.name


def _line(entries: Iterable[tuple[str, str]]) -> str:
    groups: dict[str, list[str]] = {heading: [] for heading in _HEADINGS.values()}
    for state, text in entries:
        groups[_HEADINGS[state]].append(text)
    return " ".join(f"{heading}: {', '.join(texts) or 'nothing'}." for heading, texts in groups.items())
