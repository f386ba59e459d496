"""What a run's figures hide: verdicts with no test behind them, broken tasks, tests that were set aside."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from patchjudge.records.errors import Owner
from patchjudge.records.score import Verdict
from patchjudge.records.verification import Outcome
from patchjudge.report.marks import Mark
from patchjudge.report.words import plural

_SHOWN = 3


def caveats(marks: Iterable[Mark]) -> Iterator[str]:
    broken: Counter[str] = Counter()
    unchecked: Counter[str] = Counter()
    for mark in marks:
        if any(owner is Owner.TASK for owner, _ in mark.failures):
            failures = mark.run.result(mark.id).failures
            broken.update({failure.message for failure in failures if failure.owner is Owner.TASK})
        elif mark.tests == Outcome.PASSED and not mark.published and (seen := mark.run.result(mark.id).verification):
            unchecked.update(
                each.detail for each in seen.checks if each.name == "extra-tests" and each.state == "skipped"
            )
    yield from commonest(broken, "Broken task: ")
    yield from commonest(unchecked, "Extra tests gave no result: ")


def unproven(marks: Sequence[Mark]) -> Iterator[str]:
    """Sentences to read before any rate: how many verdicts lack evidence, and what is lacking."""
    if unverified := [mark for mark in marks if mark.unverified]:
        verb = "is" if len(unverified) == 1 else "are"
        yield f"{len(unverified):,} of {plural(len(marks), 'attempt')} {verb} unverified: {_lacks(unverified)}."
    # A model, a person and release 0.1.0 all give these verdicts whatever ran.
    accepted = [mark for mark in marks if mark.rated(Verdict.MERGE, Verdict.MINOR)]
    if opinions := [mark for mark in accepted if _lack(mark)]:
        yield f"The verdict merge or minor on {plural(len(opinions), 'patch')} is only an opinion: {_lacks(opinions)}."


def _lacks(marks: Sequence[Mark]) -> str:
    counts = Counter(filter(None, map(_lack, marks)))
    return ", and ".join(lack if len(counts) == 1 else f"for {count:,} {lack}" for lack, count in counts.items())


def _lack(mark: Mark) -> str | None:
    if mark.untested:
        return "no test ran"
    if mark.only_nothing_broke:
        return "the tests show only that nothing broke"
    return "a check was cut short" if mark.cut_short else None


def remarks(marks: Sequence[Mark]) -> Iterator[str]:
    """Notes on tests that prove little or were set aside, and on checks that were cut short."""
    if weak := list({mark.task: None for mark in marks if mark.only_nothing_broke}):
        yield (
            f"In {plural(len(weak), 'task')}, such as {weak[0]}, no test has to go from failing to passing, so "
            "`passed` means only that nothing broke, and does not count as resolved. Give each a test_patch or "
            "FAIL_TO_PASS."
        )
    by_check: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for mark in marks:
        for remark in mark.remarks:
            by_check[remark.partition(":")[0]][f"{mark.task}, {remark}"] += 1
    for causes in by_check.values():
        yield from commonest(causes)


def commonest(causes: Counter[str], label: str = "") -> Iterator[str]:
    for cause, count in causes.most_common(_SHOWN):
        yield f"{count:,} x {label}{cause:.600}"
    if len(causes) > _SHOWN:
        yield f"`patchjudge export` shows {plural(len(causes) - _SHOWN, 'more cause')}."
