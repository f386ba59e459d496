"""Scoring examples with either judge. A model's replies are kept, so that a second validation pays for nothing."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from patchjudge.judge import PatchJudge
from patchjudge.judge.model.saving import SavingJudge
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
    if settings.judge_model:
        return _by_model(list(unique.values()), settings, cache)
    with PatchJudge(settings) as judge:
        scores = judge.score_batch(each.evidence(passed) for each in unique.values() for passed in _outcomes(each))
    pairs = map(Scores, scores[::2], scores[1::2])
    return Scored(judge.name, judge.version, dict(zip(unique, pairs, strict=True)), None)


def _outcomes(example: Example) -> tuple[None, bool]:
    return None, example.resolved is not False


def _by_model(examples: Sequence[Example], settings: Settings, cache: Path) -> Scored:
    by_key = {}
    with closing(SavingJudge(settings, cache)) as judge:
        cases = {each.key: [each.evidence(passed) for passed in _outcomes(each)] for each in examples}
        for key, scores in zip(cases, judge.score_cases(cases), strict=True):
            by_key[key] = Scores(*scores)
            if len(by_key) % _PROGRESS_EVERY == 0:
                log.info("%d of %d", len(by_key), len(examples))
    return Scored(judge.name, judge.version, by_key, judge.spent)
