"""The charts of a leaderboard: what mergeable work costs, how it compares with passing, and the scores."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from patchjudge.records.verification import Outcome
from patchjudge.report import formatting
from patchjudge.report.agent_stats import COST, MERGEABLE, P_RESOLVED, RESOLVED, AgentStats, AttemptStats, Measure
from patchjudge.report.charts import Axis, Colour, Histogram, Plot, Point, Series
from patchjudge.report.statistics import Estimate, Range

_NAMED_POINTS = 6
_FEWEST_FOR_BARS = 20
_WIDEST_BOUNDS = 0.5
"""A rate that could be anywhere in a wider range than this says too little to be drawn."""
_OUTCOMES: dict[bool | None, tuple[str, Colour]] = {
    True: ("Passed the tests", "blue"),
    False: ("Did not pass", "red"),
    None: ("Not known", "grey"),
}


def scatters(ranked: Sequence[AgentStats], sparse: Collection[AgentStats]) -> Iterator[Plot]:
    """Each is left out if no agent has a place on it. `sparse` agents, ranked last for their few tasks, have none."""
    shown = [stats for stats in ranked if stats not in sparse]
    if costs := _points(shown, COST):
        x = Axis.around("Cost per attempt", [0, *(each for point in costs for each in point.xs)], "${:g}")
        caption = "Up and to the left is better."
        if any(stats[COST].known and not stats[COST].complete for stats in shown):
            caption += " Some costs are missing, and each mean is of those that are known."
        yield _plot("Cost against mergeable", x, costs, ranked, caption)
    tested = any(stats[RESOLVED].known for stats in ranked)
    measure = RESOLVED if tested else P_RESOLVED
    if passing := _points(shown, measure):
        x = Axis.of_shares(measure.title, [each for point in passing for each in point.xs])
        caption = "The drop from the dashed line is work that passes and still needs a maintainer's hand."
        caption = caption if tested else "No test outcome is known, so passing is the judge's estimate."
        yield _plot("Passing against mergeable", x, passing, ranked, caption, diagonal="all that pass are mergeable")


def score_histogram(attempts: Sequence[AttemptStats]) -> Histogram:
    values = defaultdict(list)
    for attempt in attempts:
        if attempt.score.value is not None:
            passed = Outcome(attempt.tests).resolved if attempt.answer_search == "found" else attempt.resolved
            values[passed].append(attempt.score.value)
    caption = f"{sum(map(len, values.values())):,} of {len(attempts):,} scored. Failed tests cap a score below 50."
    groups = {group: values[resolved] for resolved, group in _OUTCOMES.items()}
    return Histogram.of("MergeScore by test outcome", Axis("MergeScore", 0, 100), groups, caption)


def _plot(
    title: str, x: Axis, points: list[Point], ranked: Sequence[AgentStats], caption: str, diagonal: str | None = None
) -> Plot:
    y = Axis.of_shares(MERGEABLE.title, [each for point in points for each in point.ys])
    left_out = len(ranked) - len(points)
    notes = {
        "Numbers are ranks in the leaderboard.": any(point.label != point.agent for point in points),
        "Thin lines are 95% intervals.": any(point.y_interval for point in points),
        "A hollow mark spans all that its missing results allow.": any(point.spread for point in points),
        f"Too little is known to place {formatting.plural(left_out, 'agent')}.": left_out > 0,
    }
    caption = " ".join([caption, *(note for note, applies in notes.items() if applies)])
    return Plot(title, x, y, [Series("", points, "green")], caption, diagonal, height=320)


def _points(ranked: Sequence[AgentStats], measure: Measure) -> list[Point]:
    points = []
    for rank, stats in enumerate(ranked, 1):
        x, y = stats[measure], stats[MERGEABLE]
        if (across := _extent(x)) and (up := _extent(y)):
            label = stats.name if len(ranked) <= _NAMED_POINTS else str(rank)
            tooltip = f"{stats.name}. {measure.title}: {formatting.figure(x)}. Mergeable: {formatting.figure(y)}."
            # Error bars from a handful of tasks span the whole plot and hide the points; the leaderboard has them.
            bars = (x.interval if x.scale else None, y.interval) if len(stats.tasks) >= _FEWEST_FOR_BARS else ()
            point = Point(sum(across) / 2, sum(up) / 2, label, tooltip, *bars)
            exact = across[0] == across[1] and up[0] == up[1]
            points.append(point._replace(spread=None if exact else (across, up), agent=stats.name))
    return points


def _extent(estimate: Estimate) -> Range | None:
    """The bounds of a rate, or else the mean as both ends. None if too little is known."""
    if estimate.bounds:
        return estimate.bounds if estimate.bounds[1] - estimate.bounds[0] <= _WIDEST_BOUNDS else None
    return (estimate.observed.mean, estimate.observed.mean) if estimate.observed else None
