"""Runs every rule on a patch."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice

from patchjudge import diff as diffs
from patchjudge.diff.model import Diff
from patchjudge.features.signals import measure
from patchjudge.records.evidence import Evidence
from patchjudge.records.finding import RANK, Finding, most_severe_first
from patchjudge.rules import STATIC_RULES
from patchjudge.rules.context import PatchContext
from patchjudge.rules.registry import Rule

VERSION = "5"
"""Raise it whenever a rule or a signal changes, so that saved scores are known to be stale."""

MOST_PER_RULE = 20
_TIE_ORDER = """
    not-a-patch unread-change does-not-parse no-effective-change off-topic stubbed-body hard-coded-answer
    swallowing-as-fix disabled-test deleted-test runner-hook runner-configuration always-equal test-detection
    test-access patched-module judge-appeal scratch-file debug-statement todo-marker swallowed-error
    narrating-comment commented-out-code dead-code duplicated-logic overcomplicated special-case
    hard-coded-value unrelated-change mode-change long-line trailing-whitespace blank-lines house-style
    local-import lint broken-reference changed-signature removed-interface removed-check changed-message
    unfixed-sibling undeclared-dependency vacuous-test weakened-test
""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Analysis:
    """What reading a patch shows, without running it."""

    diff: Diff
    findings: tuple[Finding, ...]
    """Gravest first."""
    subject: PatchContext
    """The parsed patch and task, for whoever needs more than findings."""

    @cached_property
    def signals(self) -> dict[str, float]:
        """Named statistics of the patch."""
        return measure(self.subject)


def analyse(evidence: Evidence) -> Analysis:
    """Runs every static rule on the patch, unless it is too large to read."""
    context = PatchContext(evidence, diffs.net_change(evidence))
    if context.refusal:
        return Analysis(context.diff, (context.refusal,), context)
    findings = [finding for rule in STATIC_RULES for finding in _apply(rule, context)]
    findings.sort(key=lambda finding: _TIE_ORDER.index(finding.rule))
    return Analysis(context.diff, most_severe_first(findings), context)


@cache
def rules_version() -> str:
    """What a judge hashes to tell whether a saved score is stale. Two rules report what ruff says, so it counts too."""
    from importlib.metadata import version

    return f"{VERSION}+ruff-{version('ruff')}"


def _apply(rule: Rule, context: PatchContext) -> list[Finding]:
    assert rule.check is not None
    hits = list(rule.check(context))
    if not hits:
        return []
    hits.sort(key=lambda hit: RANK[hit.severity or rule.severity])
    return [
        Finding(rule=rule.id, severity=hit.severity or rule.severity, path=hit.path, line=hit.line, message=hit.message)
        for hit in islice(dict.fromkeys(hits), MOST_PER_RULE)
    ]
