"""A review as a pull request comment."""

from collections.abc import Iterator

from patchjudge.records.finding import Finding
from patchjudge.records.run import Result
from patchjudge.records.score import Score
from patchjudge.report import markup
from patchjudge.report.markup import escape
from patchjudge.report.review import facts

MARKER = "<!-- patchjudge -->"
"""Lets a job find its earlier comment."""
_ROOM_FOR_FINDINGS = 40_000
"""Characters. GitHub refuses a comment of more than 65,536."""
_LONGEST_PARAGRAPH = 1_500
_LONGEST_DETAIL = 600


def as_comment(result: Result) -> str:
    return "\n\n".join(filter(None, _blocks(result)))


def _blocks(result: Result) -> Iterator[str]:
    score = facts.score_of(result)
    yield MARKER
    if score.value is None or score.verdict is None:
        yield from ["### PatchJudge: unscored", escape(score.summary()[:_LONGEST_PARAGRAPH]), *_what_ran(result)]
        return
    yield f"### PatchJudge: {score.verdict}, {score.value:.1f} of 100"
    cap = f" Capped at {score.cap.limit:g} by {score.cap.cause}." if score.cap else ""
    yield escape(f"{facts.MEANINGS[score.verdict].capitalize()}.{cap} {facts.change(result)}.")
    yield escape(f"Tests: {facts.tests(result)}.")
    yield "\n".join(f"- {escape(detail[:300])}" for detail in facts.test_details(result))
    yield from _what_ran(result)
    room, findings = _ROOM_FOR_FINDINGS, facts.quoted(result)
    for shown, entry in enumerate(_finding(finding, code) for finding, code in findings):
        if (room := room - len(entry)) < 0:
            yield f"{len(findings) - shown:,} more findings are in the JSON and SARIF forms."
            break
        yield entry
    yield from _breakdown(score)


def _what_ran(result: Result) -> Iterator[str]:
    yield escape(facts.ran(result))
    yield "\n".join(f"- {escape(detail[:_LONGEST_DETAIL])}" for detail in facts.check_details(result))


def _finding(finding: Finding, code: str) -> str:
    where = f" at {escape(finding.place)}" if finding.path else ""
    title = f"**{finding.severity}** {escape(finding.rule)}{where}: {escape(finding.message)}"
    return "\n\n".join([title, *(markup.block(text) for text in (code, finding.reproduce) if text)])


def _breakdown(score: Score) -> Iterator[str]:
    yield "<details><summary>Where the points went</summary>"
    if score.dimensions:
        rows = [[name.replace("_", " ").capitalize(), f"{value:.1f}"] for name, value in score.dimensions]
        yield markup.table(["Dimension", "Of 10"], rows)
    if score.deductions:
        yield markup.table(["Cause", "Points lost"], [[lost.cause, f"{lost.points:.1f}"] for lost in score.deductions])
    yield escape(score.explanation[:_LONGEST_PARAGRAPH])
    yield escape(f"Judge: {score.judge} {score.version}. Evidence: {', '.join(score.evidence_used)}.")
    yield "</details>"
