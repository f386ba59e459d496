"""Means with their uncertainty. Attempts at one task are not independent, so the task is the unit of sampling."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

CONFIDENCE = 0.95

Range = tuple[float, float]
RATE: Range = (0.0, 1.0)

Values = Sequence[float | None]
"""One task's attempts. None is a result that is missing."""


class SampleMean(NamedTuple):
    """The mean of some values, and its cluster-robust standard error, which takes two tasks."""

    mean: float
    standard_error: float | None
    size: int
    tasks: int

    @classmethod
    def of(cls, cells: Sequence[tuple[float, int]]) -> "SampleMean":
        """From each task's sum and count."""
        size, tasks = sum(count for _, count in cells), len(cells)
        mean = math.fsum(total for total, _ in cells) / size
        squares = math.fsum((total - mean * count) ** 2 for total, count in cells)
        return cls(mean, math.sqrt(squares * tasks / (tasks - 1)) / size if tasks > 1 else None, size, tasks)


@dataclass(frozen=True, slots=True)
class Estimate:
    """A mean over planned attempts, some of whose results may be missing."""

    planned: int
    observed: SampleMean | None
    """Of the results that are known."""
    scale: Range | None = None
    extremes: tuple[SampleMean, SampleMean] | None = None
    """With every missing result at the bottom of the scale, and at the top."""
    unverified: int = 0
    """Results that are missing because nothing showed them good or bad."""

    @property
    def sample(self) -> SampleMean | None:
        """The mean of the known results. None beside unverified ones, since then only the bad results are known."""
        return None if self.unverified else self.observed

    @property
    def known(self) -> int:
        return self.observed.size if self.observed else 0

    @property
    def complete(self) -> bool:
        return self.known == self.planned

    @property
    def total(self) -> float:
        return self.observed.mean * self.known if self.observed else 0.0

    @property
    def bounds(self) -> Range | None:
        """Where the mean of all that was planned lies, whatever the missing results are."""
        return (self.extremes[0].mean, self.extremes[1].mean) if self.extremes else None

    @property
    def interval(self) -> Range | None:
        """Where the mean on other such tasks lies. It spans the bounds, since results do not go missing at random."""
        if self.observed is None:
            return None
        if self.extremes is None or self.scale is None:
            return t_interval(self.observed)
        low, high = map(wilson_interval if self.scale == RATE else t_interval, self.extremes)
        return low and high and (max(low[0], self.scale[0]), min(high[1], self.scale[1]))


def estimate(tasks: Iterable[Values], scale: Range | None = None) -> Estimate:
    """The mean over attempts. `scale` holds every possible value, where there is such a range."""
    cells = [(*_sum_and_count(values), len(values)) for values in tasks]
    known = [(total, count) for total, count, _ in cells if count]
    observed = SampleMean.of(known) if known else None
    planned = sum(size for *_, size in cells)
    if scale is None or not cells:
        return Estimate(planned, observed)
    low, high = (SampleMean.of([(total + end * (size - count), size) for total, count, size in cells]) for end in scale)
    return Estimate(planned, observed, scale, (low, high))


def pass_at_k(tasks: Iterable[Values], k: int) -> Estimate:
    """The chance that one of k attempts succeeds, over the tasks that have k. The estimator is the unbiased one."""
    ranges = []
    for values in tasks:
        if len(values) >= k:
            successes, known = _sum_and_count(values)
            draws = math.comb(len(values), k)
            failures = (len(values) - round(successes), known - round(successes))
            ranges.append([1 - math.comb(count, k) / draws for count in failures])
    low, high = (SampleMean.of([(ends[side], 1) for ends in ranges]) for side in (0, 1))
    settled = [(least, 1) for least, most in ranges if least == most]
    return Estimate(len(ranges), SampleMean.of(settled) if settled else None, RATE, (low, high))


def t_interval(sample: SampleMean) -> Range | None:
    if sample.standard_error is None:
        return None
    margin = _critical(sample.tasks - 1) * sample.standard_error
    return sample.mean - margin, sample.mean + margin


def wilson_interval(sample: SampleMean) -> Range:
    """Wilson's interval, which holds near 0% and 100%, at the number of independent attempts that these are worth."""
    rate, size, z = sample.mean, _effective_size(sample), _critical(math.inf)
    centre = rate + z * z / (2 * size)
    margin = z * math.sqrt(max(rate * (1 - rate), 0) / size + (z / (2 * size)) ** 2)
    return (centre - margin) / (1 + z * z / size), (centre + margin) / (1 + z * z / size)


def _effective_size(sample: SampleMean) -> float:
    """Korn and Graubard's: the design effect, and a discount for having estimated it from few tasks."""
    if not sample.standard_error or sample.size == sample.tasks:
        return sample.tasks
    size = sample.mean * (1 - sample.mean) / sample.standard_error**2
    size *= (_critical(sample.size - 1) / _critical(sample.tasks - 1)) ** 2
    return min(max(size, sample.tasks), sample.size)


def _critical(degrees: float) -> float:
    # Imported here because the summary that closes every command shows standard errors, and no interval.
    from scipy.special import stdtrit

    return float(stdtrit(degrees, (1 + CONFIDENCE) / 2))


def _sum_and_count(values: Values) -> tuple[float, int]:
    known = [value for value in values if value is not None]
    return sum(known), len(known)
