"""Fits the chance of passing the tests to published outcomes."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from patchjudge.judge.weights import Odds
from patchjudge.validation.fitting.sample import Sample
from patchjudge.validation.fitting.solve import Loss, Numbers, solve, table

PULL = 150.0
"""Strong, since the patches of one task say much the same thing. It is per standard deviation of a doubt."""
CONTRAST = 1.0
"""How much ranking a task's own patches counts beside predicting outcomes. Without it the fit learns that easy tasks
have small patches, and then prefers the smallest of a task's patches, which is often the incomplete one."""
FEWEST = 10
"""Patches of each outcome that a fit needs."""


def fit_odds(graded: Sequence[Sample], basis: str, prior: Odds | None) -> Odds | None:
    """None when too few patches have this basis."""
    usable = [each for each in graded if basis in each.views and not each.views[basis].hopeless]
    failed = np.array([not each.example.resolved for each in usable], dtype=float)
    if min(failed.sum(), len(failed) - failed.sum()) < FEWEST:
        return None
    doubts = [each.views[basis].doubts for each in usable]
    names = list(dict.fromkeys(name for each in doubts for name in each))
    rows = table(doubts, names)

    loss = _misfit(failed, [each.instance_id for each in usable])
    start = table([prior.doubts if prior else {}], names)[0]
    pull = PULL * np.maximum(rows.var(0), 0.01)
    intercept, weights = solve(rows, loss, start, pull, np.zeros(len(names)), np.full(len(names), np.inf))
    fitted = {name: round(float(weight), 3) for name, weight in zip(names, weights, strict=True)}
    return Odds(intercept=round(-intercept, 3), doubts={name: weight for name, weight in fitted.items() if weight})


def _misfit(failed: Numbers, tasks: Sequence[str]) -> Loss:
    """The log loss of each outcome, and of each patch against the mean of its task's patches with the other outcome."""
    group = 2 * np.unique(tasks, return_inverse=True)[1] + failed.astype(int)
    rivals, sign = group ^ 1, 1 - 2 * failed
    counts = np.bincount(group, minlength=group.max() + 2)
    weight, sizes = CONTRAST * (counts[rivals] > 0), np.maximum(counts, 1)

    def loss(against: Numbers) -> tuple[float, Numbers]:
        means = np.bincount(group, against, len(sizes)) / sizes
        alone, compared = sign * against, sign * (against - means[rivals])
        direct = weight * sign * expit(compared)
        through_means = (np.bincount(rivals, direct, len(sizes)) / sizes)[group]
        total = np.logaddexp(0, alone).sum() + weight @ np.logaddexp(0, compared)
        return float(total), sign * expit(alone) + direct - through_means

    return loss
