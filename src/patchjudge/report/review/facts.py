"""What every form of a review says."""

from collections.abc import Iterator

from patchjudge import diff
from patchjudge.records.evidence import details, in_brief, what_ran
from patchjudge.records.finding import Finding
from patchjudge.records.run import Result
from patchjudge.records.score import Score, Verdict
from patchjudge.records.text import inert
from patchjudge.report.words import plural

MEANINGS = {
    Verdict.MERGE: "merge as it is",
    Verdict.MINOR: "right, but needs clean-up",
    Verdict.REWORK: "needs rework",
    Verdict.UNVERIFIED: "nothing sends it back, but it has not been shown to work",
}

_MOST_TESTS = 10
_LONGEST_LINE = 160


def score_of(result: Result) -> Score:
    return result.score or Score.unscored(result.judge, "pending")


def diff_of(result: Result) -> diff.Diff:
    return diff.net_change(evidence) if (evidence := result.evidence) else diff.Diff("empty")


def change(result: Result) -> str:
    files = diff_of(result).files
    added, removed = sum(len(file.added) for file in files), sum(len(file.removed) for file in files)
    base = f" from {result.task.base_commit[:12]}" if result.task.base_commit else ""
    return f"{plural(len(files), 'file')} changed{base}, +{added:,} -{removed:,}"


def tests(result: Result) -> str:
    verification, outcome = result.verification, result.outcome.replace("_", " ")
    if not (verification and verification.fail_to_pass and verification.pass_to_pass):
        return outcome
    fixed, kept = verification.fail_to_pass, verification.pass_to_pass
    parts = {
        "that passed before still pass": kept.passed,
        "that passed before no longer pass": len(kept.failed),
        "newly pass": fixed.passed,
        "that should pass do not": len(fixed.failed),
    }
    counted = ", ".join(f"{count:,} {what}" for what, count in parts.items() if count)
    return f"{outcome} ({counted})" if counted else outcome


def test_details(result: Result) -> Iterator[str]:
    """The tests that count against the patch."""
    if verification := result.verification:
        tallies = filter(None, (verification.pass_to_pass, verification.fail_to_pass))
        failed = [test for tally in tallies for test in tally.failed]
        yield from (f"Not passing: {test}" for test in failed[:_MOST_TESTS])
        if len(failed) > _MOST_TESTS:
            yield f"Not passing: {len(failed) - _MOST_TESTS:,} more"


def ran(result: Result) -> str:
    return in_brief(what_ran(result.verification))


def check_details(result: Result) -> Iterator[str]:
    return details(what_ran(result.verification))


def quoted(result: Result) -> list[tuple[Finding, str]]:
    """Each finding with the text of its line, where the patch shows that line."""
    shown = ((file.path, line) for file in diff_of(result).files for hunk in file.hunks for line in hunk.after)
    lines: dict[tuple[str | None, int | None], str] = {(path, line.new): line.text for path, line in shown}
    return [
        (finding, inert(lines.get((finding.path, finding.line), "").strip()[:_LONGEST_LINE]))
        for finding in score_of(result).findings
    ]
