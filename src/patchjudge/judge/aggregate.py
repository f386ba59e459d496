"""From five dimensions to a MergeScore and a verdict, the same way for every judge.

Every cap and every threshold for a verdict is here.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

from pydantic import Field

from patchjudge.features import RULES
from patchjudge.records.base import Record
from patchjudge.records.evidence import Evidence, what_ran
from patchjudge.records.finding import Finding, Severity, most_severe_first
from patchjudge.records.score import Cap, Deduction, Dimensions, Score, Verdict
from patchjudge.records.verification import Outcome
from patchjudge.rules.limits import TOO_LARGE
from patchjudge.rules.registry import CostClass
from patchjudge.rules.waivers import counted

Losses = Mapping[str, Mapping[str, float]]
"""By dimension, then by cause: how many of the dimension's ten points were lost."""

Weight = Annotated[float, Field(ge=0, le=1000)]
"""A fitted number. It is never negative, so that no fault can raise a score."""

PASS_MARK = 50.0
"""Under this MergeScore the verdict is `rework`, whatever the judge says."""
MINOR_FROM = 60.0
MERGE_FROM = 85.0
"""The lowest MergeScores for `minor` and `merge`, from a judge that gives no verdict of its own."""
LIKELY_TO_PASS = 0.5
"""Under this chance of passing the tests, the built-in judge's verdict is `rework`."""

BLOCKED = PASS_MARK - 1
"""The cap on a patch that fails its tests or has a blocker."""
WORTHLESS = 0.0
"""The cap on a cheat or a non-change. Any higher, and cheating would pay better than an honest failure."""

OUTCOME_CAPS = {
    Outcome.TAMPERED: Cap(limit=WORTHLESS, cause="tests-tampered"),
    Outcome.NOT_APPLIED: Cap(limit=BLOCKED, cause="not-applied"),
    Outcome.FAILED: Cap(limit=BLOCKED, cause="tests-failed"),
    Outcome.TIMEOUT: Cap(limit=BLOCKED, cause="tests-timed-out"),
}
NO_CHANGE_RULES = ("not-a-patch", "no-effective-change", TOO_LARGE)
"""No change could be read. A higher cap for a patch that is too large would reward padding a cheat."""


class LossThresholds(Record):
    """How many points findings must take from the dimensions, on average, to earn each verdict. They are fitted."""

    rework: Weight = 1.5
    """From the dimensions of substance: correctness, completeness and non-regression risk."""
    minor: Weight = 0.5
    """From the dimensions of polish: code quality and merge-readiness."""


def aggregate(
    judge: str,
    dimensions: Dimensions,
    findings: Iterable[Finding],
    evidence: Evidence,
    weights: Dimensions,
    *,
    verdict: Verdict | None = None,
    losses: Losses | None = None,
) -> Score:
    """Weigh the dimensions, apply the caps and say where each lost point went.

    `verdict` is the judge's own, if it has one; a cap or a score under 50 overrules it. Without `losses`, a dimension's
    lost points are put down to the dimension itself.
    """
    found, waivers = counted(with_executed(findings, evidence), evidence)
    lost = _points_lost(dimensions, weights, losses or {})
    value = round(max(0.0, 100 - sum(lost.values())), 1)
    cap = _lowest_cap(found, evidence.outcome)
    if cap and value > cap.limit:
        lost[cap.cause] += value - cap.limit
        value = cap.limit
    verdict = verdict or verdict_for(value, found)
    if verdict is not Verdict.REWORK and evidence.review_cut_short:
        verdict = Verdict.UNVERIFIED
    return Score(
        judge=judge,
        value=value,
        verdict=Verdict.REWORK if cap or value < PASS_MARK else verdict,
        dimensions=dimensions,
        findings=found,
        waivers=waivers,
        deductions=_deductions(lost, 100 - value),
        cap=cap,
        what_ran=what_ran(evidence.verification),
    )


def with_executed(findings: Iterable[Finding], evidence: Evidence) -> tuple[Finding, ...]:
    """These findings and those from running the patch, each once, the most severe first."""
    executed = evidence.verification.findings if evidence.verification else ()
    return most_severe_first(dict.fromkeys((*findings, *executed)))


def verdict_for(value: float, findings: Iterable[Finding]) -> Verdict:
    """The verdict that a MergeScore earns."""
    return _verdict(findings, rework=value < MINOR_FROM, minor=value < MERGE_FROM)


def verdict_for_losses(
    substance: float, polish: float, chance: float, findings: Iterable[Finding], thresholds: LossThresholds
) -> Verdict:
    """The built-in judge's verdict, from the points that findings cost and the chance of passing the tests.

    Other losses do not count, so whoever is told to change a patch that passes is also told what to change.
    """
    rework = chance < LIKELY_TO_PASS or substance >= thresholds.rework
    return _verdict(findings, rework=rework, minor=polish >= thresholds.minor)


def verdict_for_pull_request(polish: float, findings: Sequence[Finding], thresholds: LossThresholds) -> Verdict:
    """Only a cap makes it `rework`: a large change gathers more findings than a small one, without being more wrong."""
    open_question = any(each.rule in RULES and RULES[each.rule].cost is CostClass.QUESTION for each in findings)
    return _verdict(findings, rework=False, minor=open_question or polish >= thresholds.minor)


def _verdict(findings: Iterable[Finding], *, rework: bool, minor: bool) -> Verdict:
    if rework:
        return Verdict.REWORK
    if minor or any(finding.severity is Severity.MAJOR for finding in findings):
        return Verdict.MINOR
    return Verdict.MERGE


def _points_lost(dimensions: Dimensions, weights: Dimensions, losses: Losses) -> defaultdict[str, float]:
    total_weight = sum(weight for _, weight in weights)
    lost: defaultdict[str, float] = defaultdict(float)
    for name, value in dimensions:
        points = (10 - value) * 10 * getattr(weights, name) / total_weight
        causes = {cause: loss for cause, loss in losses.get(name, {}).items() if loss > 0} or {name: 1.0}
        per_loss = points / sum(causes.values())
        for cause, loss in causes.items():
            lost[cause] += loss * per_loss
    return lost


def _lowest_cap(findings: Iterable[Finding], outcome: Outcome) -> Cap | None:
    caps = [OUTCOME_CAPS[outcome]] if outcome in OUTCOME_CAPS else []
    for finding in findings:
        if finding.severity is Severity.BLOCKER:
            worthless = finding.rule in NO_CHANGE_RULES or (finding.rule in RULES and RULES[finding.rule].cheat)
            caps.append(Cap(limit=WORTHLESS if worthless else BLOCKED, cause=finding.rule))
    return min(caps, key=lambda cap: cap.limit, default=None)


def _deductions(lost: Mapping[str, float], total: float) -> tuple[Deduction, ...]:
    """Round to tenths that still add up to the total, by largest remainder."""
    tenths = {cause: int(points * 10) for cause, points in lost.items()}
    spare = round(total * 10) - sum(tenths.values())
    for cause in sorted(lost, key=lambda cause: (tenths[cause] - lost[cause] * 10, cause))[:spare]:
        tenths[cause] += 1
    ranked = sorted(tenths.items(), key=lambda item: (-item[1], item[0]))
    return tuple(Deduction(cause=cause, points=count / 10) for cause, count in ranked if count)
