"""A judge's answer, or its reason for having none."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from patchjudge.records.attempt import Restoration
from patchjudge.records.base import Record, now
from patchjudge.records.errors import Failure
from patchjudge.records.evidence import details, has_test_outcome, in_brief
from patchjudge.records.finding import RANK, Finding, Severity, Waiver
from patchjudge.records.model import Usage
from patchjudge.records.text import one_line
from patchjudge.records.verification import Check

BUILTIN = "builtin"


class Verdict(StrEnum):
    """What a maintainer should do with a patch."""

    MERGE = "merge"
    MINOR = "minor"
    REWORK = "rework"
    UNVERIFIED = "unverified"
    """Nothing sends the patch back, but its tests or checks have not run to the end."""


DECIDED = (Verdict.MERGE, Verdict.MINOR, Verdict.REWORK)
"""The verdicts that say what to do with a patch, and so the only ones that a rating can have."""


class EvidenceLevel(StrEnum):
    """The most that was done to learn whether a patch behaves rightly, from least to most."""

    READ = "read"
    TESTED = "tested"
    PROBED = "probed"
    REVIEWED = "reviewed"


class Dimensions(Record):
    """The five qualities of a patch, each from 0 to 10, where 10 is best. It also holds their weights."""

    correctness: float
    completeness: float
    code_quality: float
    non_regression_risk: float
    merge_readiness: float

    def weighted(self, weights: "Dimensions") -> float:
        """The weighted mean, on the MergeScore's scale of 0 to 100."""
        total = sum(value * getattr(weights, name) for name, value in self)
        return float(10 * total / sum(weight for _, weight in weights))


class Deduction(Record):
    """MergeScore points lost to one rule, to the tests, or to a risk."""

    cause: str
    points: float


class Cap(Record):
    """The most that a patch can score, and the rule or test outcome that says so."""

    limit: float
    cause: str


class Score(Record):
    """The result of a judge or a custom scorer for one patch.

    When there is no score, `value` is None and `unscored_reason` says why.
    """

    judge: str
    """`builtin`, a model's name, or a custom scorer's."""
    version: str = ""
    """The version of the rules, rubric and weights. Scores of different versions are not comparable."""
    value: float | None
    """The MergeScore, or a custom scorer's number. None when unscored."""
    unscored_reason: str | None = None
    failure: Failure | None = None
    verdict: Verdict | None = None
    p_resolved: float | None = None
    """The chance that the patch passes the hidden tests, estimated without their outcome."""
    p_correct: float | None = None
    """The chance that the patch behaves rightly, given all the evidence, tests included."""
    evidence_level: EvidenceLevel | None = None
    """None, like `p_correct`, for a custom scorer and in scores of release 0.1.0."""
    how_sure: str = ""
    """Those two in whole sentences, with what would raise the chance. It has no heading of its own."""
    dimensions: Dimensions | None = None
    findings: tuple[Finding, ...] = ()
    waivers: tuple[Waiver, ...] = ()
    deductions: tuple[Deduction, ...] = ()
    cap: Cap | None = None
    evidence_used: tuple[str, ...] = ()
    what_ran: tuple[Check, ...] = ()
    """The tests and checks behind the verdict, each with its state."""
    explanation: str = ""
    """A model's reasoning, a scorer's note, or a person's reason for an override."""
    spread: float | None = None
    """The gap in points between a model's best and worst review, when it gave several."""
    usage: Usage | None = None
    restoration: Restoration | None = None
    author: str | None = None
    """The person who overrode the judge, if one did."""
    time: datetime = Field(default_factory=now)

    @property
    def merge_score(self) -> float | None:
        return self.value

    @classmethod
    def unscored(cls, judge: str, reason: str, failure: Failure | None = None) -> "Score":
        return cls(judge=judge, value=None, unscored_reason=reason, failure=failure)

    def has(self, severity: Severity) -> bool:
        """Whether a finding is that severe, or worse. Whatever caps the score counts as a blocker."""
        return self.cap is not None or any(RANK[finding.severity] <= RANK[severity] for finding in self.findings)

    def summary(self) -> str:
        """The score and its reasons as plain text that is safe to print."""
        if self.value is None:
            cause = f": {self.failure.message}" if self.failure else ""
            return one_line(f"Unscored by {self.judge} ({self.unscored_reason}){cause}")
        title = f"MergeScore {self.value:.1f}/100: {self.verdict}" if self.verdict else f"Score {self.value:g}"
        sections = {
            one_line(f"{title} (judge: {self.judge})"): self._facts(),
            "Checks": [one_line(detail) for detail in details(self.what_ran)],
            "Dimensions": [f"{value:4.1f} {name.replace('_', ' ')}" for name, value in self.dimensions or ()],
            "Points lost": [f"{lost.points:4.1f} {one_line(lost.cause)}" for lost in self.deductions],
            "Findings": [_describe(finding) for finding in self.findings],
        }
        shown = [(head, lines) for index, (head, lines) in enumerate(sections.items()) if lines or not index]
        return "\n".join("\n  ".join([head, *lines]) for head, lines in shown)

    def _facts(self) -> list[str]:
        # The estimate ignores the tests, so beside their outcome it would only mislead.
        tested = has_test_outcome(self.what_ran) or "test_outcome" in self.evidence_used
        chance = None if tested else self.p_resolved
        facts = [
            self.verdict is Verdict.UNVERIFIED and "Nothing sends it back, but it has not been shown to work.",
            self.how_sure and f"How sure: {self.how_sure}",
            self.what_ran and in_brief(self.what_ran),
            self.cap and f"Capped at {self.cap.limit:g} by {self.cap.cause}",
            chance is not None and f"Chance of passing, judged without running tests: {chance:.0%}",
            self.evidence_used and f"Evidence: {', '.join(self.evidence_used)}",
            self.explanation,
        ]
        return [one_line(fact) for fact in facts if isinstance(fact, str) and fact]


def _describe(finding: Finding) -> str:
    return one_line(f"{finding.severity} {finding.place} [{finding.rule}] {finding.message}")
