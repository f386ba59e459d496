"""How well scores separate, rank and predict. Patches of one task are alike, so every interval resamples tasks."""

from collections.abc import Callable, Iterator, Sequence
from math import comb
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from patchjudge.records.base import Record

RESAMPLES = 1000
BINS = 10
FEWEST_TASKS = 5
"""How many tasks an interval needs. Resampling fewer says next to nothing."""

Numbers = NDArray[np.float64]
Tasks = Sequence[str] | NDArray[Any]


class Figure(Record):
    """A measure with its 95% interval. The value is None where the data cannot define it."""

    value: float | None
    low: float | None = None
    high: float | None = None
    count: int
    """How many items it averages over: patches, or tasks for a measure within tasks."""


class Bin(Record):
    """Patches with a similar predicted chance, and the share of them for which it came true."""

    count: int
    predicted: float
    observed: float


def auc(scores: ArrayLike, labels: ArrayLike, tasks: Tasks) -> Figure:
    """The chance that a positive outscores a negative, pooled over tasks. A tie counts half."""
    levels, positive = _levels(scores), np.asarray(labels, dtype=float)
    return _resampled(lambda weights: _auc(levels, positive, weights), tasks)


def within_task_auc(scores: ArrayLike, labels: ArrayLike, tasks: Tasks) -> Figure:
    """The mean of each task's own AUC, over the tasks that have both outcomes."""
    each = [_auc(_levels(values), truth, np.ones(len(truth))) for values, truth in _by_task(scores, labels, tasks)]
    defined = [value for value in each if not np.isnan(value)]
    return mean(defined, np.arange(len(defined)))


def roc(scores: ArrayLike, labels: ArrayLike) -> list[tuple[float, float]]:
    """False and true positive rates from the highest threshold down. Empty without both outcomes."""
    levels, positive = _levels(scores), np.asarray(labels, dtype=float)
    if not 0 < positive.sum() < len(positive):
        return []
    false, true = (np.cumsum(np.bincount(levels, side)[::-1]) / side.sum() for side in (1 - positive, positive))
    return [(0.0, 0.0), *zip(false.tolist(), true.tolist(), strict=True)]


def calibration_error(chances: ArrayLike, labels: ArrayLike, tasks: Tasks, stands_for: ArrayLike = 1.0) -> Figure:
    """The mean gap between predicted and observed rates, in ten bins of equal width. `stands_for` weighs each item."""
    bins, gaps = _bins(chances), np.asarray(chances, dtype=float) - np.asarray(labels, dtype=float)

    def error(drawn: Numbers) -> float:
        weights = drawn * np.asarray(stands_for, dtype=float)
        return float(np.abs(np.bincount(bins, gaps * weights)).sum() / weights.sum())

    return _resampled(error, tasks)


def calibration_bins(chances: ArrayLike, labels: ArrayLike, stands_for: ArrayLike = 1.0) -> list[Bin]:
    bins, predicted, observed = _bins(chances), np.asarray(chances, dtype=float), np.asarray(labels, dtype=float)
    members = ((bins == number) * np.asarray(stands_for, dtype=float) for number in np.unique(bins))
    return [
        Bin(count=int(np.count_nonzero(of)), predicted=of @ predicted / of.sum(), observed=of @ observed / of.sum())
        for of in members
    ]


def spearman(first: ArrayLike, second: ArrayLike, tasks: Tasks) -> Figure:
    levels = _levels(first), _levels(second)

    def correlation(weights: Numbers) -> float:
        # Mid-ranks centre on half of the total weight.
        x, y = (_mid_ranks(each, weights) - weights.sum() / 2 for each in levels)
        return float((weights * x * y).sum() / np.sqrt((weights * x * x).sum() * (weights * y * y).sum()))

    return _resampled(correlation, tasks)


def mean(values: ArrayLike, tasks: Tasks) -> Figure:
    numbers = np.asarray(values, dtype=float)
    return _resampled(lambda weights: (numbers * weights).sum() / weights.sum(), tasks)


def best_of(size: int | None, scores: ArrayLike, labels: ArrayLike, tasks: Tasks) -> tuple[Figure, Figure, Figure]:
    """The resolve rate when the judge, chance and an oracle pick among `size` random patches of a task, or all.

    These are exact expectations, over the tasks that have that many. Ties are broken at random.
    """
    rates = []
    for values, truth in _by_task(scores, labels, tasks):
        if len(truth) >= (size or 2):
            drawn = size or len(truth)
            rates.append((_top(values, truth, drawn), truth.mean(), _top(truth, truth, drawn)))
    judge, chance, oracle = (mean(column, np.arange(len(rates))) for column in np.reshape(rates, (-1, 3)).T)
    return judge, chance, oracle


def _top(scores: Numbers, labels: Numbers, drawn: int) -> float:
    levels = _levels(scores)
    counts = np.bincount(levels)
    none_higher = [comb(int(count), drawn) / comb(len(labels), drawn) for count in np.cumsum(counts)]
    return float(np.diff(none_higher, prepend=0) @ (np.bincount(levels, labels) / counts))


def _auc(levels: NDArray[np.intp], positive: Numbers, weights: Numbers) -> float:
    positives, negatives = weights * positive, weights * (1 - positive)
    pairs = positives.sum() * negatives.sum()
    return float((positives * _mid_ranks(levels, negatives)).sum() / pairs) if pairs else np.nan


def _mid_ranks(levels: NDArray[np.intp], weights: Numbers) -> Numbers:
    """The weight below each item, and half of that level with it."""
    totals = np.bincount(levels, weights)
    return np.asarray((np.cumsum(totals) - totals / 2)[levels], dtype=float)


def _levels(values: ArrayLike) -> NDArray[np.intp]:
    return np.unique(np.asarray(values), return_inverse=True)[1]


def _bins(chances: ArrayLike) -> NDArray[np.intp]:
    return np.array(np.minimum(np.multiply(chances, BINS), BINS - 1), dtype=np.intp)


def _by_task(scores: ArrayLike, labels: ArrayLike, tasks: Tasks) -> Iterator[tuple[Numbers, Numbers]]:
    groups, values, truth = _levels(tasks), np.asarray(scores, dtype=float), np.asarray(labels, dtype=float)
    for members in np.split(np.argsort(groups), np.cumsum(np.bincount(groups)))[:-1]:
        yield values[members], truth[members]


def _resampled(measure: Callable[[Numbers], float], tasks: Tasks) -> Figure:
    """`measure` takes each item's weight: how many times its task was drawn."""
    groups = _levels(tasks)
    with np.errstate(invalid="ignore", divide="ignore"):
        value = measure(np.ones(len(groups))) if len(groups) else np.nan
        bare = Figure(value=None if np.isnan(value) else value, count=len(groups))
        if np.isnan(value) or (size := int(groups.max()) + 1) < FEWEST_TASKS:
            return bare
        random = np.random.default_rng(0)
        draws = (np.bincount(random.integers(size, size=size), minlength=size) for _ in range(RESAMPLES))
        low, high = np.nanpercentile([measure(drawn[groups].astype(float)) for drawn in draws], [2.5, 97.5])
    # Where nothing varies, as in a share of 0%, resampling would claim certainty.
    return Figure(value=value, low=low, high=high, count=len(groups)) if low < high else bare
