"""A whole report: the standings, the comparisons and the answer that they add up to."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from patchjudge.report import words
from patchjudge.report.caveats import unproven
from patchjudge.report.closing import FEW_AGENTS
from patchjudge.report.comparison import Comparison, Pair, by_pair, compare
from patchjudge.report.standing import MERGE_SCORE, MERGEABLE, Measure, Standing
from patchjudge.report.statistics import RATE
from patchjudge.report.summary import Summary

READING = (
    "Resolved: the tests show a fix. Mergeable: the verdict is merge, with no clean-up. Intervals are 95% and "
    "clustered by task. A range in place of a figure is its bounds, whatever the missing or unverified results are."
)
READING_DIFFERENCES = (
    "First minus second, paired by task, with a 95% interval. “Probably” marks a gap that could be chance once the "
    "number of pairs is allowed for."
)
_NAMED_RIVALS = 3


@dataclass(frozen=True)
class Report:
    summary: Summary
    baseline: str | None = None

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return compare(self.summary, self.baseline)

    @cached_property
    def main_pairs(self) -> dict[Pair, list[Comparison]]:
        """Few enough to read: among many agents, each against the next in rank."""
        pairs, standings = by_pair(self.comparisons), self.summary.standings
        if self.baseline or len(standings) <= FEW_AGENTS:
            return pairs
        return {pair: pairs[pair] for pair in pairwise(standings) if pair in pairs}

    @property
    def answer(self) -> list[str]:
        """Which agent would I merge, and how sure is that? A paragraph for each rubric."""
        return [" ".join(self._answer(ranked)) for ranked in self.summary.rankings.values()]

    def _answer(self, ranked: list[Standing]) -> Iterator[str]:
        leader = ranked[0]
        if len(self.summary.rankings) > 1:
            yield f"Judged by {leader.rubric}:"
        marks = [mark for standing in ranked for mark in standing.marks]
        yield from unproven(marks)
        if any(mark.unverified for mark in marks) and not any(MERGEABLE.read(mark) for mark in marks):
            yield "No patch is shown to be mergeable."
            yield from self._by_score(ranked)
        elif not leader[MERGEABLE].known:
            yield "Too little is scored to say which patches are mergeable."
        elif len(ranked) == 1:
            yield f"“{leader.name}” has {_rate(leader, MERGEABLE)}."
        else:
            level = ranked[1][MERGEABLE].bounds == leader[MERGEABLE].bounds
            yield f"“{leader.name}” {'shares first place' if level else 'ranks first'} with {_rate(leader, MERGEABLE)}."
            yield from self._certainty(leader, len(ranked) - 1, MERGEABLE)
        passed = [mark for mark in marks if mark.resolved and mark.score.verdict]
        if passed:
            merged = sum(bool(MERGEABLE.read(mark)) for mark in passed)
            most = merged + sum(mark.unverified for mark in passed)
            count = f"{merged:,}" if most == merged else f"{merged:,} to {most:,}"
            yield (
                f"Of {words.plural(len(passed), 'scored patch')} that passed the tests, {count} "
                f"({words.span((merged / len(passed), most / len(passed)), RATE)}) could be merged with no clean-up."
            )

    def _by_score(self, ranked: list[Standing]) -> Iterator[str]:
        leader = ranked[0]
        score = leader[MERGE_SCORE]
        mean = f"a mean MergeScore of {words.figure(score)} ({words.denominator(score, MERGE_SCORE)})"
        if len(ranked) == 1:
            yield f"“{leader.name}” has {mean}."
        else:
            level = ranked[1][MERGE_SCORE].bounds == score.bounds
            yield f"“{leader.name}” {'shares first place' if level else 'ranks first'} with {mean}."
            yield from self._certainty(leader, len(ranked) - 1, MERGE_SCORE)

    def _certainty(self, leader: Standing, others: int, measure: Measure) -> Iterator[str]:
        own = [each for each in self.comparisons if each.first is leader and each.measure is measure]
        own = [each for each in own if each.second.rubric == leader.rubric]
        if len(own) < others:
            return
        rivals = [f"“{each.second.name}”" for each in own if each.answer != "ahead"]
        doubt = f"On {words.plural(len(leader.tasks), 'task')} it is not clearly ahead of"
        if not rivals:
            yield f"It is clearly ahead of {'the other' if others == 1 else f'all {others:,} others'}."
        elif len(rivals) <= _NAMED_RIVALS:
            yield f"{doubt} {' or '.join(filter(None, [', '.join(rivals[:-1]), rivals[-1]]))}."
        else:
            yield f"{doubt} {len(rivals):,} of the {others:,} others."


def _rate(standing: Standing, measure: Measure) -> str:
    rate = standing[measure]
    return (
        f"{words.figure(rate)} {measure.name} ({words.denominator(rate, measure)}; "
        f"95% interval {words.span(rate.interval, rate.scale)})"
    )
