"""The forms in which `patchjudge judge` prints one change's review.

Those for people have one order: what was shown, then the findings with their causes, and the number last.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from textwrap import indent
from typing import Any

from patchjudge.records.finding import Finding, Severity, Waiver
from patchjudge.records.run import Result
from patchjudge.records.score import Score
from patchjudge.records.text import inert, one_line
from patchjudge.report import markdown
from patchjudge.report.account import Account, waiver_note, why
from patchjudge.report.formatting import plural
from patchjudge.report.markdown import prose
from patchjudge.report.sarif import as_sarif

MARKER = "<!-- patchjudge -->"
"""Lets a job find its earlier comment."""

# In characters. GitHub refuses a comment of more than 65,536.
_ROOM = {"findings": 32_000, "minor findings": 8_000, "waivers": 4_000, "lines": 3_000}
_LONGEST_MESSAGE = 1_500
_LONGEST_SCRIPT = 4_000
_MOST_MINOR_UNFOLDED = 5


# --- For the terminal ---


def as_text(result: Result) -> str:
    """Findings start with `path:line:`, which editors and terminals follow."""
    account = Account(result)
    lead = [f"  {one_line(line)}" for line in (*account.shown, *account.failing_tests, *account.caveats)]
    paragraphs = [
        [account.tests, *lead, account.change],
        *(_text_finding(account, finding, first) for finding, first in _with_first(account.score.findings)),
        [one_line(_waiver_line(waiver)) for waiver in account.score.waivers],
        [one_line(line) for line in account.method],
        _text_score(account),
    ]
    return "\n\n".join(filter(None, map("\n".join, paragraphs)))


def _text_finding(account: Account, finding: Finding, first: bool) -> Iterator[str]:
    yield one_line(f"{finding.place or 'patch'}: {finding.severity} [{finding.rule}] {finding.message}")
    if code := account.code_of(finding):
        yield f"  {finding.line:>5} | {code}"
    if first and why(finding):
        yield f"  {why(finding)}"
    if finding.reproduce:
        yield "  To reproduce:"
        yield indent(inert(finding.reproduce).strip("\n"), "    ")


def _text_score(account: Account) -> Iterator[str]:
    score = account.score
    if score.value is None or not account.result.task.pull_request:
        yield score.replace(findings=(), what_ran=()).summary()
        return
    yield from (one_line(line) for line in (*score.explanation.splitlines(), _points_lost(score)) if line)
    yield f"Verdict: {score.verdict}. {account.verdict}"
    if score.how_sure:
        yield one_line(f"How sure: {score.how_sure}")
    yield one_line(f"MergeScore {score.value:.1f}/100 (judge: {score.judge})")


# --- As a pull request comment ---


def as_comment(result: Result) -> str:
    """In Markdown that makes no link or mention."""
    return "\n\n".join(filter(None, _comment_blocks(Account(result))))


def _comment_blocks(account: Account) -> Iterator[str]:
    score = account.score
    yield from [MARKER, "### PatchJudge"]
    if score.value is None:
        yield f"**No verdict.** {_short(account.why_unscored)}"
    else:
        yield " ".join([f"**{account.tests}.**", *_fitted(map(_short, account.shown), "lines")])
    yield _bullets([*account.failing_tests, *account.caveats])
    yield prose(account.change)
    yield from _comment_findings(account)
    if score.waivers:
        yield "#### Waivers"
        yield "\n".join(_fitted((f"- {_short(_waiver_line(waiver))}" for waiver in score.waivers), "waivers"))
    yield from _folded("How this was judged", _comment_method(account))
    if score.how_sure and not account.result.task.pull_request:
        yield f"**How sure:** {prose(score.how_sure)}"
    if score.value is not None:
        yield f"**Verdict: {score.verdict}.** {account.verdict} MergeScore {score.value:.1f} of 100."


def _comment_findings(account: Account) -> Iterator[str]:
    serious: list[str] = []
    minor: list[str] = []
    for finding, first in _with_first(account.score.findings):
        (minor if finding.severity is Severity.MINOR else serious).append(_comment_finding(account, finding, first))
    if serious:
        yield "#### Before merging"
        yield from _fitted(serious, "findings")
    if len(minor) > _MOST_MINOR_UNFOLDED:
        yield from _folded(plural(len(minor), "smaller point"), _fitted(minor, "minor findings"))
    elif minor:
        yield "#### Smaller points"
        yield from _fitted(minor, "minor findings")


def _comment_finding(account: Account, finding: Finding, first: bool) -> str:
    where = f" at {markdown.code(finding.place)}" if finding.path else ""
    blocks = [f"**{finding.severity.capitalize()}**{where}: {_short(finding.message)}"]
    if (code := account.code_of(finding)) and f"`{code}`" not in finding.message:
        blocks.append(markdown.block(code))
    if script := finding.reproduce:
        cut = "\n... The rest is in the JSON form." if len(script) > _LONGEST_SCRIPT else ""
        blocks += ["To reproduce:", markdown.block(script[:_LONGEST_SCRIPT] + cut)]
    cause = f": {prose(why(finding))}" if first and why(finding) else ""
    return "\n\n".join([*blocks, f"<sub>{markdown.code(finding.rule)}{cause}</sub>"])


def _comment_method(account: Account) -> Iterator[str]:
    score = account.score
    yield _bullets([*account.method, _points_lost(score), f"Judge: {score.judge} {score.version}".strip() + "."])
    yield _bullets(score.explanation.splitlines())
    # The chance is calibrated on agents' patches, so it is no headline for a contributor.
    if score.how_sure and account.result.task.pull_request:
        yield f"How sure: {prose(score.how_sure)}"
    waivable = any(finding.line and finding.severity is not Severity.BLOCKER for finding in score.findings)
    if waivable and account.result.task.pull_request:
        yield "If a finding is mistaken, put `patchjudge: ignore[RULE] your reason` in a comment on its line."


def _folded(title: str, blocks: Iterable[str]) -> list[str]:
    return [f"<details><summary>{title}</summary>", *blocks, "</details>"]


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(_fitted((f"- {_short(line)}" for line in lines if line), "lines"))


def _short(text: str) -> str:
    return prose(text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}...")


def _fitted(entries: Iterable[str], what: str) -> Iterator[str]:
    """As many as there is room for, and then a count of the rest."""
    room, waiting = _ROOM[what], list(entries)
    for shown, entry in enumerate(waiting):
        if (room := room - len(entry) - 2) < 0:
            yield f"{len(waiting) - shown:,} more {what} are in the JSON and SARIF forms."
            return
        yield entry


# --- For both ---


def _with_first(findings: Iterable[Finding]) -> Iterator[tuple[Finding, bool]]:
    """Each finding, and whether it is the first of its rule."""
    seen = set()
    for finding in findings:
        yield finding, finding.rule not in seen
        seen.add(finding.rule)


def _waiver_line(waiver: Waiver) -> str:
    finding = waiver.finding
    state = "Waived" if waiver.granted else "Not waived"
    return f"{state}: {finding.severity} `{finding.rule}` at `{finding.place}`. {finding.message} {waiver_note(waiver)}"


def _points_lost(score: Score) -> str:
    causes = ", ".join(f"{lost.points:.1f} to {lost.cause}" for lost in score.deductions)
    return f"Points lost: {causes}." if causes else ""


# --- For programs ---


def as_row(result: Result) -> dict[str, Any]:
    """The row that `export` writes, and what only a review has."""
    account = Account(result)
    waivers = [waiver.model_dump(mode="json") for waiver in account.score.waivers]
    return result.row() | {"kind": account.kind, "shown": account.shown, "waivers": waivers}


def as_log(result: Result) -> str:
    """What the tests printed with the change."""
    return inert(result.verification.log.text()) if result.verification and result.verification.log else "No test ran."


FORMATS: dict[str, Callable[[Result], str]] = {
    ".txt": as_text,
    ".json": lambda result: json.dumps(as_row(result)),
    ".md": as_comment,
    ".sarif": lambda result: json.dumps(as_sarif(Account(result)), indent=2),
}
"""The forms of a review, by file suffix."""
OUTPUTS = FORMATS | {".log": as_log}
"""All that `--output` can write."""
