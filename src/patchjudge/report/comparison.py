"""Which of two agents is better on their common tasks, in plain words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from statistics import fmean
from typing import Literal

import numpy as np

from patchjudge.records.errors import InputError
from patchjudge.report.differences import Array, Difference, difference, holm
from patchjudge.report.standing import HEADLINES, RESOLVED, Measure, Standing
from patchjudge.report.statistics import CONFIDENCE, RATE, Range, Values
from patchjudge.report.summary import Summary
from patchjudge.report.words import plural, points

ALL_PAIRS_UP_TO = 50
"""Agents. Pairs grow with the square, so past this each agent is compared with the next in rank."""
FEWEST_DIFFERING = 6
"""Tasks. Even five wins of five happen by chance more than one time in twenty."""

Answer = Literal["ahead", "probably ahead", "cannot tell", "probably behind", "behind", "not comparable"]
Pair = tuple[Standing, Standing]


@dataclass(frozen=True, slots=True)
class Comparison:
    first: Standing
    second: Standing
    measure: Measure
    difference: Difference | None
    """First minus second. None when they share no task, or no rubric."""
    adjusted_p_value: float | None
    """Allowing for all the pairs that were compared on this measure."""

    @property
    def answer(self) -> Answer:
        if self.difference is None:
            return "not comparable"
        if not self.difference.sign or self._doubt:
            return "cannot tell"
        ahead = self.difference.sign > 0
        if self.adjusted_p_value is not None and self.adjusted_p_value < 1 - CONFIDENCE:
            return "ahead" if ahead else "behind"
        return "probably ahead" if ahead else "probably behind"

    @property
    def unverified(self) -> bool:
        """Then the tasks with a result on both sides are picked for being bad, and only the bounds mean anything."""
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
        return f"{text}; {self._doubt}" if self._doubt else text

    @property
    def sentence(self) -> str:
        first, second, answer = self.first.name, self.second.name, self.answer
        if answer == "cannot tell":
            return f"Cannot tell {first} from {second}: {self.details}."
        link = {"ahead": " of", "behind": "", "comparable": " with"}[answer.split()[-1]]
        return f"{first} is {answer}{link} {second}: {self.details}."

    @property
    def _doubt(self) -> str:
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
    pairs = _pairs(summary.standings, baseline)
    return [comparison for measure in HEADLINES for comparison in _on(measure, summary.standings, pairs)]


def by_pair(comparisons: Sequence[Comparison]) -> dict[Pair, list[Comparison]]:
    pairs = defaultdict(list)
    for comparison in comparisons:
        pairs[comparison.first, comparison.second].append(comparison)
    return dict(pairs)


def _pairs(standings: Sequence[Standing], baseline: str | None) -> list[Pair]:
    if baseline is None:
        return list(combinations(standings, 2) if len(standings) <= ALL_PAIRS_UP_TO else pairwise(standings))
    names = {standing.name: standing for standing in standings}
    if baseline not in names:
        raise InputError(f"the baseline {baseline!r} is not among the agents: {', '.join(names)}")
    return [(standing, names[baseline]) for standing in standings if standing.name != baseline]


def _on(measure: Measure, standings: Sequence[Standing], pairs: Sequence[Pair]) -> Iterator[Comparison]:
    scale = measure.scale or RATE
    if not any(standing[measure].known for standing in standings):
        return
    tables = {standing: np.array([_row(task, scale) for task in standing.values(measure)]) for standing in standings}
    numbers: dict[str, int] = {}
    tasks = {each: np.array([numbers.setdefault(task, len(numbers)) for task in each.tasks]) for each in standings}

    def paired(first: Standing, second: Standing) -> Difference | None:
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


def _comparable(first: Standing, second: Standing, measure: Measure) -> bool:
    return measure is RESOLVED or first.rubric == second.rubric


def _row(values: Values, scale: Range) -> tuple[float, float, float]:
    known = [value for value in values if value is not None]
    low, high = ((sum(known) + end * (len(values) - len(known))) / len(values) for end in scale)
    return fmean(known) if known else np.nan, low, high
