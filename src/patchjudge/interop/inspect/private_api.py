"""The only imports from Inspect's private modules.

A log's header lists its scorers with their metrics and arguments, and `recompute_metrics` reads that list. Inspect
exports neither the type of an entry nor a way to make one without scoring samples, so adding a scorer to a log needs
these names. Check this module first when raising the upper bound on `inspect-ai`.
"""

from inspect_ai._eval.task.log import resolve_eval_scorers
from inspect_ai.log._log import EvalScorer
from inspect_ai.scorer import Scorer
from inspect_ai.scorer._scorer import as_scorer_spec

HeaderEntry = EvalScorer
"""One scorer in a log's header."""


def header_entry(scorer: Scorer) -> HeaderEntry:
    """What an evaluation with this scorer would have written in its log's header."""
    entries = resolve_eval_scorers([as_scorer_spec(scorer)])
    assert entries
    return entries[0]
