"""The result of `--review`: what a model objected to in a patch, and how much of that was shown by running it."""

from patchjudge.records.base import Record
from patchjudge.records.errors import Failure
from patchjudge.records.finding import Finding
from patchjudge.records.model import Usage
from patchjudge.records.verification import Check, Outcome, Verification

REVIEW = "review"
"""The name of its check."""


class Review(Record):
    """One review of one patch. To a judge and in reports it is one more check."""

    check: Check
    findings: tuple[Finding, ...] = ()
    """The objections that PatchJudge reproduced."""
    opinions: tuple[str, ...] = ()
    """The others. They cost no points."""
    usage: Usage = Usage()
    failure: Failure | None = None

    def added_to(self, verification: Verification | None) -> Verification:
        seen = verification or Verification(outcome=Outcome.NOT_RUN)
        return seen.replace(findings=(*seen.findings, *self.findings), checks=(*seen.checks, self.check))
