"""What a run's figures hide, and its user can mend: broken tasks, tests that prove little, extra tests not run."""

from collections import Counter
from collections.abc import Iterable, Iterator

from patchjudge.records.errors import Owner
from patchjudge.records.verification import Outcome
from patchjudge.report.marks import Mark
from patchjudge.report.words import plural

_SHOWN = 3


def caveats(marks: Iterable[Mark]) -> Iterator[str]:
    broken: Counter[str] = Counter()
    unchecked: Counter[str] = Counter()
    toothless: dict[str, None] = {}
    for mark in marks:
        if any(owner is Owner.TASK for owner, _ in mark.failures):
            failures = mark.run.result(mark.id).failures
            broken.update({failure.message for failure in failures if failure.owner is Owner.TASK})
        elif mark.tests == Outcome.PASSED and not mark.published and (seen := mark.run.result(mark.id).verification):
            unchecked.update(each.detail for each in seen.checks if each.name == "extra-tests" and each.state != "done")
            if seen.fail_to_pass and not seen.fail_to_pass.passed:
                toothless[mark.task] = None
    yield from commonest(broken, "Broken task: ")
    yield from commonest(unchecked, "Extra tests gave no result: ")
    if toothless:
        yield (
            f"In {plural(len(toothless), 'task')}, such as {next(iter(toothless))}, no test has to go from failing to "
            "passing, so `passed` means only that nothing broke. Give each a test_patch or FAIL_TO_PASS."
        )


def commonest(causes: Counter[str], label: str = "") -> Iterator[str]:
    for cause, count in causes.most_common(_SHOWN):
        yield f"{count:,} x {label}{cause:.600}"
    if len(causes) > _SHOWN:
        yield f"`patchjudge export` shows {plural(len(causes) - _SHOWN, 'more cause')}."
