"""The report's tables as plain cells."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from patchjudge.records.text import Table
from patchjudge.report import words
from patchjudge.report.marks import DIMENSIONS
from patchjudge.report.standing import (
    COST,
    MERGEABLE,
    P_RESOLVED,
    RESOLVED,
    SPENDING,
    Counts,
    Measure,
    Standing,
    dimension,
)
from patchjudge.report.statistics import Estimate
from patchjudge.report.summary import Summary


def tables(summary: Summary) -> Iterator[Table]:
    """All that follows the leaderboard. A table with nothing known is left out."""
    standings = summary.standings
    if not standings:
        return
    yield from _dimensions(standings)
    yield from _at_k(standings, RESOLVED, "pass@k", "is resolved")
    yield from _at_k(standings, MERGEABLE, "merge@k", "is mergeable")
    yield from _means(standings, "Custom scorers", "", {m.name: m for each in standings for m in each.scorers}.values())
    yield from _means(standings, "Cost and time", _spent(standings), SPENDING)
    if any(not standing[RESOLVED].known for standing in standings):
        yield from _means(standings, "Without tests", "The judge's estimate of the resolve rate.", [P_RESOLVED])
    yield _states(standings, "Patches", lambda counts: counts.patches)
    yield _states(standings, "Tests", lambda counts: counts.tests)
    ran = Counts.of(summary.marks).what_ran
    yield _states(standings, "Verdicts", lambda counts: counts.verdicts, ran)
    yield from _failures(standings)


def findings(summary: Summary) -> Iterator[Table]:
    for rubric, ranked in summary.rankings.items():
        counts = Counts.of([mark for standing in ranked for mark in standing.marks])
        rows = [[rule, f"{count:,}", words.percent(count / counts.scored)] for rule, count in counts.commonest]
        if rows:
            caption = f"Among {words.plural(counts.scored, 'attempt')} scored by {rubric.judge}."
            yield Table("Commonest findings", caption, ["Rule", "Attempts", "Share"], rows)


def _dimensions(standings: Sequence[Standing]) -> Iterator[Table]:
    measures = [dimension(name) for name in DIMENSIONS]

    def row(standing: Standing) -> list[str]:
        samples = [standing[measure].observed for measure in measures]
        first = standing[measures[0]]
        means = [f"{sample.mean:.1f}" if sample else "-" for sample in samples]
        return [standing.name, *means, f"{first.known:,} of {first.planned:,}"]

    if any(standing[measures[0]].known for standing in standings):
        header = ["Agent", "Correct", "Complete", "Quality", "Safe", "Ready", "Scored"]
        caption = "Correctness, completeness, code quality, non-regression risk and merge-readiness, where 10 is best."
        yield Table("Dimensions", caption, header, [row(standing) for standing in standings])


def _at_k(standings: Sequence[Standing], measure: Measure, title: str, event: str) -> Iterator[Table]:
    rows = [
        [standing.name, str(k), words.figure(each), words.span(each.interval, each.scale), f"{each.planned:,}"]
        for standing in standings
        for k, each in standing.at_k(measure).items()
    ]
    if rows:
        caption = f"The chance that at least one of k attempts {event}, over the tasks that have k attempts."
        yield Table(title, caption, ["Agent", "k", title, "95% interval", "Tasks"], rows)


def _means(standings: Sequence[Standing], title: str, caption: str, measures: Iterable[Measure]) -> Iterator[Table]:
    rows = [
        [standing.name, measure.title, *_mean(standing[measure])]
        for measure in measures
        for standing in standings
        if standing[measure].known
    ]
    if rows:
        yield Table(title, caption, ["Agent", "Measure", "Mean", "95% interval", "Known"], rows)


def _mean(estimate: Estimate) -> list[str]:
    return [words.figure(estimate), words.span(estimate.interval, None), f"{estimate.known:,} of {estimate.planned:,}"]


def _spent(standings: Sequence[Standing]) -> str:
    costs = [standing[COST] for standing in standings]
    known, planned = sum(cost.known for cost in costs), sum(cost.planned for cost in costs)
    total = f"${sum(cost.total for cost in costs):,.2f} in all, known" if known else "Cost is known"
    return f"Per attempt. {total} for {known:,} of {words.plural(planned, 'attempt')}."


def _states(
    standings: Sequence[Standing], title: str, read: Callable[[Counts], dict[str, int]], caption: str = ""
) -> Table:
    tallies = [read(standing.counts) for standing in standings]
    states = [state for state in tallies[0] if any(tally[state] for tally in tallies)]
    rows = [
        [standing.name, *(f"{tally[state]:,}" for state in states), f"{standing.counts.planned:,}"]
        for standing, tally in zip(standings, tallies, strict=True)
    ]
    return Table(title, caption, ["Agent", *states, "Planned"], rows)


def _failures(standings: Sequence[Standing]) -> Iterator[Table]:
    failed = [
        [standing.name, owner, kind, f"{count:,}"]
        for standing in standings
        for owner, kinds in standing.counts.failures.items()
        for kind, count in kinds.items()
    ]
    if failed:
        caption = "Only the agent's own count against it. The rest leave a result missing."
        yield Table("Failures", caption, ["Agent", "Owner", "Kind", "Attempts"], failed)
    unscored = [
        [standing.name, reason, f"{count:,}"]
        for standing in standings
        for reason, count in standing.counts.unscored.items()
    ]
    if unscored:
        yield Table("Unscored", "", ["Agent", "Reason", "Attempts"], unscored)
