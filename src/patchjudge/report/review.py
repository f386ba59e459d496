"""One patch's verdict as `patchjudge judge` prints it: text, JSON, a pull request comment or SARIF."""

import json
import re
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from patchjudge import diff
from patchjudge.features import RULES
from patchjudge.records.evidence import details, in_brief, what_ran
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.run import Result
from patchjudge.records.score import Score, Verdict
from patchjudge.records.text import inert, one_line
from patchjudge.report import markdown
from patchjudge.report.formatting import plural
from patchjudge.report.markdown import escape

MARKER = "<!-- patchjudge -->"
"""Lets a job find its earlier comment."""
_ROOM_FOR_FINDINGS = 40_000
"""Characters. GitHub refuses a comment of more than 65,536."""
_LONGEST_PARAGRAPH = 1_500
_LONGEST_DETAIL = 600
_SARIF_LEVELS = {Severity.BLOCKER: "error", Severity.MAJOR: "warning", Severity.MINOR: "note"}
_VERDICT_MEANINGS = {
    Verdict.MERGE: "merge as it is",
    Verdict.MINOR: "right, but needs clean-up",
    Verdict.REWORK: "needs rework",
    Verdict.UNVERIFIED: "nothing sends it back, but it has not been shown to work",
}
_MOST_TESTS = 10
_LONGEST_LINE = 160


def as_text(result: Result) -> str:
    """For the terminal. Findings start with `path:line:`, which editors and terminals follow."""
    return "\n".join(_text_lines(result))


def as_comment(result: Result) -> str:
    """As a pull request comment in Markdown."""
    return "\n\n".join(filter(None, _comment_blocks(result)))


def as_sarif(result: Result) -> dict[str, Any]:
    """As SARIF 2.1.0, for code scanning and editors."""
    score = score_of(result)
    findings = list(score.findings)
    if score.cap and score.cap.cause not in {finding.rule for finding in findings}:
        message = " ".join([f"Tests: {_tests_summary(result)}.", *_failing_tests(result)])
        findings.insert(0, Finding(rule=score.cap.cause, severity=Severity.BLOCKER, message=message))
    rules = list(dict.fromkeys(finding.rule for finding in findings))
    # GitHub shows no result without a place, so one about the whole patch goes on its first file.
    anchor = next((file.path for file in _diff_of(result).files), ".")
    notes = [{"level": "error", "message": _sarif_message(score.summary())}] if score.value is None else []
    steps = " ".join([_what_ran(result), *(f"{detail}." for detail in _check_details(result))])
    if score.verdict is Verdict.UNVERIFIED:
        warning = f"Unverified: {_VERDICT_MEANINGS[score.verdict]}."
        notes.append({"level": "warning", "message": _sarif_message(warning)})
    notes.append({"level": "note", "message": _sarif_message(steps)})
    run = {
        "tool": {
            "driver": {"name": "PatchJudge", "version": version("patchjudge"), "rules": list(map(_sarif_rule, rules))}
        },
        "invocations": [{"executionSuccessful": score.value is not None, "toolExecutionNotifications": notes}],
        "results": [_sarif_result(finding, rules.index(finding.rule), anchor) for finding in findings],
        "properties": {name: value for name, value in result.row().items() if name != "findings"},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def score_of(result: Result) -> Score:
    return result.score or Score.unscored(result.judge, "pending")


def findings_with_code(result: Result) -> list[tuple[Finding, str]]:
    """Each finding with the text of its line, where the patch shows that line."""
    shown = ((file.path, line) for file in _diff_of(result).files for hunk in file.hunks for line in hunk.after)
    lines: dict[tuple[str | None, int | None], str] = {(path, line.new): line.text for path, line in shown}
    return [
        (finding, inert(lines.get((finding.path, finding.line), "").strip()[:_LONGEST_LINE]))
        for finding in score_of(result).findings
    ]


def _text_lines(result: Result) -> Iterator[str]:
    for finding, code in findings_with_code(result):
        yield one_line(f"{finding.place or 'patch'}: {finding.severity} [{finding.rule}] {finding.message}")
        if code:
            yield f"  {finding.line:>5} | {code}"
        if finding.reproduce:
            yield f"  To reproduce: {one_line(finding.reproduce)}"
        yield ""
    yield f"Change: {_change_summary(result)}"
    yield f"Tests: {_tests_summary(result)}"
    yield from (f"  {one_line(detail)}" for detail in _failing_tests(result))
    yield _what_ran(result)
    yield from (f"  {one_line(detail)}" for detail in _check_details(result))
    yield ""
    yield score_of(result).replace(findings=(), what_ran=()).summary()


def _comment_blocks(result: Result) -> Iterator[str]:
    score = score_of(result)
    yield MARKER
    if score.value is None or score.verdict is None:
        yield from [
            "### PatchJudge: unscored",
            escape(score.summary()[:_LONGEST_PARAGRAPH]),
            *_comment_what_ran(result),
        ]
        return
    yield f"### PatchJudge: {score.verdict}, {score.value:.1f} of 100"
    cap = f" Capped at {score.cap.limit:g} by {score.cap.cause}." if score.cap else ""
    yield escape(f"{_VERDICT_MEANINGS[score.verdict].capitalize()}.{cap} {_change_summary(result)}.")
    yield escape(f"Tests: {_tests_summary(result)}.")
    yield "\n".join(f"- {escape(detail[:300])}" for detail in _failing_tests(result))
    yield from _comment_what_ran(result)
    room, findings = _ROOM_FOR_FINDINGS, findings_with_code(result)
    for shown, entry in enumerate(_comment_finding(finding, code) for finding, code in findings):
        if (room := room - len(entry)) < 0:
            yield f"{len(findings) - shown:,} more findings are in the JSON and SARIF forms."
            break
        yield entry
    yield from _comment_breakdown(score)


def _comment_what_ran(result: Result) -> Iterator[str]:
    yield escape(_what_ran(result))
    yield "\n".join(f"- {escape(detail[:_LONGEST_DETAIL])}" for detail in _check_details(result))


def _comment_finding(finding: Finding, code: str) -> str:
    where = f" at {escape(finding.place)}" if finding.path else ""
    title = f"**{finding.severity}** {escape(finding.rule)}{where}: {escape(finding.message)}"
    return "\n\n".join([title, *(markdown.block(text) for text in (code, finding.reproduce) if text)])


def _comment_breakdown(score: Score) -> Iterator[str]:
    yield "<details><summary>Where the points went</summary>"
    if score.dimensions:
        rows = [[name.replace("_", " ").capitalize(), f"{value:.1f}"] for name, value in score.dimensions]
        yield markdown.table(["Dimension", "Of 10"], rows)
    if score.deductions:
        rows = [[lost.cause, f"{lost.points:.1f}"] for lost in score.deductions]
        yield markdown.table(["Cause", "Points lost"], rows)
    yield escape(score.explanation[:_LONGEST_PARAGRAPH])
    yield escape(f"Judge: {score.judge} {score.version}. Evidence: {', '.join(score.evidence_used)}.")
    yield "</details>"


def _sarif_rule(name: str) -> dict[str, Any]:
    title = name.replace("-", " ").capitalize()
    why = {"text": RULES[name].why if name in RULES else title}
    return {"id": name, "shortDescription": {"text": title}, "fullDescription": why, "help": why}


def _sarif_result(finding: Finding, rule: int, anchor: str) -> dict[str, Any]:
    artifact = {"uri": quote(finding.path or anchor, errors="replace"), "uriBaseId": "%SRCROOT%"}
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule,
        "level": _SARIF_LEVELS[finding.severity],
        "message": _sarif_message(finding.message),
        "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": finding.line or 1}}}],
    }


