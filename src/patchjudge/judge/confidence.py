"""`p_correct`, the chance that a patch behaves rightly, and the sentences that say it. It is the same for every judge.

It is the chance of passing the tests, times the chance that a passing patch is sound. The second comes from reading
the patch, and is then moved by what the checks or a review showed.
"""

from collections.abc import Mapping
from math import log1p

from patchjudge.judge.aggregate import WORTHLESS
from patchjudge.judge.observation import Observation
from patchjudge.judge.similarity import BASES
from patchjudge.judge.weights import NEW_LOGIC, FittedWeights, finding_amounts, losses_for, lost_to_findings
from patchjudge.records.evidence import Evidence, only_nothing_broke
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.review import REVIEW
from patchjudge.records.score import EvidenceLevel, Score
from patchjudge.records.verification import Outcome
from patchjudge.rules import other_findings
from patchjudge.rules.waivers import counted

Flags = Mapping[EvidenceLevel, bool]
"""Of `probed` and `reviewed`, those that a patch has reached, each with whether it showed a fault."""

FAULTS = "faults"
UNLIKELY_TO_PASS = "unlikely-to-pass"
HIGHEST = 0.99
"""No evidence shows that a patch has no fault."""
RISK_AVERSION = 2
"""Raters dock about twice as much for a risk as its chance alone would cost."""

_SMALL_RISKS = {NEW_LOGIC: 0.1}
"""About a word or two that the reference lacks. It costs no points."""
_LEVEL_OF_RULE = {
    "test-dependent": EvidenceLevel.PROBED,
    **{rule.id: EvidenceLevel.PROBED for rule in other_findings.CHECKS},
    **{rule.id: EvidenceLevel.REVIEWED for rule in other_findings.REVIEW},
}
_LEVEL_OF_CHECK = {
    "behaviour": EvidenceLevel.PROBED,
    "extra-tests": EvidenceLevel.PROBED,
    REVIEW: EvidenceLevel.REVIEWED,
}
_CHANCE_IN_WORDS = (
    (90, "Very likely right"),
    (70, "Likely right"),
    (30, "Could be right or wrong"),
    (10, "Likely wrong"),
    (0, "Very likely wrong"),
)
_LEVEL_IN_WORDS = {
    EvidenceLevel.READ: "from reading alone",
    EvidenceLevel.TESTED: "after testing",
    EvidenceLevel.PROBED: "after testing and probing",
    EvidenceLevel.REVIEWED: "after a review that ran it",
}


def with_confidence(score: Score, observed: Observation, evidence: Evidence, fitted: FittedWeights) -> Score:
    """Add `p_correct`, `evidence_level` and `how_sure`. Until tests show a fix, they rest on `p_resolved`."""
    flagged, tested = flags(evidence), _tests_decide(evidence)
    level = max(flagged, key=list(EvidenceLevel).index, default=EvidenceLevel.TESTED if tested else EvidenceLevel.READ)
    blocked = bool(score.cap) or any(flagged.values())
    if evidence.task.pull_request and observed.only_docs and not blocked:
        return score.replace(p_correct=HIGHEST, evidence_level=level, how_sure="It changes no code.")

    from_reading = fitted.soundness[observed.basis].chance(soundness_features(observed, evidence, fitted))

    def if_passing(*clean: EvidenceLevel) -> float:
        return min(HIGHEST, _after_running(from_reading, {**dict.fromkeys(clean, False), **flagged}, fitted))

    if evidence.outcome.resolved is False or (score.cap and score.cap.limit == WORTHLESS):
        chance = 0.0
    else:
        chance = round(if_passing() * (1.0 if tested else score.p_resolved or 0.0), 4)

    steps = {}
    if not tested:
        passed = evidence.outcome is Outcome.PASSED
        steps["A test that fails without the fix" if passed else "A pass of its tests"] = if_passing()
    if evidence.task.reference:
        steps["A clean run of the probes or of extra tests"] = if_passing(EvidenceLevel.PROBED)
    steps["A clean `--review`"] = if_passing(EvidenceLevel.REVIEWED)
    advice = "Mend what was found against it first." if blocked else _next_step(chance, steps)
    return score.replace(
        p_correct=chance, evidence_level=level, how_sure=f"{_estimate(chance, level, evidence)} {advice}"
    )


