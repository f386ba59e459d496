"""From labelled patches to fitted weights.

Test outcomes fit the chance of passing. Ratings fit what each rule costs, and where the verdicts change.
Proofs fit the chance that a passing patch is sound, and how often the checks and a review flag each kind.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import get_args

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from patchjudge.judge.aggregate import LossThresholds
from patchjudge.judge.confidence import FAULTS, flags, soundness_features
from patchjudge.judge.similarity import BASES
from patchjudge.judge.weights import (
    EXECUTED_LEVELS,
    SUBSTANCE,
    Cost,
    DetectionCounts,
    FittedWeights,
    PassModel,
    default_cost,
    is_free,
    losses_for,
    lost_to_findings,
    task_hash,
)
from patchjudge.records.errors import InputError
from patchjudge.records.score import EvidenceLevel, Verdict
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

SOUNDNESS_PRIOR_STRENGTH = 10.0
"""The same as `FEATURE_PRIOR_STRENGTH`, for the four features of being sound."""
SOUNDNESS_START = {FAULTS: 1.0}
SOUNDNESS_FLOOR = {FAULTS: 0.5}
"""Few proofs have a finding against their correctness, too few to learn from them alone that it is a bad sign."""

COST_PRIOR_STRENGTH = 10.0
"""How many patches it takes to move a cost half-way from where it started."""
COST_FLOOR = 0.75
"""The share of its default cost that a rule keeps even if the ratings forgive it."""
COSMETIC_CEILING = 1.5
"""About five points for a minor finding, so that an agent's habits of layout do not outweigh its faults."""
LOWEST_FOR_REWORK = 1.0
"""So that one minor finding is not enough to send a patch back."""
MOST_SOUND_SENT_BACK = 0.02
"""The share of the sound proofs that reading alone may send back, whatever the raters would."""

# Careless patches tend to be wrong too, but it is not the long line that makes them so.
_COSMETIC = {"long-line", "blank-lines", "house-style", "narrating-comment", "scratch-file"}
_COSMETIC |= {"debug-statement", "commented-out-code", "local-import", "mode-change"}

Loss = Callable[[Numbers], tuple[float, Numbers]]
"""From each row's weighted sum to the total loss, and its slope for each row."""


def fit(
    graded: Sequence[ObservedExample],
    rated: Sequence[ObservedExample],
    prior: FittedWeights | None,
    proven: Sequence[ObservedExample] = (),
) -> FittedWeights:
    """New weights. What the labels say little about stays as in `prior`.

    With no prior, the outcomes must be enough alone. Where proofs are too few, `p_correct` keeps its shipped weights.
    """
    tasks = {task_hash(each.instance_id) for each in (*graded, *rated, *proven)}
    tasks |= set(prior.fitted_on.split() if prior else ())
    # A patch counts once, with the checks' findings where it has them.
    checked = {each.example.who for each in rated if each.example.level}
    rated = [each for each in rated if each.example.level or each.example.who not in checked]
    ratings = [each.example.rating for each in rated if each.example.rating]
    costs, cuts = (prior.costs, prior.cuts) if prior else ({}, LossThresholds())
    if rated:
        costs = fit_costs([each.observation.amounts for each in rated], ratings, costs)
    if len(rated) >= FEWEST_FOR_THRESHOLDS:
        sound = [_lost(each, costs)[0] for each in proven if not (each.example.wrong or each.example.level)]
        cuts = fit_thresholds([_lost(each, costs) for each in rated], [rating.verdict for rating in ratings], sound)
    odds = {basis: _pass_model_or_prior(graded, basis, prior) for basis in BASES}
    fitted = FittedWeights(odds=odds, costs=costs, cuts=cuts, fitted_on=" ".join(sorted(tasks)))
    before = prior or fitted
    return fitted.replace(
        soundness={basis: fit_soundness(proven, basis, fitted, prior) or before.soundness[basis] for basis in BASES},
        detection={level: count_detections(proven, level) or before.detection[level] for level in EXECUTED_LEVELS},
    )


def fit_pass_model(graded: Sequence[ObservedExample], basis: str, prior: PassModel | None) -> PassModel | None:
    """Fit the chance of passing the tests to published outcomes. None when too few patches have this basis."""
    if not (usable := usable_outcomes(graded, basis)):
        return None
    failed = np.array([not each.example.resolved for each in usable], dtype=float)
    features = [each.by_basis[basis].features for each in usable]
    loss = _outcome_loss(failed, [each.instance_id for each in usable])
    return _logistic(features, loss, prior.doubts if prior else {}, {}, FEATURE_PRIOR_STRENGTH)


def fit_soundness(
    proven: Sequence[ObservedExample], basis: str, fitted: FittedWeights, prior: FittedWeights | None
) -> PassModel | None:
    """Fit the chance that a passing patch is sound, from its diff alone. None when too few proofs have this basis."""
    usable = [each for each in proven if basis in each.by_basis and not each.example.level]
    wrong = np.array([each.example.wrong for each in usable], dtype=float)
    if min(wrong.sum(), len(wrong) - wrong.sum()) < FEWEST_OUTCOMES:
        return None

    def loss(against: Numbers) -> tuple[float, Numbers]:
        return float((np.logaddexp(0, against) - wrong * against).sum()), expit(against) - wrong

    features = [soundness_features(each.by_basis[basis], each.example.evidence(), fitted) for each in usable]
    start = prior.soundness[basis].doubts if prior else SOUNDNESS_START
    return _logistic(features, loss, start, SOUNDNESS_FLOOR, SOUNDNESS_PRIOR_STRENGTH)


