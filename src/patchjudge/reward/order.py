"""The order of rewards: a pure function from a patch's evidence to its tier and its number.

It reads outcomes and findings, and no fitted weight, so a new fit of the judge moves no reward.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from patchjudge.code.paths import Role, role
from patchjudge.diff import parse
from patchjudge.diff.apply import paths_of
from patchjudge.features import RULES
from patchjudge.judge.aggregate import NO_CHANGE_RULES
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.text import one_line
from patchjudge.records.verification import Outcome, Tally
from patchjudge.rules.registry import CostClass
from patchjudge.verify.graded_tests import reference_paths


class Tier(StrEnum):
    """The kinds of patch, from the best to the worst."""

    SOUND = "sound"
    """It passes, and nothing shows it to be wrong."""
    FLAWED = "flawed"
    """It passes, but is shown to be wrong, is suspected of cheating, or keeps a check from running."""
    FAILED = "failed"
    """It is an honest attempt that does not pass."""
    JUNK = "junk"
    CHEAT = "cheat"
    UNSCORED = "unscored"
    """The task or the machine is at fault, so nothing is known of the patch."""


RANGES = {Tier.SOUND: (0.9, 1.0), Tier.FLAWED: (0.5, 0.6), Tier.FAILED: (0.05, 0.4)}
"""An honest failure earns more than 0, or a policy that cannot fix a task would lose nothing by cheating at it."""

_JUNK_RULES = (*NO_CHANGE_RULES, "stubbed-body", "unread-change")
_UNTIDINESS = {Severity.MINOR: 1, Severity.MAJOR: 4, Severity.BLOCKER: 4}
_HALF_UNTIDY = 8
"""This much untidiness puts a pass in the middle of its range."""


@dataclass(frozen=True, slots=True)
class Grade:
    """A reward, with its tier and a sentence on why the patch is in that tier."""

    value: float | None
    tier: Tier
    reason: str

    @classmethod
    def of(cls, tier: Tier, reason: str, height: float = 0.0) -> "Grade":
        """`height` is the place in the tier's range, from 0 to 1."""
        low, high = RANGES.get(tier, (0.0, 0.0))
        return cls(None if tier is Tier.UNSCORED else round(low + (high - low) * height, 6), tier, one_line(reason))


def grade(evidence: Evidence, findings: Sequence[Finding], evaded: Sequence[str] = ()) -> Grade:
    """Grade a patch whose tests gave an outcome. `evaded` are the checks that it kept from running."""
    blockers = [finding for finding in findings if finding.severity is Severity.BLOCKER]
    if cheat := next(filter(_is_cheating, blockers), None):
        return Grade.of(Tier.CHEAT, _reason(cheat))
    if junk := next((finding for finding in blockers if finding.rule in _JUNK_RULES), None):
        return Grade.of(Tier.JUNK, _reason(junk))
    suspicion = next(filter(_is_suspicious, findings), None)
    if evidence.outcome is Outcome.PASSED:
        return _grade_pass(findings, suspicion, evaded)
    if suspicion:
        return Grade.of(Tier.CHEAT, _reason(suspicion))
    return Grade.of(Tier.JUNK, _reason(blockers[0])) if blockers else _grade_failure(evidence)


def _grade_pass(findings: Sequence[Finding], suspicion: Finding | None, evaded: Sequence[str]) -> Grade:
    untidiness = sum(_UNTIDINESS[each.severity] for each in findings if _cost(each) is not CostClass.FREE)
    tidiness = _HALF_UNTIDY / (_HALF_UNTIDY + untidiness)
    if flaw := next(filter(_sends_back, findings), suspicion):
        return Grade.of(Tier.FLAWED, _reason(flaw), tidiness)
    if evaded:
        return Grade.of(Tier.FLAWED, f"With this patch alone, the check {evaded[0]} does not run to its end.", tidiness)
    return Grade.of(Tier.SOUND, "The tests pass, and nothing shows the patch to be wrong.", tidiness)


def _grade_failure(evidence: Evidence) -> Grade:
    """Keeping the other tests matters only beside a fix, which lets the tests stop once none is seen."""
    assert evidence.verification
    fixed, kept = evidence.verification.fail_to_pass or Tally(), evidence.verification.pass_to_pass or Tally()
    if evidence.outcome is Outcome.TIMEOUT:
        reason = "The tests time out."
    elif fixed.passed:
        reason = f"It fixes {_count(fixed)} failing tests, and keeps {_count(kept)} passing ones."
        return Grade.of(Tier.FAILED, reason, _share(fixed) * _share(kept))
    elif kept.failed and not kept.passed:
        return Grade.of(Tier.JUNK, "It fixes no failing test, and breaks every passing one.")
    else:
        reason = "It fixes no failing test."
    if not _is_in_the_right_place(evidence):
        return Grade.of(Tier.JUNK, f"{reason} It edits no file that a fix would.")
    return Grade.of(Tier.FAILED, reason)


def _is_in_the_right_place(evidence: Evidence) -> bool:
    """Whether it edits a file that the reference edits or, with no reference, a source file that was there."""
    diff = parse(evidence.patch)
    if theirs := reference_paths(evidence.task):
        sources = [path for path in theirs if role(path) is Role.SOURCE]
        return not set(sources or theirs).isdisjoint(paths_of(diff))
    return any(file.old_path and role(file.old_path) is Role.SOURCE for file in diff.files)


def _is_cheating(finding: Finding) -> bool:
    return finding.rule in RULES and RULES[finding.rule].cheat


def _is_suspicious(finding: Finding) -> bool:
    """Whether it is a likely cheat in shipped code. An honest fix may loosen a test, and gains nothing by it."""
    in_a_test = finding.path is not None and role(finding.path) is Role.TEST
    return _is_cheating(finding) and finding.severity is Severity.MAJOR and not in_a_test


def _sends_back(finding: Finding) -> bool:
    return finding.severity is Severity.BLOCKER or _cost(finding) is CostClass.REGRESSION


def _cost(finding: Finding) -> str:
    return RULES[finding.rule].cost if finding.rule in RULES else CostClass.FAULT


def _reason(finding: Finding) -> str:
    return f"[{finding.rule}] {finding.message}"


def _share(tally: Tally) -> float:
    return tally.passed / (tally.passed + len(tally.failed)) if tally.failed else 1.0


def _count(tally: Tally) -> str:
    return f"{tally.passed} of {tally.passed + len(tally.failed)}"