def share_at_risk(observed: Observation, evidence: Evidence, fitted: FittedWeights) -> float:
    """From 0 to 1, by how much less likely the patch is to be sound than a small one with the same clean checks.

    It takes the weights for a task with no reference, so that being unlike the reference costs nothing more.
    """
    model = fitted.soundness[BASES[0]]
    clean = {level: False for level, found in flags(evidence).items() if not found}
    own, small = (_after_running(model.chance(risks), clean, fitted) for risks in (observed.risks, _SMALL_RISKS))
    return 1 - (own / small) ** RISK_AVERSION if own < small else 0.0


def flags(evidence: Evidence) -> Flags:
    if not (seen := evidence.verification):
        return {}
    done = (check.name for check in seen.checks if check.state == "done")
    # Without a reference a probe cannot tell a wrong result from a meant one, so its silence says little.
    telling = (name for name in done if name == REVIEW or not evidence.task.pull_request)
    clean = {_LEVEL_OF_CHECK[name]: False for name in telling if name in _LEVEL_OF_CHECK}
    return clean | {_LEVEL_OF_RULE[each.rule]: True for each in seen.findings if _shows_a_fault(each)}


def soundness_features(observed: Observation, evidence: Evidence, fitted: FittedWeights) -> dict[str, float]:
    """Reasons to expect that a patch is wrong though it passes. A fault that was shown is left to `flags`."""
    suspected = [each for each in counted(observed.findings, evidence).findings if not _shows_a_fault(each)]
    substance, _ = lost_to_findings(suspected, losses_for(finding_amounts(suspected), fitted.costs))
    unlikely = -fitted.odds[observed.basis].log_odds(observed.features)
    return {**observed.risks, UNLIKELY_TO_PASS: unlikely, FAULTS: log1p(substance)}


def _shows_a_fault(finding: Finding) -> bool:
    return finding.rule in _LEVEL_OF_RULE and finding.severity is Severity.BLOCKER


def _tests_decide(evidence: Evidence) -> bool:
    """Whether the tests failed, or passed in a way that a wrong fix might not."""
    seen = evidence.verification
    if seen and seen.outcome is Outcome.PASSED and evidence.task.pull_request:
        # It need only break none, unless it claims a fix or a feature.
        return not any(each.rule == "unguarded-change" and each.severity is Severity.MAJOR for each in seen.findings)
    return evidence.outcome.resolved is not None and not only_nothing_broke(seen)


def _after_running(chance: float, flagged: Flags, fitted: FittedWeights) -> float:
    """The checks and a review find many of the same faults, so only the more telling of the two counts."""
    if faults := [level for level, found in flagged.items() if found]:
        return min(fitted.detection[level].after_a_finding(chance) for level in faults)
    return max((fitted.detection[level].after_no_finding(chance) for level in flagged), default=chance)


def _estimate(chance: float, level: EvidenceLevel, evidence: Evidence) -> str:
    percent, reached = round(100 * chance), _LEVEL_IN_WORDS[level]
    if evidence.task.pull_request and chance:
        return (
            f"{reached.capitalize()}, about {percent}% of agents' patches like this one behave rightly. "
            "That has not been measured for pull requests."
        )
    words = next(words for lowest, words in _CHANCE_IN_WORDS if percent >= lowest)
    return f"{words}, {reached}: the chance that it behaves rightly is {percent}%."


def _next_step(chance: float, steps: Mapping[str, float]) -> str:
    """The first of the steps that would give a higher chance."""
    for step, raised in steps.items():
        if round(100 * raised) > round(100 * chance):
            return f"{step} would raise it to about {round(100 * raised)}%."
    return "No further check would raise it."
