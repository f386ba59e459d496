"""Scoring examples with either judge. A model's replies are kept, so that a second validation pays for nothing."""

import logging
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from patchjudge.judge.driver import Driver, OnHalt, ScoreRequest, create_judge
from patchjudge.judge.model.cache import cached_calls
from patchjudge.records.model import Usage
from patchjudge.records.score import Score
from patchjudge.records.settings import Settings
from patchjudge.validation.example import Example

log = logging.getLogger("patchjudge")
_PROGRESS_EVERY = 50


class Scores(NamedTuple):
    hidden: Score
    """With no outcome."""
    shown: Score
    """With the example's outcome, or with a pass where it has none."""


class Scored(NamedTuple):
    judge: str
    version: str
    by_key: dict[str, Scores]
    usage: Usage | None
    """What this command paid."""


def score(examples: Iterable[Example], settings: Settings, cache: Path) -> Scored:
    """Each edit once, with the outcome of the first example that has it."""
    unique: dict[str, Example] = {}
    for example in examples:
        unique.setdefault(example.key, example)
    requests = [
        ScoreRequest(example.evidence(passed), calls_key=key)
        for key, example in unique.items()
        for passed in (None, example.resolved is not False)
    ]
    judge = create_judge(settings, cached_calls(settings, cache))
    with closing(Driver(judge, OnHalt.DEFER)) as driver:
        scores = driver.score_batch(requests, _log_progress if settings.judge_model else None)
    pairs = map(Scores, scores[::2], scores[1::2])
    return Scored(judge.name, judge.version, dict(zip(unique, pairs, strict=True)), judge.spent)


def _log_progress(done: int, total: int) -> None:
    if done % _PROGRESS_EVERY == 0:
        log.info("%d of %d", done, total)
