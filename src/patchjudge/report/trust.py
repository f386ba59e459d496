"""How far a report's verdicts can be trusted, given what was run on its patches."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from patchjudge.records.score import EvidenceLevel, Verdict
from patchjudge.report.agent_stats import AttemptStats
from patchjudge.report.formatting import plural

_LIMITS = {
    EvidenceLevel.READ: ("only read", "reading cannot show that a patch works"),
    EvidenceLevel.TESTED: ("tested but not probed", "a fault that the tests miss goes unseen"),
    EvidenceLevel.PROBED: ("probed", "probes find only some of the faults that the tests miss"),
    EvidenceLevel.REVIEWED: ("reviewed", "a review finds only some of the faults that the tests miss"),
}
"""What was done at each level of evidence, and what that leaves open."""


def trust(attempts: Sequence[AttemptStats]) -> str:
    """The mean `p_correct` of the best verdict that was given, with the evidence behind it. Empty if there is none."""
    for verdict in (Verdict.MERGE, Verdict.MINOR, Verdict.UNVERIFIED):
        scores = [attempt.score for attempt in attempts if attempt.score.verdict is verdict]
        if chances := [score.p_correct for score in scores if score.p_correct is not None]:
            levels = Counter(score.evidence_level for score in scores if score.evidence_level)
            return (
                f"Of the {plural(len(chances), 'patch')} rated {verdict}, expect about {fmean(chances):.0%} to behave "
                f"rightly: {_evidence(levels)}."
            )
    return ""


def _evidence(levels: Counter[EvidenceLevel]) -> str:
    (commonest, _), *others = ranked = levels.most_common()
    done, limit = _LIMITS[commonest]
    if others:
        parts = [f"{count:,} {'was' if count == 1 else 'were'} {_LIMITS[level][0]}" for level, count in ranked]
        return f"{', '.join(parts)}, and {limit}"
    return f"{'it was' if levels.total() == 1 else 'they were'} {done}, and {limit}"
