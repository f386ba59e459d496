"""Which of a pull request's findings count, once the project's settings and the waivers in its code are applied.

The settings come from the base commit, so they are the maintainers' word. A waiver is the contributor's, so it is
always shown, and it cannot lift a blocker, a cheat or a fault that was seen by running the code.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from patchjudge import diff
from patchjudge.code.change import text
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Finding, Severity, Waiver, most_severe_first
from patchjudge.rules import RULES
from patchjudge.rules.context import path_matcher
from patchjudge.rules.limits import TOO_LARGE

_WAIVER = re.compile(r"patchjudge: ?ignore\[([\w, -]{1,200})\][ :-]*(.{0,300})")
_ONLY_A_COMMENT = re.compile(r"\W*patchjudge:")
_COMMENT_END = re.compile(r"(\*/|-->)\W*$")
_UNREAD = (TOO_LARGE, "not-a-patch")


class Counted(NamedTuple):
    """The findings that count, the most severe first, and each waiver that was asked for."""

    findings: tuple[Finding, ...]
    waivers: tuple[Waiver, ...] = ()


def counted(findings: Iterable[Finding], evidence: Evidence) -> Counted:
    """An attempt at an issue has no settings and no waivers, so all of its findings count."""
    if not evidence.task.pull_request:
        return Counted(tuple(findings))
    adjusted, lines = list(_adjusted(findings, evidence)), _lines_with_waivers(evidence)
    waivers = [
        Waiver(finding=finding, reason=reason, granted=_can_be_waived(finding, evidence))
        for finding in adjusted
        if (reason := _reason(finding, lines)) is not None
    ]
    waived = {waiver.finding for waiver in waivers if waiver.granted}
    return Counted(most_severe_first(each for each in adjusted if each not in waived), tuple(waivers))


def is_adjustable(rule: str) -> bool:
    """Whether a project may turn the rule off or change its severity."""
    return rule not in _UNREAD and not RULES[rule].reveals_outcome


def _adjusted(findings: Iterable[Finding], evidence: Evidence) -> Iterator[Finding]:
    settings = evidence.task.project_settings
    is_excluded = path_matcher(settings.exclude)
    for finding in findings:
        level = settings.rules.get(finding.rule, finding.severity)
        excluded = finding.path and is_excluded(finding.path) and not _is_shown_fault(finding, evidence)
        if level != "off" and not excluded:
            yield finding.replace(severity=Severity(level))


def _can_be_waived(finding: Finding, evidence: Evidence) -> bool:
    cheat = finding.rule in RULES and RULES[finding.rule].cheat
    return not (cheat or finding.severity is Severity.BLOCKER or _is_shown_fault(finding, evidence))


def _is_shown_fault(finding: Finding, evidence: Evidence) -> bool:
    executed = evidence.verification.findings if evidence.verification else ()
    ran = bool(finding.reproduce) or any(each.rule == finding.rule for each in executed)
    return ran and finding.severity is not Severity.MINOR


def _lines_with_waivers(evidence: Evidence) -> dict[tuple[str, int], str]:
    """By path and line number, from the whole files where they are at hand, and otherwise from the hunks."""
    files = {
        file.path: {line.new: line.text for hunk in file.hunks for line in hunk.after}
        for file in (diff.net_change(evidence).files if b"patchjudge:" in evidence.patch else ())
    }
    for touched in evidence.verification.files if evidence.verification else ():
        if "patchjudge:" in (content := text(touched.after) or ""):
            files[touched.path] = dict(enumerate(content.split("\n"), 1))
    return {
        (path, number): line for path, lines in files.items() for number, line in lines.items() if "patchjudge:" in line
    }


def _reason(finding: Finding, lines: dict[tuple[str, int], str]) -> str | None:
    """The reason in a waiver on the finding's line, or alone on the line above. None if there is no such waiver."""
    if not (finding.path and finding.line):
        return None
    above, own = (lines.get((finding.path, number), "") for number in (finding.line - 1, finding.line))
    for line in (own, above if _ONLY_A_COMMENT.match(above) else ""):
        if (found := _WAIVER.search(line)) and finding.rule in found[1].replace(",", " ").split():
            return _COMMENT_END.sub("", found[2]).strip()
    return None
