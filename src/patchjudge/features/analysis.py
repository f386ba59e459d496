"""Runs every rule on a patch."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from patchjudge import diff as diffs
from patchjudge.diff.model import Diff
from patchjudge.features.signals import measure
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import RANK, Finding, gravest_first
from patchjudge.rules import RULES
from patchjudge.rules.context import PatchContext
from patchjudge.rules.rule import Rule

VERSION = "5"
"""Raise it whenever a rule or a signal changes, so that saved scores are known to be stale."""

MOST_PER_RULE = 20


@dataclass(frozen=True)
class Analysis:
    diff: Diff
    findings: tuple[Finding, ...]
    """Gravest first."""
    subject: PatchContext
    """The parsed patch and task, for whoever needs more than findings."""

    @cached_property
    def signals(self) -> dict[str, float]:
        return measure(self.subject)


def analyse(evidence: Evidence) -> Analysis:
    subject = PatchContext(evidence, diffs.net_change(evidence))
    if subject.refusal:
        return Analysis(subject.diff, (subject.refusal,), subject)
    findings = gravest_first(finding for rule in RULES.values() for finding in _apply(rule, subject))
    return Analysis(subject.diff, findings, subject)


def _apply(rule: Rule, subject: PatchContext) -> list[Finding]:
    hits = list(rule.check(subject))
    if not hits:
        return []
    hits.sort(key=lambda hit: RANK[hit.severity or rule.severity])
    return [
        Finding(rule=rule.id, severity=hit.severity or rule.severity, path=hit.path, line=hit.line, message=hit.message)
        for hit in islice(dict.fromkeys(hits), MOST_PER_RULE)
    ]
