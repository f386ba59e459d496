"""What there is to say about one judged change, in plain sentences. `review.py` and `sarif.py` lay it out."""

from collections.abc import Iterator
from functools import cached_property

from patchjudge import diff
from patchjudge.records.evidence import CUT_SHORT, grading_notes, in_brief, what_ran
from patchjudge.records.finding import Finding, Severity, Waiver
from patchjudge.records.run import Result
from patchjudge.records.score import Score, Verdict
from patchjudge.records.text import inert
from patchjudge.records.verification import PART_OF_TESTING, Check, Outcome, Tally, Verification
from patchjudge.report.formatting import plural
from patchjudge.rules import RULES
from patchjudge.rules.change_kind import ChangeKind, changes_only_prose, kind
from patchjudge.rules.context import PatchContext

_KINDS = {
    ChangeKind.FIX: "It reads as a fix, so a test should fail without it.",
    ChangeKind.FEATURE: "It reads as a feature, so tests should cover what is new, and the rest should work as before.",
    ChangeKind.REFACTORING: "It reads as a refactoring, so behaviour and public names should stay the same.",
    ChangeKind.OTHER: "The description does not say whether behaviour changes. Where it does, a test should show it.",
    ChangeKind.TESTS: "It changes tests and no shipped code, so they should pass and check no less than before.",
    ChangeKind.DOCS: "It changes only documentation and comments.",
    ChangeKind.DEPENDENCIES: "It changes dependencies, so they should install and the old tests should pass.",
    ChangeKind.SETTINGS: "It changes the build or settings and no shipped code, so every test should still run.",
}
"""What a reviewer asks of each kind of change."""
_VERDICTS = {
    Verdict.MERGE: "Nothing was found that should hold it up.",
    Verdict.MINOR: "Nothing blocks it, but the findings need a look before it is merged.",
    Verdict.REWORK: "It should not be merged as it is.",
    Verdict.UNVERIFIED: "Nothing blocks it, but it has not been shown to work.",
}
_OUTCOMES = {
    Outcome.NOT_APPLIED: "The patch does not apply, so no test could run.",
    Outcome.TIMEOUT: "The tests did not finish in time with the change.",
    Outcome.TAMPERED: "The tests reported a pass that did not happen.",
}
_HOW_TO_TEST = "No test or check ran. They need a repository, and `--test` or the project's setting `test`."
_ABOUT_REMOVED_LINES = ("deleted-test", "weakened-test", "removed-check", "removed-interface", "changed-message")
"""Their messages quote the old code. The line that now stands in its place would only confuse."""
_MOST_TESTS = 10
_LONGEST_LINE = 160


