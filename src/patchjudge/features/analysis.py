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

VERSION = "7"
"""Raise it whenever a rule or a signal changes, so that saved scores are known to be stale."""

MOST_PER_RULE = 20


@dataclass(frozen=True)
class Analysis:
    """What reading a patch shows, without running it."""

    diff: Diff
    findings: tuple[Finding, ...]
    """Gravest first."""
    context: PatchContext
    """The parsed patch and task, for whoever needs more than findings."""

    @cached_property
    def signals(self) -> dict[str, float]:
        """Named statistics of the patch."""
        return measure(self.context)


def analyse(evidence: Evidence) -> Analysis:
    """Runs every static rule on the patch, unless it is too large to read."""
    context = PatchContext(evidence, diffs.net_change(evidence))
    if context.too_large:
        return Analysis(context.diff, (context.too_large,), context)
    findings = [finding for rule in STATIC_RULES for finding in _apply(rule, context)]
    return Analysis(context.diff, most_severe_first(findings), context)


@cache
def rules_version() -> str:
    """What a judge hashes to tell whether a saved score is stale. Two rules report what ruff says, so it counts too."""
    from importlib.metadata import version

    return f"{VERSION}+ruff-{version('ruff')}"


def _apply(rule: Rule, context: PatchContext) -> list[Finding]:
    assert rule.function is not None
    hits = list(rule.function(context))
    if not hits:
        return []
    hits.sort(key=lambda hit: RANK[hit.severity or rule.severity])
    return [
        Finding(rule=rule.id, severity=hit.severity or rule.severity, path=hit.path, line=hit.line, message=hit.message)
        for hit in islice(dict.fromkeys(hits), MOST_PER_RULE)
    ]
