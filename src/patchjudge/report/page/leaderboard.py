"""The page of a report."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from patchjudge.features import RULES
from patchjudge.report import words
from patchjudge.report.answer import READING, READING_DIFFERENCES, Report
from patchjudge.report.charts import Axis, Colour, Histogram, Plot, Point, Series
from patchjudge.report.closing import heading
from patchjudge.report.marks import Mark, Rubric
from patchjudge.report.page.attempts import Catalogue
from patchjudge.report.page.shell import render
from patchjudge.report.standing import HEADLINES, MERGEABLE, P_RESOLVED, RESOLVED, Counts, Standing
from patchjudge.report.statistics import Estimate
from patchjudge.report.tables import tables

_NAMED_POINTS = 6
_FEWEST_FOR_BARS = 20
_OUTCOMES: dict[bool | None, tuple[str, Colour]] = {
    True: ("Passed the tests", "blue"),
    False: ("Did not pass", "red"),
    None: ("Not known", "grey"),
}


class Board(NamedTuple):
    """All that may pool scores, so there is one for each rubric."""

    rubric: Rubric
    ranked: Sequence[Standing]
    counts: Counts
    scatter: Plot | None
    scores: Histogram


def write_page(report: Report, path: Path) -> None:
    summary = report.summary
    render(
        "report.html",
        path,
        scripts=("dom.js", "diff.js", "attempt.js", "table.js", "main.js"),
        title="Which agent would I merge?",
        heading=heading(summary),
        report=report,
        boards=[_board(rubric, ranked) for rubric, ranked in summary.rankings.items()],
        measures=HEADLINES,
        reading=READING,
        reading_differences=READING_DIFFERENCES,
        tables=list(tables(summary)),
        why={name: rule.why for name, rule in RULES.items()},
        catalogue=Catalogue(report),
    )


def _board(rubric: Rubric, ranked: Sequence[Standing]) -> Board:
    marks = [mark for standing in ranked for mark in standing.marks]
    return Board(rubric, ranked, Counts.of(marks), _scatter(ranked), _scores(marks))


def _scatter(ranked: Sequence[Standing]) -> Plot | None:
    if any(standing[MERGEABLE].unverified for standing in ranked) and not any(each[MERGEABLE].total for each in ranked):
        return None  # Every point would lie at 0%, and unverified work would look like bad work.
    tested = any(standing[RESOLVED].known for standing in ranked)
    across = RESOLVED if tested else P_RESOLVED
    points = []
    for rank, standing in enumerate(ranked, 1):
        x, y = standing[across], standing[MERGEABLE]
        if x.known and y.known:
            label = standing.name if len(ranked) <= _NAMED_POINTS else str(rank)
            tip = f"{standing.name}: {words.figure(x)} {across.title.lower()}, {words.figure(y)} mergeable"
            # Error bars from a handful of tasks span the whole plot and hide the points; the leaderboard has them.
            bars = (x.interval, y.interval) if len(standing.tasks) >= _FEWEST_FOR_BARS else (None, None)
            points.append(Point(_least(x), _least(y), label, tip, *bars))
    caption = "The drop from the diagonal is work that passes and still needs a maintainer's hand."
    if any(standing[MERGEABLE].unverified for standing in ranked):
        caption = "Points are lower bounds: the drop from the diagonal is work that is unverified or needs a hand."
    return Plot(
        "Passing against mergeable",
        Axis(across.title, format="{:.0%}"),
        Axis(MERGEABLE.title, format="{:.0%}"),
        [Series("", points, "green")],
        caption if tested else "No test outcome is known, so passing is the judge's estimate.",
        diagonal="as many mergeable as passing",
    )


def _least(estimate: Estimate) -> float:
    return estimate.bounds[0] if estimate.bounds else estimate.total / estimate.known


def _scores(marks: Sequence[Mark]) -> Histogram:
    values = defaultdict(list)
    for mark in marks:
        if mark.score.value is not None:
            values[mark.resolved].append(mark.score.value)
    caption = f"{sum(map(len, values.values())):,} of {len(marks):,} scored. Failed tests cap a score below 50."
    groups = {group: values[resolved] for resolved, group in _OUTCOMES.items()}
    return Histogram.of("MergeScore by test outcome", Axis("MergeScore", 0, 100), groups, caption)