class Account:
    """The parts of a review. Their text is other people's in places, and is not yet safe to print."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.score = result.score or Score.unscored(result.judge, "pending")
        self._seen = result.verification or Verification(outcome=Outcome.NOT_RUN)
        self._checks = [check for check in self._seen.checks if check.name not in PART_OF_TESTING]
        evidence = result.evidence
        self.diff = diff.net_change(evidence) if evidence else diff.Diff("empty")
        self._context = PatchContext(evidence, self.diff) if evidence else None

    @property
    def kind(self) -> ChangeKind | None:
        """None for an attempt at an issue, and where no file was read."""
        return kind(self._context) if self._context and self._context.changes else None

    @property
    def tests(self) -> str:
        """The outcome in a few words, such as `Tests: passed`."""
        return f"Tests: {self._seen.outcome.replace('_', ' ')}"

    @property
    def shown(self) -> list[str]:
        """What running the code showed, a sentence at a time."""
        checks = [_sentence(check) for check in self._checks if check.state == "done" and check.detail]
        counted = self.result.task.pull_request and any(
            check.name == "regressions" and check.state == "done" for check in self._checks
        )
        return checks if counted else [*checks, *self._test_counts()]

    @property
    def failing_tests(self) -> list[str]:
        """The tests that count against the change."""
        tallies = filter(None, (self._seen.pass_to_pass, self._seen.fail_to_pass))
        failed = [test for tally in tallies for test in tally.failed]
        rest = [f"{len(failed) - _MOST_TESTS:,} more"] if len(failed) > _MOST_TESTS else []
        return [f"Not passing: {test}" for test in (*failed[:_MOST_TESTS], *rest)]

    @property
    def caveats(self) -> list[str]:
        """What the outcome leaves out, and the checks that began and did not finish."""
        unfinished = [
            f"The check `{check.name}` did not finish: {check.detail}"
            for check in self._checks
            if check.state in CUT_SHORT
        ]
        return [f"{line.rstrip('.')}." for line in (*grading_notes(self._seen.checks), *unfinished)]

    @property
    def change(self) -> str:
        """Its size and its kind, with what is asked of that kind."""
        files = self.diff.files
        added, removed = sum(len(file.added) for file in files), sum(len(file.removed) for file in files)
        size = f"Change: {plural(len(files), 'file')}, +{added:,} -{removed:,}."
        return f"{size} {_KINDS[self.kind]}" if self.kind else size

    @property
    def verdict(self) -> str:
        """What the verdict means."""
        if self.score.verdict is Verdict.UNVERIFIED and self.score.has(Severity.MAJOR):
            return "The findings need a look before it is merged, and it has not been shown to work."
        return _VERDICTS[self.score.verdict] if self.score.verdict else ""

    @property
    def why_unscored(self) -> str:
        """For a contributor, who should not take it for a fault of theirs."""
        failure = self.score.failure
        message = failure.message if failure else self.score.unscored_reason or ""
        cause = message.removeprefix(f"{self.result.task.instance_id}: ")
        return f"The review could not be finished, which says nothing against the change. The cause: {cause}"

    @property
    def method(self) -> list[str]:
        """How the change was judged: what ran, what did not and why, and what the project's settings left out."""
        task = self.result.task
        untested = self._seen.outcome is Outcome.NOT_RUN and not self._checks
        tests, *others = what_ran(self._seen)
        # What a pull request's pass shows is for its checks to say.
        if task.pull_request and self._seen.outcome is Outcome.PASSED and self._checks:
            tests = tests.replace(detail=Outcome.PASSED.value)
        lines = [_HOW_TO_TEST if untested else in_brief([tests, *others])]
        lines += [f"Skipped `{check.name}`: {check.detail}" for check in self._checks if check.state == "skipped"]
        if task.base_commit:
            lines.append(f"Base commit: {task.base_commit[:12]}")
        if rules := task.project_settings.rules:
            lines.append(f"The project's settings: {', '.join(f'{name} is {level}' for name, level in rules.items())}")
        if self._context and self._context.excluded:
            lines.append(f"The project's settings leave {plural(self._context.excluded, 'changed file')} unread")
        return [f"{line.rstrip('.')}." for line in lines]

    def code_of(self, finding: Finding) -> str:
        """The text of its line, where the patch shows that line."""
        if finding.rule in _ABOUT_REMOVED_LINES:
            return ""
        return inert(self._lines.get((finding.path, finding.line), "").strip()[:_LONGEST_LINE])

    @cached_property
    def _lines(self) -> dict[tuple[str | None, int | None], str]:
        files = self.diff.files
        return {(file.path, line.new): line.text for file in files for hunk in file.hunks for line in hunk.after}

    def _test_counts(self) -> Iterator[str]:
        seen = self._seen
        if seen.outcome in _OUTCOMES:
            yield _OUTCOMES[seen.outcome]
        elif seen.outcome is Outcome.NOT_RUN and self.diff.files and not self.result.review:
            prose = self._context and changes_only_prose(self._context)
            yield "No code changes, so none are needed." if prose else "The change was only read."
        elif seen.fail_to_pass and seen.pass_to_pass:
            yield from _counts(seen.fail_to_pass, seen.pass_to_pass)


def why(finding: Finding) -> str:
    """What a finding of its rule means to a maintainer. One that is made by running code says that itself."""
    rule = RULES.get(finding.rule)
    return rule.why if rule and rule.function else ""


def waiver_note(waiver: Waiver) -> str:
    reason = f'The reason given is "{waiver.reason}".' if waiver.reason else "No reason is given."
    return reason if waiver.granted else f"{reason} Only the project's settings can lift such a finding, so it counts."


def _sentence(check: Check) -> str:
    """The checks of a pull request write whole sentences. Those of a task write notes, which need their name."""
    return check.detail if check.detail.endswith(".") else f"Check `{check.name}`: {check.detail}."


def _counts(fixed: Tally, kept: Tally) -> Iterator[str]:
    counts = {
        ("test that passed before fails now.", "tests that passed before fail now."): len(kept.failed),
        ("other test fails.", "other tests fail."): len(fixed.failed),
        ("test that failed before passes now.", "tests that failed before pass now."): fixed.passed,
        ("old test passes.", "old tests pass."): kept.passed,
    }
    yield from (f"{count:,} {one if count == 1 else many}" for (one, many), count in counts.items() if count)
