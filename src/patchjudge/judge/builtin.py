"""The default judge: deterministic, offline and free."""

from patchjudge import features
from patchjudge.judge import similarity
from patchjudge.judge.aggregate import (
    OUTCOME_CAPS,
    aggregate,
    verdict_for_losses,
    verdict_for_pull_request,
)
from patchjudge.judge.confidence import share_at_risk, with_confidence
from patchjudge.judge.observation import Observation, observe
from patchjudge.judge.weights import (
    FittedWeights,
    above_pass_mark,
    dimensions_after,
    finding_amounts,
    losses_for,
    lost_to_findings,
    with_risk_of_a_fault,
    with_risk_of_failing,
)
from patchjudge.judge.workers import WorkerPool, Workers, cores
from patchjudge.records.base import digest
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Severity
from patchjudge.records.score import BUILTIN, Score, Verdict
from patchjudge.records.settings import Settings
from patchjudge.records.verification import PART_OF_TESTING
from patchjudge.rules.waivers import counted

VERSION = "5"
"""Raise it whenever the arithmetic from findings to a score or to `p_correct` changes."""
MAY_FAIL = "may-fail-tests"
"""The cause of the points that are lost to the risk of failing tests that have not run."""
MAY_BE_WRONG = "may-be-wrong"
"""The cause of those that are lost to the risk of a fault that the tests miss. Clean checks win some back."""
TRUST_WITHOUT_REFERENCE = 0.5
"""With no reference the estimate is weak, so only this share of the estimated risk of failing counts."""
_CHUNK_SIZE = 64
"""Patches sent to a worker process at a time. A batch no larger is done before a process could start."""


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
        """A judge raises here if it cannot work. This one can, since its weights have been read already."""

    def score(self, evidence: Evidence, calls_key: str = "") -> Score:
        return self.weigh(observe(features.analyse(evidence), evidence), evidence)

    def close(self) -> None:
        self.workers.stop()

    def weigh(self, observed: Observation, evidence: Evidence) -> Score:
        """The second half of scoring: apply the weights to what `observe` found."""
        p_resolved = 0.0 if observed.cannot_pass else self.fitted.odds[observed.basis].chance(observed.features)
        if evidence.task.pull_request:
            score = self._weigh_pull_request(observed, evidence)
        else:
            score = self._weigh_attempt(observed, evidence, p_resolved)
        used = _evidence_used(observed.basis, evidence)
        score = score.replace(version=self.version, p_resolved=round(p_resolved, 4), evidence_used=used)
        return with_confidence(score, observed, evidence, self.fitted)

    def _weigh_attempt(self, observed: Observation, evidence: Evidence, p_resolved: float) -> Score:
        outcome = evidence.outcome
        if outcome.resolved is None:
            trust = 1.0 if "reference" in observed.basis else TRUST_WITHOUT_REFERENCE
            chance = 1 - trust * (1 - p_resolved)
        else:
            chance = float(outcome.resolved)
        blame = OUTCOME_CAPS[outcome].cause if outcome in OUTCOME_CAPS else MAY_FAIL
        lost = with_risk_of_failing(losses_for(observed.amounts, self.fitted.costs), chance, blame)

        findings = observed.findings
        if chance and not any(each.severity is Severity.BLOCKER for each in findings):
            share = share_at_risk(observed, evidence, self.fitted)
            lost = with_risk_of_a_fault(lost, share, self._weights, MAY_BE_WRONG)
        substance, polish = lost_to_findings(findings, lost)
        verdict = verdict_for_losses(substance, polish, chance, findings, self.fitted.cuts)
        if verdict is not Verdict.REWORK and not (evidence.verified or observed.only_docs):
            verdict = Verdict.UNVERIFIED
        dimensions = dimensions_after(lost)
        score = aggregate(self.name, dimensions, findings, evidence, self._weights, verdict=verdict, losses=lost)
        return score.replace(explanation=self._explain(observed) if outcome.resolved is None else "")

    def _weigh_pull_request(self, observed: Observation, evidence: Evidence) -> Score:
        """It has no hidden tests to fail, so each point is lost to a finding or a test that its author can act on."""
        findings = counted(observed.findings, evidence).findings
        lost = losses_for(finding_amounts(findings), self.fitted.costs)
        _, polish = lost_to_findings(findings, lost)
        verdict = verdict_for_pull_request(polish, findings, self.fitted.cuts)
        if verdict is not Verdict.REWORK and not (evidence.verified or observed.only_docs):
            verdict = Verdict.UNVERIFIED
        if cap := OUTCOME_CAPS.get(evidence.outcome):
            losses = with_risk_of_failing(lost, 0.0, cap.cause)
        else:
            losses = lost if any(each.severity is Severity.BLOCKER for each in findings) else above_pass_mark(lost)
        dimensions = dimensions_after(losses)
        return aggregate(
            self.name, dimensions, observed.findings, evidence, self._weights, verdict=verdict, losses=losses
        )

    def _explain(self, observed: Observation) -> str:
        """Name the three features that most lower the chance of passing."""
        weights = self.fitted.odds[observed.basis].doubts
        effects = [(weight * observed.features.get(name, 0), name) for name, weight in weights.items()]
        chief = [name for effect, name in sorted(effects, reverse=True)[:3] if effect > 0]
        return f"Chief doubts about the tests: {', '.join(chief)}." if chief and not observed.cannot_pass else ""


def _evidence_used(basis: str, evidence: Evidence) -> tuple[str, ...]:
    used = ["patch", *basis.split("+")]
    if verification := evidence.verification:
        if verification.files:
            used.append("whole_files")
        if verification.outcome.resolved is not None:
            used.append("test_outcome")
        if any(check.state == "done" and check.name not in PART_OF_TESTING for check in verification.checks):
            used.append("executed_checks")
    return tuple(used)
