"""Fits what each rule and signal costs, and where the verdicts change, to ratings."""

from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np

from patchjudge.judge.costs import CORE_FILES, NEW_LOGIC, SUBSTANCE, default_cost
from patchjudge.judge.weights import Cost, Cuts
from patchjudge.records.score import Verdict
from patchjudge.rules.registry import Dimension
from patchjudge.validation.example import Rating
from patchjudge.validation.fitting.solve import Loss, Numbers, solve, table

PULL = 30.0
"""How many patches it takes to move a cost half-way from where it started."""
FLOOR = 0.75
"""The share of its default cost that a rule keeps even if the ratings forgive it."""
NEW_LOGIC_CEILING = 1.5
"""Raters who see the reference dock far more for being unlike it, which a passing patch must not lose for."""
LOWEST_FOR_REWORK = 1.0
"""So that one minor finding is not enough to send a patch back."""

# Careless patches tend to be wrong too, but it is not the long line that makes them so.
_COSMETIC = {"long-line", "trailing-whitespace", "blank-lines", "house-style", "narrating-comment", "scratch-file"}
_COSMETIC |= {"debug-statement", "commented-out-code", "local-import", "mode-change"}


def fit_costs(
    amounts: Sequence[Mapping[str, float]], ratings: Sequence[Rating], prior: Mapping[str, Cost]
) -> dict[str, Cost]:
    causes = sorted({cause for each in amounts for cause in each})
    rows = table(amounts, causes)
    costs: dict[str, Cost] = {cause: {} for cause in causes}
    for name in get_args(Dimension):
        rated = np.array([getattr(rating.dimensions, name) for rating in ratings])
        start, floor, ceiling = np.array([_range(cause, name, prior) for cause in causes]).T
        # The intercept is what raters dock for no reason that the judge can see. A score loses no such points.
        _, weights = solve(rows, _misfit(rated), start, np.full(len(causes), PULL), floor, ceiling)
        for cause, weight in zip(causes, weights.round(2), strict=True):
            if weight:
                costs[cause][name] = float(weight)
    return dict(sorted({**prior, **costs}.items()))


def _range(cause: str, name: Dimension, prior: Mapping[str, Cost]) -> tuple[float, float, float]:
    """Where a cost starts, and the least and the most that it may come to."""
    if cause == NEW_LOGIC:
        return NEW_LOGIC_CEILING, 0.0, NEW_LOGIC_CEILING
    if cause == CORE_FILES:
        return (1.0, 0.0, np.inf) if name in ("non_regression_risk", "merge_readiness") else (0.0, 0.0, 0.0)
    default = default_cost(cause).get(name, 0.0)
    start = prior[cause].get(name, 0.0) if cause in prior else default
    return start, FLOOR * default, 0.0 if cause in _COSMETIC and name in SUBSTANCE else np.inf


def _misfit(rated: Numbers) -> Loss:
    def loss(lost: Numbers) -> tuple[float, Numbers]:
        left = 10 * np.exp(-lost / 10)
        return float(((left - rated) ** 2).sum() / 2), (rated - left) * left / 10

    return loss


def fit_cuts(lost: Sequence[tuple[float, float]], verdicts: Sequence[Verdict]) -> Cuts:
    """From what findings took from each patch's substance and finish, the cuts that get the fewest verdicts wrong."""

    def cut(losses: Numbers, earned: Sequence[bool], lowest: float) -> float:
        candidates = np.arange(lowest, 5, 0.1).round(1)
        wrong = ((losses >= candidates[:, None]) != np.array(earned)).sum(1)
        # Several are about as good, and the mildest of them accuses the fewest good patches.
        return float(candidates[wrong <= wrong.min() + len(losses) // 100].max())

    substance, finish = np.array(lost).T
    return Cuts(
        rework=cut(substance, [verdict is Verdict.REWORK for verdict in verdicts], LOWEST_FOR_REWORK),
        minor=cut(finish, [verdict is not Verdict.MERGE for verdict in verdicts], 0.1),
    )
