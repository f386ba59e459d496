"""Which of two agents is better on their common tasks.

Both meet the same hard and easy tasks, so differences are paired by task, which removes most of the noise.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtr

from patchjudge.records.errors import InputError
from patchjudge.report.agent_stats import HEADLINES, RESOLVED, AgentStats, Measure
from patchjudge.report.formatting import plural, points
from patchjudge.report.statistics import CONFIDENCE, RATE, Range, SampleMean, Values, t_interval
from patchjudge.report.summary import Summary

ALL_PAIRS_UP_TO = 50
"""Agents. Pairs grow with the square, so past this each agent is compared with the next in rank."""
FEWEST_DIFFERING = 6
"""Tasks. Even five wins of five happen by chance more than one time in twenty."""
Conclusion = Literal["ahead", "probably ahead", "cannot tell", "probably behind", "behind", "not comparable"]
Pair = tuple[AgentStats, AgentStats]
Array = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Difference:
    """One agent's mean minus another's, paired by task."""

    common: int
    """Tasks that both were given."""
    observed: SampleMean | None
    """Of the per-task differences, where both have results."""
    wins: int
    losses: int
    bounds: Range
    """Of the mean over all common tasks, whatever the missing results are."""
    interval: Range | None
    p_value: float | None

    @property
    def sign(self) -> int:
        """The side of zero that the whole interval lies on, or 0."""
        low, high = self.interval or (0, 0)
        return (low > 0) - (high < 0)

    def __neg__(self) -> "Difference":
        observed = self.observed and self.observed._replace(mean=-self.observed.mean)
        bounds, interval = _negated(self.bounds), self.interval and _negated(self.interval)
        return Difference(self.common, observed, self.losses, self.wins, bounds, interval, self.p_value)


@dataclass(frozen=True, slots=True)
class Comparison:
    """Two agents on one measure: their difference, and what can be concluded from it."""

    first: AgentStats
    second: AgentStats
    measure: Measure
    difference: Difference | None
    """First minus second. None when they share no task, or no rubric."""
    adjusted_p_value: float | None
    """Allowing for all the pairs that were compared on this measure."""

    @property
    def reversed(self) -> "Comparison":
        """The same comparison, as the second agent sees it."""
        return replace(self, first=self.second, second=self.first, difference=self.difference and -self.difference)

    @property
    def answer(self) -> Conclusion:
        if self.difference is None:
            return "not comparable"
        if not self.difference.sign or self._why_inconclusive:
            return "cannot tell"
        ahead = self.difference.sign > 0
        if self.adjusted_p_value is not None and self.adjusted_p_value < 1 - CONFIDENCE:
            return "ahead" if ahead else "behind"
        return "probably ahead" if ahead else "probably behind"

    @property
    def unverified(self) -> bool:
        """Whether either has unverified patches. The known results are then biased, and only the bounds are shown."""
        return bool(self.first[self.measure].unverified or self.second[self.measure].unverified)

    @property
    def gap(self) -> str:
        if self.difference and self.unverified:
            return "{:+z.1f} to {:+z.1f}".format(*(end * points(self.measure.scale) for end in self.difference.bounds))
        observed = self.difference.observed if self.difference else None
        return f"{observed.mean * points(self.measure.scale):+z.1f}" if observed else ""

    @property
    def details(self) -> str:
        found = self.difference
        if found is None:
            shared = _comparable(self.first, self.second, self.measure)
            return "they have no task in common" if shared else "different judges or rubrics scored them"
        if self.unverified:
            return f"{self.gap} points on {plural(found.common, 'common task')}, whatever the unverified patches are"
        if found.observed is None:
            return f"none of their {plural(found.common, 'common task')} is {self.measure.known_as} for both"
        text = f"{self.gap} points"
        if found.interval:
            text += " ({:+z.1f} to {:+z.1f})".format(*(end * points(self.measure.scale) for end in found.interval))
        paired = f"{found.observed.tasks:,} of " if found.observed.tasks < found.common else ""
        text += f" on {paired}{plural(found.common, 'common task')}"
        text += f", better on {found.wins:,} and worse on {found.losses:,}"
        return f"{text}; {self._why_inconclusive}" if self._why_inconclusive else text

    @property
    def sentence(self) -> str:
        first, second, answer = self.first.name, self.second.name, self.answer
        if answer == "cannot tell":
            return f"Cannot tell {first} from {second}: {self.details}."
        link = {"ahead": " of", "behind": "", "comparable": " with"}[answer.split()[-1]]
        return f"{first} is {answer}{link} {second}: {self.details}."

    @property
    def _why_inconclusive(self) -> str:
        """Why an interval that leaves out zero settles nothing."""
        found = self.difference
        if found is None or not found.sign:
            return ""
        if found.wins + found.losses < FEWEST_DIFFERING:
            return "too few tasks differ"
        if any(end * found.sign <= 0 for end in found.bounds):
            return "the missing results could reverse it"
        return ""


def compare(summary: Summary, baseline: str | None = None) -> list[Comparison]:
    """Every pair on each headline measure, or every agent against `baseline`."""
    pairs = _pairs(summary.agents, baseline)
    return [comparison for measure in HEADLINES for comparison in _compare_on(measure, summary.agents, pairs)]


def by_pair(comparisons: Sequence[Comparison]) -> dict[Pair, list[Comparison]]:
    pairs = defaultdict(list)
    for comparison in comparisons:
        pairs[comparison.first, comparison.second].append(comparison)
    return dict(pairs)


def difference(first: Array, second: Array, scale: Range) -> Difference:
    """Each array has a row for each common task: its mean (NaN if unknown), and the lowest and highest it could be."""
    gaps = first[:, 0] - second[:, 0]
    gaps = gaps[~np.isnan(gaps)]
    bounds = float(np.mean(first[:, 1] - second[:, 2])), float(np.mean(first[:, 2] - second[:, 1]))
    observed = _mean_of(gaps) if len(gaps) else None
    interval, p_value = None, None
    if observed:
        interval, p_value = _bonett_price(gaps) if scale == RATE else _paired_t(observed)
    return Difference(len(first), observed, int(np.sum(gaps > 0)), int(np.sum(gaps < 0)), bounds, interval, p_value)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment, which keeps the chance of any false finding among all the tests at the stated level."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, p_values[index] * (len(p_values) - rank))
        adjusted[index] = min(highest, 1.0)
    return adjusted


def _pairs(agents: Sequence[AgentStats], baseline: str | None) -> list[Pair]:
    if baseline is None:
        return list(combinations(agents, 2) if len(agents) <= ALL_PAIRS_UP_TO else pairwise(agents))
    names = {stats.name: stats for stats in agents}
    if baseline not in names:
        raise InputError(f"the baseline {baseline!r} is not among the agents: {', '.join(names)}")
    return [(stats, names[baseline]) for stats in agents if stats.name != baseline]


def _compare_on(measure: Measure, agents: Sequence[AgentStats], pairs: Sequence[Pair]) -> Iterator[Comparison]:
    scale = measure.scale or RATE
    if not any(stats[measure].known for stats in agents):
        return
    tables = {stats: np.array([_task_row(task, scale) for task in stats.values(measure)]) for stats in agents}
    numbers: dict[str, int] = {}
    tasks = {each: np.array([numbers.setdefault(task, len(numbers)) for task in each.tasks]) for each in agents}

    def paired(first: AgentStats, second: AgentStats) -> Difference | None:
        common, left, right = np.intersect1d(tasks[first], tasks[second], assume_unique=True, return_indices=True)
        if not len(common) or not _comparable(first, second, measure):
            return None
        rows: tuple[Array, Array] = tables[first][left], tables[second][right]
        return difference(*rows, scale)

    found = {pair: paired(*pair) for pair in pairs}
    tested = {pair: each.p_value for pair, each in found.items() if each and each.p_value is not None}
    adjusted = dict(zip(tested, holm(list(tested.values())), strict=True))
    for pair, each in found.items():
        yield Comparison(*pair, measure, each, adjusted.get(pair))


def _negated(ends: Range) -> Range:
    return -ends[1], -ends[0]


def _comparable(first: AgentStats, second: AgentStats, measure: Measure) -> bool:
    return measure is RESOLVED or first.rubric == second.rubric


def _task_row(values: Values, scale: Range) -> tuple[float, float, float]:
    """A task's mean, and the lowest and highest that it could be given the missing results."""
    known = [value for value in values if value is not None]
    low, high = ((sum(known) + end * (len(values) - len(known))) / len(values) for end in scale)
    return fmean(known) if known else np.nan, low, high


def _mean_of(gaps: Array) -> SampleMean:
    error = float(np.std(gaps, ddof=1)) / math.sqrt(len(gaps)) if len(gaps) > 1 else None
    return SampleMean(float(np.mean(gaps)), error, len(gaps), len(gaps))


def _bonett_price(gaps: Array) -> tuple[Range, float]:
    """Bonett and Price's interval. Adding one win and one loss keeps its coverage when two agents seldom disagree."""
    padded = np.append(gaps, (1.0, -1.0))
    mean, error = float(np.mean(padded)), float(np.std(padded)) / math.sqrt(len(padded))
    margin = float(ndtri((1 + CONFIDENCE) / 2)) * error
    return (max(mean - margin, -1.0), min(mean + margin, 1.0)), 2 * float(ndtr(-abs(mean) / error))


def _paired_t(sample: SampleMean) -> tuple[Range | None, float | None]:
    if sample.standard_error is None:
        return None, None
    if sample.standard_error == 0:
        return t_interval(sample), float(sample.mean == 0)
    return t_interval(sample), 2 * float(stdtr(sample.tasks - 1, -abs(sample.mean) / sample.standard_error))
