"""The report in plain text that fits 80 columns."""

from collections.abc import Iterator

from patchjudge.records.text import Table, one_line
from patchjudge.report import words
from patchjudge.report.answer import READING, READING_DIFFERENCES, Report
from patchjudge.report.closing import FEW_AGENTS, WIDTH, columns, heading, in_full, labelled, wrap
from patchjudge.report.standing import HEADLINES
from patchjudge.report.statistics import Estimate
from patchjudge.report.summary import Summary
from patchjudge.report.tables import findings, tables

_SHORTEST_NAME = 12


def as_text(report: Report) -> str:
    summary = report.summary
    few = len(summary.standings) <= FEW_AGENTS
    blocks = [
        *map(wrap, [heading(summary), *report.answer]),
        _leaderboard(summary),
        *map(wrap, summary.notes),
        _differences(report) if few or report.baseline else _steps(report),
        *(in_full(standing) for standing in summary.standings if few),
        *map(table_lines, [*tables(summary), *findings(summary)]),
    ]
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def _title(title: str, caption: str) -> list[str]:
    return [title, "-" * len(title), *wrap(caption)]


def _leaderboard(summary: Summary) -> Iterator[str]:
    yield from _title("Leaderboard", READING)
    for rubric, ranked in summary.rankings.items():
        yield from ["", *wrap(f"Judge: {rubric}"), columns([measure.title for measure in HEADLINES])]
        for rank, standing in enumerate(ranked, 1):
            estimates = {measure: standing[measure] for measure in HEADLINES}
            yield f"{rank}. {one_line(standing.name)}"
            yield columns([_with_interval(each) for each in estimates.values()])
            yield columns([words.denominator(each, measure) for measure, each in estimates.items()])


def _with_interval(estimate: Estimate) -> str:
    if estimate.interval is None:
        return words.figure(estimate)
    low, high = (end * words.points(estimate.scale) for end in estimate.interval)
    return f"{words.figure(estimate)} [{low:.0f}, {high:.0f}]"


def _differences(report: Report) -> Iterator[str]:
    if report.main_pairs:
        yield from _title("Paired differences", READING_DIFFERENCES)
    for (first, second), comparisons in report.main_pairs.items():
        yield from ["", *wrap(f"{first.name} against {second.name}")]
        for comparison in comparisons:
            yield from labelled(comparison.measure.title, f"{comparison.answer}: {comparison.details}")


def _steps(report: Report) -> Iterator[str]:
    rows = [
        [first.name, *(f"{comparison.gap} {comparison.answer}" for comparison in comparisons[:2])]
        for (first, _), comparisons in report.main_pairs.items()
    ]
    if rows:
        titles = list(dict.fromkeys(comparison.measure.title for comparison in report.comparisons))
        caption = "Each agent against the next in rank, in points. `--baseline NAME` gives any pair in full."
        yield from table_lines(Table("Paired differences", caption, ["Agent", *titles[:2]], rows))


def table_lines(table: Table) -> Iterator[str]:
    yield from _title(table.title, table.caption)
    rows = [[one_line(cell) for cell in row] for row in (table.header, *table.rows)]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    room = min(first, max(WIDTH - sum(width + 2 for width in widths), _SHORTEST_NAME))
    for name, *cells in rows:
        figures = (cell.rjust(width + 2) for cell, width in zip(cells, widths, strict=True))
        yield words.shorten(name, room).ljust(room) + "".join(figures)
