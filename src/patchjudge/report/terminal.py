"""Plain text that fits 80 columns: the short summary at the end of a command, and the full report.

On a wider terminal, tables use the room for agents' names.
"""

import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from patchjudge.records.text import Table, one_line
from patchjudge.report import formatting
from patchjudge.report.agent_stats import (
    COST,
    HEADLINES,
    MERGE_OR_MINOR,
    MERGE_SCORE,
    MERGEABLE,
    RESOLVED,
    TOKENS,
    AgentStats,
    Counts,
    Measure,
)
from patchjudge.report.formatting import DIFFERENCES_CAPTION, LEADERBOARD_CAPTION
from patchjudge.report.in_progress import progress_table
from patchjudge.report.statistics import RATE, Estimate, Range
from patchjudge.report.summary import FEW_AGENTS, Summary, heading, missing_evidence_notes
from patchjudge.report.tables import findings, scorer_tables, tables

if TYPE_CHECKING:
    from patchjudge.report.answer import Report  # It loads numpy, which only a full report needs.

_WIDTH = 80
_LABEL_WIDTH = 15
_SHORTEST_NAME = 12
_ROWS_CAPTION = "Of: attempts. ±: a standard error. A range: the bounds, where results are missing or unverified."


def print_summary(summary: Summary) -> None:
    """Print the short summary that ends `run`, `eval`, `resume` and `rescore`."""
    print("\n".join(summary_lines(summary)))


def summary_lines(summary: Summary) -> Iterator[str]:
    yield from wrap(" ".join([heading(summary), *missing_evidence_notes(summary.attempts)]))
    if len(summary.agents) <= FEW_AGENTS:
        for stats in summary.agents:
            yield from ["", *_agent_lines(stats)]
    else:
        yield from _brief_lines(summary)
    for note in summary.notes:
        yield ""
        yield from wrap(note)


def as_text(report: "Report") -> str:
    """The full report, with intervals, paired differences and tables."""
    summary = report.summary
    few = len(summary.agents) <= FEW_AGENTS
    blocks = [
        *map(wrap, [heading(summary), *report.answer, *report.trust]),
        _leaderboard(summary),
        *map(wrap, summary.notes),
        _differences(report) if few or report.baseline else _differences_by_rank(report),
        *(_agent_lines(stats) for stats in summary.agents if few),
        *map(table_lines, [*progress_table(summary.in_progress), *tables(summary), *findings(summary)]),
    ]
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def table_lines(table: Table) -> Iterator[str]:
    yield from _title(table.title, table.caption)
    yield from _aligned([table.header, *table.rows])


def wrap(text: str, first: str = "", rest: int = 0) -> list[str]:
    return textwrap.wrap(
        one_line(text), _WIDTH, initial_indent=first, subsequent_indent=" " * rest, break_on_hyphens=False
    )


def _agent_lines(stats: AgentStats) -> Iterator[str]:
    yield one_line(stats.name)
    for measure in (RESOLVED, MERGEABLE, MERGE_OR_MINOR, MERGE_SCORE):
        yield from _labelled(measure.title, formatting.headline(stats[measure], measure))
    yield from _scorer_lines(stats)
    yield from _state_lines(stats.counts)
    if stats[TOKENS].known:
        cost = stats[COST]
        dollars = f"${cost.total:,.2f} ({formatting.denominator(cost, COST)})" if cost.known else "cost unknown"
        yield from _labelled("Spent", f"{stats[TOKENS].total:,.0f} tokens, {dollars}")


def _brief_lines(summary: Summary) -> Iterator[str]:
    yield ""
    yield from _aligned(_headline_rows(summary.agents, _with_error))
    yield from wrap(_ROWS_CAPTION)
    for table in scorer_tables(summary.agents):
        yield from ["", *table_lines(table)]
    yield from ["", "All agents"]
    yield from _state_lines(Counts.of(summary.attempts))


def _headline_rows(agents: Sequence[AgentStats], cell: Callable[[Estimate, Measure], str]) -> list[list[str]]:
    rows = [
        [stats.name, f"{stats.counts.planned:,}", *(cell(stats[measure], measure) for measure in HEADLINES)]
        for stats in agents
    ]
    return [["Agent", "Of", *(measure.title for measure in HEADLINES)], *rows]


