"""What an Inspect sample says about its patch, its tests and how it ended."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from patchjudge import diff
from patchjudge.tasks.files import as_patch

if TYPE_CHECKING:
    from inspect_ai.log import EvalLog, EvalSample
    from inspect_ai.scorer import Score

PATCH = "model_patch"
"""The key under which Inspect's SWE-bench task, and our scorer, log the agent's patch."""
TESTS = "swe_bench_scorer"
SANDBOX_GONE = "patchjudge:sandbox_gone"
"""Set in a sample's store while it is scored again, if it once had a sandbox."""


def logged_patch(store: Mapping[str, Any], metadata: Mapping[str, Any], scores: Mapping[str, "Score"]) -> str | None:
    places = (store, *(score.metadata or {} for score in scores.values()), metadata)
    return next((place[PATCH] for place in places if isinstance(place.get(PATCH), str)), None)


def answered_patch(completion: str, *, in_sandbox: bool) -> str | None:
    """An agent with a sandbox edits files, so its closing words are not a failed try at a diff."""
    return completion if is_diff(completion) or not in_sandbox else None


def is_diff(text: str) -> bool:
    return diff.parse(as_patch(text, PATCH) or b"").state == "patch"


def had_sandbox(log: "EvalLog", sample: "EvalSample") -> bool:
    return bool(sample.sandbox or log.eval.sandbox)


def tests_passed(score: "Score | None") -> bool | None:
    if score is None or not isinstance(score.value, str | int | float):
        return None
    return {1: True, "C": True, 0: False, "I": False}.get(score.value)


def crashed(sample: "EvalSample") -> bool:
    """Whether the agent raised. An error that came after scoring began is a scorer's."""
    if not sample.error:
        return False
    for event in sample.events:
        if event.event == "error":
            return True
        if event.event in ("span_begin", "step") and getattr(event, "type", None) in ("scorers", "scorer"):
            return False
    return True


def failed(sample: "EvalSample", name: str) -> bool:
    """Whether this scorer raised, never ran because an earlier one did, or said that its grader failed."""
    score = (sample.scores or {}).get(name)
    return (score.reason == "grader_failed" if score else bool(sample.error)) and not crashed(sample)


def has_value(score: "Score | None") -> bool:
    """Inspect stores an unscored sample as NaN."""
    return score is not None and not (isinstance(score.value, float) and math.isnan(score.value))