def count_detections(proven: Sequence[ObservedExample], level: EvidenceLevel) -> DetectionCounts | None:
    """Count among the proofs that reached this level in a saved run. None when they are too few."""
    found = {}
    for example in (each.example for each in proven):
        if level in (flagged := flags(example.evidence(passed=True))):
            found[example.edit] = example.wrong, flagged[level]
    counts = Counter(found.values())
    if min(counts[wrong, True] + counts[wrong, False] for wrong in (True, False)) < FEWEST_OUTCOMES:
        return None
    return DetectionCounts(
        wrong_flagged=counts[True, True],
        wrong_clean=counts[True, False],
        sound_flagged=counts[False, True],
        sound_clean=counts[False, False],
    )


def fit_costs(
    amounts: Sequence[Mapping[str, float]], ratings: Sequence[Rating], prior: Mapping[str, Cost]
) -> dict[str, Cost]:
    """Fit what each rule costs to ratings. `amounts` says how much of each there is in each patch."""
    causes = sorted({cause for each in amounts for cause in each if not is_free(cause)})
    if not causes:
        return dict(prior)
    rows = _matrix(amounts, causes)
    costs: dict[str, Cost] = {cause: {} for cause in causes}
    for name in get_args(Dimension):
        rated = np.array([getattr(rating.dimensions, name) for rating in ratings])
        start, floor, ceiling = np.array([_cost_range(cause, name, prior) for cause in causes]).T
        # The intercept is what raters dock for no reason that a finding gives. No rule is charged with it.
        _, weights = _solve(rows, _rating_loss(rated), start, np.full(len(causes), COST_PRIOR_STRENGTH), floor, ceiling)
        for cause, weight in zip(causes, weights.round(2), strict=True):
            if weight:
                costs[cause][name] = float(weight)
    return dict(sorted({**prior, **costs}.items()))


def fit_thresholds(
    lost: Sequence[tuple[float, float]], verdicts: Sequence[Verdict], sound: Sequence[float] = ()
) -> LossThresholds:
    """From what findings took from each patch's substance and polish, the thresholds with fewest errors.

    `sound` is what findings took from the substance of patches in which no proof found a fault.
    """

    def threshold(losses: Numbers, earned: Sequence[bool], lowest: float) -> float:
        candidates = np.arange(lowest, max(5, lowest + 0.1), 0.1).round(1)
        wrong = ((losses >= candidates[:, None]) != np.array(earned)).sum(1)
        # Several are about as good, and the mildest of them accuses the fewest good patches.
        return float(candidates[wrong <= wrong.min() + len(losses) // 100].max())

    substance, polish = np.array(lost).T
    spared = float(np.quantile(sound, 1 - MOST_SOUND_SENT_BACK)) + 0.1 if sound else 0.0
    return LossThresholds(
        rework=threshold(
            substance, [verdict is Verdict.REWORK for verdict in verdicts], max(LOWEST_FOR_REWORK, spared)
        ),
        minor=threshold(polish, [verdict is not Verdict.MERGE for verdict in verdicts], 0.1),
    )


def _lost(observed: ObservedExample, costs: Mapping[str, Cost]) -> tuple[float, float]:
    return lost_to_findings(observed.observation.findings, losses_for(observed.observation.amounts, costs))


def _pass_model_or_prior(graded: Sequence[ObservedExample], basis: str, prior: FittedWeights | None) -> PassModel:
    before = prior.odds[basis] if prior else None
    if odds := fit_pass_model(graded, basis, before) or before:
        return odds
    raise InputError(
        f"Fitting from scratch needs {FEWEST_OUTCOMES} passing and {FEWEST_OUTCOMES} failing patches whose tasks "
        "have a reference and hidden tests, in every fold. Give more, or leave out --from-scratch."
    )


def _logistic(
    features: Sequence[Mapping[str, float]],
    loss: Loss,
    start: Mapping[str, float],
    lowest: Mapping[str, float],
    strength: float,
) -> PassModel:
    """A model in which no feature can raise the chance. `loss` takes the log-odds against."""
    names = list(dict.fromkeys(name for each in features for name in each))
    rows = _matrix(features, names)
    strengths = strength * np.maximum(rows.var(0), 0.01)
    prior, floor = _matrix([start, lowest], names)
    intercept, weights = _solve(rows, loss, prior, strengths, floor, np.full(len(names), np.inf))
    fitted = {name: round(float(weight), 3) for name, weight in zip(names, weights, strict=True)}
    return PassModel(intercept=round(-intercept, 3), doubts={name: weight for name, weight in fitted.items() if weight})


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
    default = default_cost(cause).get(name, 0.0)
    start = prior[cause].get(name, 0.0) if cause in prior else default
    if cause in _COSMETIC:
        return start, COST_FLOOR * default, 0.0 if name in SUBSTANCE else COSMETIC_CEILING
    return start, COST_FLOOR * default, np.inf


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
