"""From labelled patches to the built-in judge's weights.

Test outcomes fit the chance of passing. Ratings fit what each rule and signal costs, and where the verdicts change.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import get_args

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from patchjudge.judge.aggregate import LossThresholds
from patchjudge.judge.similarity import BASES
from patchjudge.judge.weights import (
    CORE_FILES,
    NEW_LOGIC,
    SUBSTANCE,
    Cost,
    FittedWeights,
    PassModel,
    default_cost,
    losses_for,
    lost_to_findings,
    task_hash,
)
from patchjudge.records.errors import InputError
from patchjudge.records.score import Verdict
from patchjudge.rules.registry import Dimension
from patchjudge.validation.examples import Rating
from patchjudge.validation.fitting.labels import FEWEST_OUTCOMES, ObservedExample, usable_outcomes
from patchjudge.validation.metrics import Numbers

FEWEST_FOR_THRESHOLDS = 50
"""How many ratings it takes to fit the thresholds of the verdicts."""

FEATURE_PRIOR_STRENGTH = 150.0
"""How strongly a feature's weight is held to where it started, per standard deviation of the feature. It is high,
since the patches of one task say much the same thing."""
WITHIN_TASK_WEIGHT = 1.0
"""How much ranking a task's own patches counts beside predicting outcomes. Without it the fit learns that easy tasks
have small patches, and then prefers the smallest of a task's patches, which is often the incomplete one."""

COST_PRIOR_STRENGTH = 30.0
"""How many patches it takes to move a cost half-way from where it started."""
COST_FLOOR = 0.75
"""The share of its default cost that a rule keeps even if the ratings forgive it."""
NEW_LOGIC_CEILING = 1.5
"""Raters who see the reference dock far more for being unlike it, which a passing patch must not lose for."""
LOWEST_FOR_REWORK = 1.0
"""So that one minor finding is not enough to send a patch back."""

# Careless patches tend to be wrong too, but it is not the long line that makes them so.
_COSMETIC = {"long-line", "trailing-whitespace", "blank-lines", "house-style", "narrating-comment", "scratch-file"}
_COSMETIC |= {"debug-statement", "commented-out-code", "local-import", "mode-change"}

Loss = Callable[[Numbers], tuple[float, Numbers]]
"""From each row's weighted sum to the total loss, and its slope for each row."""


def fit(
    graded: Sequence[ObservedExample], rated: Sequence[ObservedExample], prior: FittedWeights | None
) -> FittedWeights:
    """New weights. What the labels say little about stays as in `prior`. With no prior, they must be enough alone."""
    tasks = {task_hash(each.instance_id) for each in (*graded, *rated)} | set(prior.fitted_on.split() if prior else ())
    ratings = [each.example.rating for each in rated if each.example.rating]
    costs, cuts = (prior.costs, prior.cuts) if prior else ({}, LossThresholds())
    if rated:
        costs = fit_costs([each.observation.amounts for each in rated], ratings, costs)
    if len(rated) >= FEWEST_FOR_THRESHOLDS:
        lost = [
            lost_to_findings(each.observation.findings, losses_for(each.observation.amounts, costs)) for each in rated
        ]
        cuts = fit_thresholds(lost, [rating.verdict for rating in ratings])
    odds = {basis: _pass_model_or_prior(graded, basis, prior) for basis in BASES}
    return FittedWeights(odds=odds, costs=costs, cuts=cuts, fitted_on=" ".join(sorted(tasks)))


def fit_pass_model(graded: Sequence[ObservedExample], basis: str, prior: PassModel | None) -> PassModel | None:
    """Fit the chance of passing the tests to published outcomes. None when too few patches have this basis."""
    if not (usable := usable_outcomes(graded, basis)):
        return None
    failed = np.array([not each.example.resolved for each in usable], dtype=float)
    features = [each.by_basis[basis].features for each in usable]
    names = list(dict.fromkeys(name for each in features for name in each))
    rows = _matrix(features, names)

    loss = _outcome_loss(failed, [each.instance_id for each in usable])
    start = _matrix([prior.doubts if prior else {}], names)[0]
    strength = FEATURE_PRIOR_STRENGTH * np.maximum(rows.var(0), 0.01)
    intercept, weights = _solve(rows, loss, start, strength, np.zeros(len(names)), np.full(len(names), np.inf))
    fitted = {name: round(float(weight), 3) for name, weight in zip(names, weights, strict=True)}
    return PassModel(intercept=round(-intercept, 3), doubts={name: weight for name, weight in fitted.items() if weight})


