"""Self-contained HTML pages that work offline. Their security policy lets nothing load or run but our own script."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from patchjudge.features import RULES
from patchjudge.records.errors import InputError
from patchjudge.records.text import Table, inert
from patchjudge.records.verification import Outcome
from patchjudge.report import formatting
from patchjudge.report.agent_stats import (
    HEADLINES,
    MERGEABLE,
    P_RESOLVED,
    RESOLVED,
    AgentStats,
    AttemptStats,
    Counts,
    Rubric,
)
from patchjudge.report.answer import Report
from patchjudge.report.charts import Axis, Colour, Histogram, Plot, Point, Series
from patchjudge.report.formatting import DIFFERENCES_CAPTION, LEADERBOARD_CAPTION
from patchjudge.report.page_data import PageData
from patchjudge.report.statistics import Estimate
from patchjudge.report.summary import heading
from patchjudge.report.tables import tables

_NAMED_POINTS = 6
_FEWEST_FOR_BARS = 20
_OUTCOMES: dict[bool | None, tuple[str, Colour]] = {
    True: ("Passed the tests", "blue"),
    False: ("Did not pass", "red"),
    None: ("Not known", "grey"),
}
_TEMPLATES = Path(__file__).parent / "templates"


class Leaderboard(NamedTuple):
    """The ranking and charts of one rubric. Scores of different rubrics are never pooled."""

    rubric: Rubric
    ranked: Sequence[AgentStats]
    counts: Counts
    scatter: Plot | None
    scores: Histogram


def write_page(report: Report, path: Path) -> None:
    """Write the report's page: leaderboards, charts, tables and every attempt."""
    summary = report.summary
    _render(
        "report.html",
        path,
        scripts=("dom.js", "diff.js", "attempt.js", "table.js", "main.js"),
        title="Which agent would I merge?",
        heading=heading(summary),
        report=report,
        leaderboards=[_leaderboard(rubric, ranked) for rubric, ranked in summary.rankings.items()],
        measures=HEADLINES,
        leaderboard_caption=LEADERBOARD_CAPTION,
        differences_caption=DIFFERENCES_CAPTION,
        tables=list(tables(summary)),
        rule_reasons={name: rule.why for name, rule in RULES.items()},
        data=PageData(report),
    )


def write_charts_page(
    path: Path, title: str, paragraphs: Sequence[str], charts: Sequence[Plot], tables: Sequence[Table]
) -> None:
    """A page of charts and tables in the report's style."""
    _render("charts_page.html", path, title=title, paragraphs=paragraphs, charts=charts, tables=tables)


def _leaderboard(rubric: Rubric, ranked: Sequence[AgentStats]) -> Leaderboard:
    attempts = [attempt for stats in ranked for attempt in stats.attempts]
    return Leaderboard(rubric, ranked, Counts.of(attempts), _scatter(ranked), _score_histogram(attempts))


def _scatter(ranked: Sequence[AgentStats]) -> Plot | None:
    if any(stats[MERGEABLE].unverified for stats in ranked) and not any(each[MERGEABLE].total for each in ranked):
        return None  # Every point would lie at 0%, and unverified work would look like bad work.
    tested = any(stats[RESOLVED].known for stats in ranked)
    x_measure = RESOLVED if tested else P_RESOLVED
    points = []
    for rank, stats in enumerate(ranked, 1):
        x, y = stats[x_measure], stats[MERGEABLE]
        if x.known and y.known:
            label = stats.name if len(ranked) <= _NAMED_POINTS else str(rank)
            tooltip = (
                f"{stats.name}: {formatting.figure(x)} {x_measure.title.lower()}, {formatting.figure(y)} mergeable"
            )
            # Error bars from a handful of tasks span the whole plot and hide the points; the leaderboard has them.
            bars = (x.interval, y.interval) if len(stats.tasks) >= _FEWEST_FOR_BARS else (None, None)
            points.append(Point(_lower_bound(x), _lower_bound(y), label, tooltip, *bars))
    caption = "The drop from the diagonal is work that passes and still needs a maintainer's hand."
    if any(stats[MERGEABLE].unverified for stats in ranked):
        caption = "Points are lower bounds: the drop from the diagonal is work that is unverified or needs a hand."
    return Plot(
        "Passing against mergeable",
        Axis(x_measure.title, format="{:.0%}"),
        Axis(MERGEABLE.title, format="{:.0%}"),
        [Series("", points, "green")],
        caption if tested else "No test outcome is known, so passing is the judge's estimate.",
        diagonal="as many mergeable as passing",
    )


def _lower_bound(estimate: Estimate) -> float:
    return estimate.bounds[0] if estimate.bounds else estimate.total / estimate.known


def _score_histogram(attempts: Sequence[AttemptStats]) -> Histogram:
    values = defaultdict(list)
    for attempt in attempts:
        if attempt.score.value is not None:
            passed = Outcome(attempt.tests).resolved if attempt.answer_search == "found" else attempt.resolved
            values[passed].append(attempt.score.value)
    caption = f"{sum(map(len, values.values())):,} of {len(attempts):,} scored. Failed tests cap a score below 50."
    groups = {group: values[resolved] for resolved, group in _OUTCOMES.items()}
    return Histogram.of("MergeScore by test outcome", Axis("MergeScore", 0, 100), groups, caption)


def _render(template: str, path: Path, scripts: Sequence[str] = (), **context: object) -> None:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: inert(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(formatting=formatting, inert=inert)
    script = "".join((_TEMPLATES / name).read_text("utf-8") for name in ("theme.js", *scripts))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.get_template(template).generate(context, script=script, script_hash=script_hash)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(page)
    except OSError as error:
        raise InputError(f"cannot write the page to {path}: {error.strerror}; choose another file") from None