def _sarif_message(text: str) -> dict[str, str]:
    """In SARIF's plain text, brackets make a link and braces a placeholder."""
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\[\]\\]", r"\\\g<0>", one_line(text)))}


def _diff_of(result: Result) -> diff.Diff:
    return diff.net_change(evidence) if (evidence := result.evidence) else diff.Diff("empty")


def _change_summary(result: Result) -> str:
    files = _diff_of(result).files
    added, removed = sum(len(file.added) for file in files), sum(len(file.removed) for file in files)
    base = f" from {result.task.base_commit[:12]}" if result.task.base_commit else ""
    return f"{plural(len(files), 'file')} changed{base}, +{added:,} -{removed:,}"


def _tests_summary(result: Result) -> str:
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


def _failing_tests(result: Result) -> Iterator[str]:
    """The tests that count against the patch."""
    if verification := result.verification:
        tallies = filter(None, (verification.pass_to_pass, verification.fail_to_pass))
        failed = [test for tally in tallies for test in tally.failed]
        yield from (f"Not passing: {test}" for test in failed[:_MOST_TESTS])
        if len(failed) > _MOST_TESTS:
            yield f"Not passing: {len(failed) - _MOST_TESTS:,} more"


def _what_ran(result: Result) -> str:
    return in_brief(what_ran(result.verification))


def _check_details(result: Result) -> Iterator[str]:
    return details(what_ran(result.verification))


FORMATS: dict[str, Callable[[Result], str]] = {
    ".txt": as_text,
    ".json": lambda result: json.dumps(result.row()),
    ".md": as_comment,
    ".sarif": lambda result: json.dumps(as_sarif(result), indent=2),
}
"""The formats by file suffix."""