def _with_error(estimate: Estimate, measure: Measure) -> str:
    if not (estimate.known or estimate.unverified):
        return formatting.denominator(estimate, measure)
    if not estimate.complete or estimate.observed is None:
        return _range(estimate.bounds, measure)
    error = estimate.observed.standard_error
    mean = _range((estimate.observed.mean, estimate.observed.mean), measure)
    return mean if error is None else f"{mean} ±{error * formatting.points(measure.scale):4.1f}"


def _range(ends: Range | None, measure: Measure) -> str:
    """Always to one decimal, so that a column lines up."""
    if ends is None:
        return "-"
    numbers = [formatting.number(end, measure.scale) for end in ends]
    shown = dict.fromkeys(f"{float(number.removesuffix('%')):.1f}" for number in numbers)
    return "-".join(shown) + "%" * (measure.scale == RATE)


def _scorer_lines(stats: AgentStats) -> Iterator[str]:
    for measure in stats.scorers:
        yield from _labelled(measure.title, formatting.headline(stats[measure], measure))


def _state_lines(counts: Counts) -> Iterator[str]:
    yield from _labelled("Patches", formatting.states(counts.patches))
    yield from _labelled("Tests", formatting.states(counts.tests))
    yield from _labelled("Verdicts", formatting.verdicts(counts))
    yield from _labelled("Evidence", counts.what_ran)
    yield from _labelled("Failures", formatting.failures(counts))


def _labelled(label: str, text: str) -> list[str]:
    return wrap(text, f"  {one_line(label) + ' ':<{_LABEL_WIDTH}}", _LABEL_WIDTH + 2)


def _aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    """A line for each row. A long name loses its middle, or has a line to itself if it would then read like another."""
    rows = [[one_line(cell) for cell in row] for row in table]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    line = max(shutil.get_terminal_size().columns, _WIDTH) if sys.stdout.isatty() else _WIDTH
    room = min(first, max(line - sum(width + 2 for width in widths), _SHORTEST_NAME))
    alike = Counter(formatting.shorten(name, room) for name in {name for name, *_ in rows})
    for name, *cells in rows:
        if alike[short := formatting.shorten(name, room)] > 1:
            yield formatting.shorten(name, line)
            short = ""
        yield short.ljust(room) + "".join(cell.rjust(width + 2) for cell, width in zip(cells, widths, strict=True))


def _title(title: str, caption: str) -> list[str]:
    return [title, "-" * len(title), *wrap(caption)]


def _leaderboard(summary: Summary) -> Iterator[str]:
    yield from _title("Leaderboard", f"{LEADERBOARD_CAPTION} {_ROWS_CAPTION}")
    for rubric, ranked in summary.rankings.items():
        yield from ["", *wrap(f"Judge: {rubric}"), *_aligned(_headline_rows(ranked, _with_error))]
        intervals = _headline_rows(ranked, lambda estimate, measure: _range(estimate.interval, measure))
        yield from ["", "95% intervals", *_aligned(intervals)]


def _differences(report: "Report") -> Iterator[str]:
    if report.main_pairs:
        yield from _title("Paired differences", DIFFERENCES_CAPTION)
    for (first, second), comparisons in report.main_pairs.items():
        yield from ["", *wrap(f"{first.name} against {second.name}")]
        for comparison in comparisons:
            yield from _labelled(comparison.measure.title, f"{comparison.answer}: {comparison.details}")


def _differences_by_rank(report: "Report") -> Iterator[str]:
    rows = [
        [first.name, *(f"{comparison.gap} {comparison.answer}" for comparison in comparisons[:2])]
        for (first, _), comparisons in report.main_pairs.items()
    ]
    if rows:
        titles = list(dict.fromkeys(comparison.measure.title for comparison in report.comparisons))
        caption = "Each agent against the next in rank, in points. `--baseline NAME` gives any pair in full."
        yield from table_lines(Table("Paired differences", caption, ["Agent", *titles[:2]], rows))