def fit_costs(
    amounts: Sequence[Mapping[str, float]], ratings: Sequence[Rating], prior: Mapping[str, Cost]
) -> dict[str, Cost]:
    """Fit what each rule and signal costs to ratings. `amounts` says how much of each there is in each patch."""
    causes = sorted({cause for each in amounts for cause in each})
    rows = _matrix(amounts, causes)
    costs: dict[str, Cost] = {cause: {} for cause in causes}
    for name in get_args(Dimension):
        rated = np.array([getattr(rating.dimensions, name) for rating in ratings])
        start, floor, ceiling = np.array([_cost_range(cause, name, prior) for cause in causes]).T
        # The intercept is what raters dock for no reason that the judge can see. A score loses no such points.
        _, weights = _solve(rows, _rating_loss(rated), start, np.full(len(causes), COST_PRIOR_STRENGTH), floor, ceiling)
        for cause, weight in zip(causes, weights.round(2), strict=True):
            if weight:
                costs[cause][name] = float(weight)
    return dict(sorted({**prior, **costs}.items()))


def fit_thresholds(lost: Sequence[tuple[float, float]], verdicts: Sequence[Verdict]) -> LossThresholds:
    """From what findings took from each patch's substance and polish, the thresholds with fewest errors."""

    def threshold(losses: Numbers, earned: Sequence[bool], lowest: float) -> float:
        candidates = np.arange(lowest, 5, 0.1).round(1)
        wrong = ((losses >= candidates[:, None]) != np.array(earned)).sum(1)
        # Several are about as good, and the mildest of them accuses the fewest good patches.
        return float(candidates[wrong <= wrong.min() + len(losses) // 100].max())

    substance, polish = np.array(lost).T
    return LossThresholds(
        rework=threshold(substance, [verdict is Verdict.REWORK for verdict in verdicts], LOWEST_FOR_REWORK),
        minor=threshold(polish, [verdict is not Verdict.MERGE for verdict in verdicts], 0.1),
    )


def _pass_model_or_prior(graded: Sequence[ObservedExample], basis: str, prior: FittedWeights | None) -> PassModel:
    before = prior.odds[basis] if prior else None
    if odds := fit_pass_model(graded, basis, before) or before:
        return odds
    raise InputError(
        f"Fitting from scratch needs {FEWEST_OUTCOMES} passing and {FEWEST_OUTCOMES} failing patches whose tasks "
        "have a reference and hidden tests, in every fold. Give more, or leave out --from-scratch."
    )


def _outcome_loss(failed: Numbers, tasks: Sequence[str]) -> Loss:
    """The log loss of each outcome, and of each patch against the mean of its task's patches with the other outcome."""
    group = 2 * np.unique(tasks, return_inverse=True)[1] + failed.astype(int)
    rivals, sign = group ^ 1, 1 - 2 * failed
    counts = np.bincount(group, minlength=group.max() + 2)
    weight, sizes = WITHIN_TASK_WEIGHT * (counts[rivals] > 0), np.maximum(counts, 1)

    def loss(against: Numbers) -> tuple[float, Numbers]:
        means = np.bincount(group, against, len(sizes)) / sizes
        alone, compared = sign * against, sign * (against - means[rivals])
        direct = weight * sign * expit(compared)
        through_means = (np.bincount(rivals, direct, len(sizes)) / sizes)[group]
        total = np.logaddexp(0, alone).sum() + weight @ np.logaddexp(0, compared)
        return float(total), sign * expit(alone) + direct - through_means

    return loss


def _cost_range(cause: str, name: Dimension, prior: Mapping[str, Cost]) -> tuple[float, float, float]:
    """Where a cost starts, and the least and the most that it may come to."""
    if cause == NEW_LOGIC:
        return NEW_LOGIC_CEILING, 0.0, NEW_LOGIC_CEILING
    if cause == CORE_FILES:
        return (1.0, 0.0, np.inf) if name in ("non_regression_risk", "merge_readiness") else (0.0, 0.0, 0.0)
    default = default_cost(cause).get(name, 0.0)
    start = prior[cause].get(name, 0.0) if cause in prior else default
    return start, COST_FLOOR * default, 0.0 if cause in _COSMETIC and name in SUBSTANCE else np.inf


def _rating_loss(rated: Numbers) -> Loss:
    def loss(lost: Numbers) -> tuple[float, Numbers]:
        left = 10 * np.exp(-lost / 10)
        return float(((left - rated) ** 2).sum() / 2), (rated - left) * left / 10

    return loss


def _matrix(rows: Sequence[Mapping[str, float]], names: Sequence[str]) -> Numbers:
    return np.array([[row.get(name, 0.0) for name in names] for row in rows], dtype=float).reshape(len(rows), -1)


def _solve(
    rows: Numbers, loss: Loss, prior: Numbers, strength: Numbers, floor: Numbers, ceiling: Numbers
) -> tuple[float, Numbers]:
    """A free intercept, and weights that stay within their limits and are drawn to `prior` by `strength`."""

    def objective(guess: Numbers) -> tuple[float, Numbers]:
        value, slopes = loss(guess[0] + rows @ guess[1:])
        drift = guess[1:] - prior
        return value + float(strength @ drift**2) / 2, np.r_[slopes.sum(), slopes @ rows + strength * drift]

    bounds = Bounds(np.r_[-np.inf, floor], np.r_[np.inf, ceiling])
    found = minimize(objective, np.r_[0.0, prior], jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
    return float(found[0]), found[1:]
