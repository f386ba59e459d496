"""What a judge sees in a patch before any weight is applied. Fitting observes once for all its fits."""

from dataclasses import dataclass
from math import log1p

from patchjudge import features
from patchjudge.features.signals import core_files
from patchjudge.judge import similarity
from patchjudge.judge.aggregate import NO_CHANGE_RULES, with_executed
from patchjudge.judge.weights import CORE_FILES, NEW_LOGIC, finding_amounts
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import Finding, Severity
from patchjudge.records.verification import Outcome
from patchjudge.rules.change_kind import changes_only_prose
from patchjudge.rules.effect import has_effect

_CANNOT_PASS = (*NO_CHANGE_RULES, "does-not-parse")


@dataclass(frozen=True, slots=True)
class Observation:
    """The findings and the features of one patch."""

    findings: tuple[Finding, ...]
    basis: str
    """The evidence that the task offers, as one of `similarity.BASES`."""
    features: dict[str, float]
    """Reasons to expect the tests to fail."""
    risks: dict[str, float]
    """Reasons to expect a fault that the tests miss, such as new logic. They are no faults themselves."""
    cannot_pass: bool
    """Reading the patch shows that no failing test can pass now."""
    only_docs: bool
    """It changes no code, so there is nothing for a test to show."""

    @property
    def amounts(self) -> dict[str, float]:
        """How much there is of each rule."""
        return finding_amounts(self.findings)


def observe(analysis: features.Analysis, evidence: Evidence) -> Observation:
    compared = similarity.compare(analysis.context, evidence.task)
    return Observation(
        findings=with_executed(analysis.findings, evidence),
        basis=compared.basis,
        features=compared.features,
        risks={NEW_LOGIC: compared.new_logic, CORE_FILES: log1p(core_files(analysis.context))},
        cannot_pass=_cannot_pass(analysis, evidence),
        only_docs=changes_only_prose(analysis.context),
    )


def _cannot_pass(analysis: features.Analysis, evidence: Evidence) -> bool:
    if evidence.verification and analysis.context.passed_here and not has_effect(analysis.context):
        # A real pass clears a patch of having no effect, but `p_resolved` must not learn of the pass that way.
        untested = evidence.verification.replace(outcome=Outcome.NOT_RUN)
        analysis = features.analyse(Evidence(evidence.task, evidence.patch, untested))
    return any(each.rule in _CANNOT_PASS and each.severity is Severity.BLOCKER for each in analysis.findings)
