"""The default judge: deterministic, offline and free."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log1p
from pathlib import PurePosixPath

from patchjudge import features
from patchjudge.code.paths import Role, role
from patchjudge.features.signals import core_files
from patchjudge.judge import costs, similarity
from patchjudge.judge.aggregate import NO_CHANGE_RULES, OUTCOME_CAPS, Losses, aggregate, with_executed
from patchjudge.judge.weights import FittedWeights
from patchjudge.judge.workers import WorkerPool, Workers, cores
from patchjudge.records.base import digest
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.score import BUILTIN, Score, Verdict
from patchjudge.records.settings import Settings
from patchjudge.records.verification import PART_OF_TESTING, Outcome
from patchjudge.rules.effect import has_effect

VERSION = "2"
"""Raise it whenever the arithmetic from findings to a score changes."""
MAY_FAIL = "may-fail-tests"
TRUST_WITHOUT_REFERENCE = 0.5
"""The share of its doubt that is held against a patch when the estimate is too weak to send one back alone."""
_CHUNK_SIZE = 64
"""Patches sent to a worker process at a time. A batch no larger is done before a process could start."""
_PROSE = ("", ".md", ".mdx", ".rst", ".adoc", ".rdoc", ".txt")
_HOPELESS = (*NO_CHANGE_RULES, "does-not-parse")


@dataclass(frozen=True, slots=True)
class Observation:
    """All that the judge sees in a patch before any weight is applied."""

    findings: tuple[Finding, ...]
    basis: str
    doubts: dict[str, float]
    signals: dict[str, float]
    """Those that cost points whatever the tests say."""
    hopeless: bool
    """On reading, no test that failed before can pass now."""
    only_docs: bool
    """It changes no code, so there is nothing for a test to show."""

    @property
    def amounts(self) -> dict[str, float]:
        return costs.amounts(self.findings) | self.signals


def observe(analysis: features.Analysis, evidence: Evidence) -> Observation:
    compared = similarity.compare(analysis.subject, evidence.task)
    signals = {costs.NEW_LOGIC: compared.new_logic, costs.CORE_FILES: log1p(core_files(analysis.subject))}
    findings = with_executed(analysis.findings, evidence)
    only_docs = all(_is_prose(path) for file in analysis.diff.files for path in (file.old_path, file.new_path) if path)
    return Observation(findings, compared.basis, compared.features, signals, _hopeless(analysis, evidence), only_docs)


def _is_prose(path: str) -> bool:
    """Folders of documents also hold examples and build scripts, which are code."""
    return role(path) is Role.DOCS and PurePosixPath(path).suffix.lower() in _PROSE


def _hopeless(analysis: features.Analysis, evidence: Evidence) -> bool:
    if evidence.verification and analysis.subject.passed_here and not has_effect(analysis.subject):
        # A real pass clears a patch of having no effect, but `p_resolved` must not learn of the pass that way.
        untested = evidence.verification.replace(outcome=Outcome.NOT_RUN)
        analysis = features.analyse(Evidence(evidence.task, evidence.patch, untested))
    return any(each.rule in _HOPELESS and each.severity is Severity.BLOCKER for each in analysis.findings)


class BuiltinJudge:
    """A `Judge` that weighs findings and the patch's similarity to its task. It calls no model."""

    name = BUILTIN
    spent = None

    def __init__(self, settings: Settings, fitted: FittedWeights | None = None) -> None:
        self.fitted = fitted or FittedWeights.read(settings.fitted_weights)
        self._weights = settings.weights
        self.version = digest(VERSION, features.rules_version(), similarity.VERSION, self.fitted, self._weights)[:12]
        self.workers = Workers(WorkerPool, settings.workers or cores(), _CHUNK_SIZE)

    def check(self) -> None:
        """There is nothing to check: the weights have been read already."""

    def score(self, evidence: Evidence, calls_key: str = "") -> Score:
        return self.weigh(observe(features.analyse(evidence), evidence), evidence)

    def close(self) -> None:
        self.workers.stop()

    def weigh(self, seen: Observation, evidence: Evidence) -> Score:
        """The score, and a verdict that claims no more than was shown."""
        outcome = evidence.outcome
        p_resolved = 0.0 if seen.hopeless else self.fitted.odds[seen.basis].chance(seen.doubts)
        # Once the tests have spoken, the estimate of what they would say counts for nothing.
        trust = 1.0 if "reference" in seen.basis else TRUST_WITHOUT_REFERENCE
        chance = 1 - trust * (1 - p_resolved) if outcome.resolved is None else float(outcome.resolved)
        blame = OUTCOME_CAPS[outcome].cause if outcome in OUTCOME_CAPS else MAY_FAIL
        lost = costs.with_doubt(costs.losses(seen.amounts, self.fitted.costs), chance, blame)
        verdict = self._verdict(seen.findings, lost) if chance >= 0.5 else Verdict.REWORK
        if verdict is not Verdict.REWORK and not (evidence.verified or seen.only_docs):
            verdict = Verdict.UNVERIFIED
        score = aggregate(
            self.name, costs.dimensions(lost), seen.findings, evidence, self._weights, verdict=verdict, losses=lost
        )
        return score.replace(
            version=self.version,
            p_resolved=round(p_resolved, 4),
            evidence_used=_used(seen.basis, evidence),
            explanation=self._explain(seen) if outcome.resolved is None else "",
        )

    def _verdict(self, findings: Sequence[Finding], lost: Losses) -> Verdict:
        """Only findings count, so whoever is told to change a patch that passes is told what to change."""
        substance, finish = costs.lost_to(findings, lost)
        if substance >= self.fitted.cuts.rework:
            return Verdict.REWORK
        if finish >= self.fitted.cuts.minor or any(finding.severity is Severity.MAJOR for finding in findings):
            return Verdict.MINOR
        return Verdict.MERGE

    def _explain(self, seen: Observation) -> str:
        weights = self.fitted.odds[seen.basis].doubts
        ranked = sorted(((weight * seen.doubts.get(name, 0), name) for name, weight in weights.items()), reverse=True)
        chief = [name for log_odds, name in ranked[:3] if log_odds > 0]
        return f"Chief doubts about the tests: {', '.join(chief)}." if chief and not seen.hopeless else ""


def _used(basis: str, evidence: Evidence) -> tuple[str, ...]:
    verification = evidence.verification
    further = {
        "whole_files": verification and verification.files,
        "test_outcome": evidence.outcome.resolved is not None,
        "executed_checks": verification
        and any(c.state == "done" and c.name not in PART_OF_TESTING for c in verification.checks),
    }
    return ("patch", *basis.split("+"), *(name for name, had in further.items() if had))
