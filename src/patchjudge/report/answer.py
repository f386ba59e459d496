"""The full report: a summary, the comparisons between its agents, and the answer that they add up to."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from patchjudge.report import formatting
from patchjudge.report.agent_stats import MERGE_SCORE, MERGEABLE, AgentStats, Measure
from patchjudge.report.comparison import Comparison, Pair, by_pair, compare
from patchjudge.report.statistics import RATE
from patchjudge.report.summary import FEW_AGENTS, Summary, missing_evidence_notes
from patchjudge.report.trust import trust

_MAX_AGENTS_NAMED = 3


@dataclass(frozen=True)
class Report:
    """A summary with its paired comparisons. With `baseline`, every agent is compared with that one."""

    summary: Summary
    baseline: str | None = None

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return compare(self.summary, self.baseline)

    @cached_property
    def main_pairs(self) -> dict[Pair, list[Comparison]]:
        """The comparisons that are printed. Among many agents, these are each agent against the next in rank."""
        pairs, agents = by_pair(self.comparisons), self.summary.agents
        if self.baseline or len(agents) <= FEW_AGENTS:
            return pairs
        return {pair: pairs[pair] for pair in pairwise(agents) if pair in pairs}

    @property
    def answer(self) -> list[str]:
        """Which agent would I merge, and how sure is that? A paragraph for each rubric."""
        return [" ".join(self._answer(ranked)) for ranked in self.summary.rankings.values()]

    @property
    def trust(self) -> list[str]:
        """How far the verdicts can be trusted, for each rubric whose scores say."""
        attempts = ([each for stats in ranked for each in stats.attempts] for ranked in self.summary.rankings.values())
        return list(filter(None, map(trust, attempts)))

    def _answer(self, ranked: list[AgentStats]) -> Iterator[str]:
        leader = ranked[0]
        if len(self.summary.rankings) > 1:
            yield f"Judged by {leader.rubric}:"
        attempts = [attempt for stats in ranked for attempt in stats.attempts]
        yield from missing_evidence_notes(attempts)
        none_mergeable = not any(MERGEABLE.read(attempt) for attempt in attempts)
        if none_mergeable and any(attempt.unverified for attempt in attempts):
            yield "No patch is shown to be mergeable."
            yield from self._by_score(ranked)
        elif not leader[MERGEABLE].known:
            yield "Too little is scored to say which patches are mergeable."
        elif len(ranked) == 1:
            yield f"“{leader.name}” has {_rate(leader, MERGEABLE)}."
        elif none_mergeable:
            yield "No agent has a mergeable patch."
        else:
            level = ranked[1][MERGEABLE].bounds == leader[MERGEABLE].bounds
            yield f"“{leader.name}” {'shares first place' if level else 'ranks first'} with {_rate(leader, MERGEABLE)}."
            yield from self._certainty(leader, len(ranked) - 1, MERGEABLE)
        passed = [attempt for attempt in attempts if attempt.resolved and attempt.score.verdict]
        if passed:
            merged = sum(bool(MERGEABLE.read(attempt)) for attempt in passed)
            most = merged + sum(attempt.unverified for attempt in passed)
            count = f"{merged:,}" if most == merged else f"{merged:,} to {most:,}"
            share = formatting.span((merged / len(passed), most / len(passed)), RATE)
            yield (
                f"Of {formatting.plural(len(passed), 'scored patch')} that passed the tests, {count} "
                f"({share}) could be merged with no clean-up."
            )

    def _by_score(self, ranked: list[AgentStats]) -> Iterator[str]:
        leader = ranked[0]
        score = leader[MERGE_SCORE]
        mean = f"a mean MergeScore of {formatting.figure(score)} ({formatting.denominator(score, MERGE_SCORE)})"
        if len(ranked) == 1:
            yield f"“{leader.name}” has {mean}."
        else:
            level = ranked[1][MERGE_SCORE].bounds == score.bounds
            yield f"“{leader.name}” {'shares first place' if level else 'ranks first'} with {mean}."
            yield from self._certainty(leader, len(ranked) - 1, MERGE_SCORE)

    def _certainty(self, leader: AgentStats, others: int, measure: Measure) -> Iterator[str]:
        own = [each for each in self.comparisons if each.first is leader and each.measure is measure]
        own = [each for each in own if each.second.rubric == leader.rubric]
        if len(own) < others:
            return
        close = [f"“{each.second.name}”" for each in own if each.answer != "ahead"]
        not_ahead = f"On {formatting.plural(len(leader.tasks), 'task')} it is not clearly ahead of"
        if not close:
            yield f"It is clearly ahead of {'the other' if others == 1 else f'all {others:,} others'}."
        elif len(close) <= _MAX_AGENTS_NAMED:
            yield f"{not_ahead} {' or '.join(filter(None, [', '.join(close[:-1]), close[-1]]))}."
        else:
            yield f"{not_ahead} {'any' if len(close) == others else f'{len(close):,}'} of the {others:,} others."


def _rate(stats: AgentStats, measure: Measure) -> str:
    rate = stats[measure]
    return (
        f"{formatting.figure(rate)} {measure.name} ({formatting.denominator(rate, measure)}; "
        f"95% interval {formatting.span(rate.interval, rate.scale)})"
    )
