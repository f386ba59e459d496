"""Plain text that fits 80 columns: the short summary at the end of a command, and the full report."""

import textwrap
from collections.abc import Iterator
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
from patchjudge.report.statistics import Estimate
from patchjudge.report.summary import FEW_AGENTS, Summary, heading, missing_evidence_notes
from patchjudge.report.tables import findings, tables

if TYPE_CHECKING:
    from patchjudge.report.answer import Report  # It loads numpy, which only a full report needs.

_WIDTH = 80
_LABEL_WIDTH = 15
_COLUMN_WIDTH = 26
_SHORTEST_NAME = 12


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
        *map(wrap, [heading(summary), *report.answer]),
        _leaderboard(summary),
        *map(wrap, summary.notes),
        _differences(report) if few or report.baseline else _differences_by_rank(report),
        *(_agent_lines(stats) for stats in summary.agents if few),
        *map(table_lines, [*progress_table(summary.in_progress), *tables(summary), *findings(summary)]),
    ]
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def table_lines(table: Table) -> Iterator[str]:
    yield from _title(table.title, table.caption)
    rows = [[one_line(cell) for cell in row] for row in (table.header, *table.rows)]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    room = min(first, max(_WIDTH - sum(width + 2 for width in widths), _SHORTEST_NAME))
    for name, *cells in rows:
        figures = (cell.rjust(width + 2) for cell, width in zip(cells, widths, strict=True))
        yield formatting.shorten(name, room).ljust(room) + "".join(figures)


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
    yield _columns([measure.title for measure in HEADLINES])
    for stats in summary.agents:
        yield one_line(stats.name)
        yield _columns([_brief_cell(stats[measure], measure) for measure in HEADLINES])
        if gaps := "; ".join(_missing_results(stats)):
            yield from wrap(gaps, "  ", 2)
        yield from _scorer_lines(stats)
    yield ""
    yield "All agents (± is a standard error; a range is the bounds)"
    yield from _state_lines(Counts.of(summary.attempts))


def _brief_cell(estimate: Estimate, measure: Measure) -> str:
    if not (estimate.known or estimate.unverified):
        return formatting.denominator(estimate, measure)
    text = formatting.figure(estimate)
    if estimate.complete and estimate.observed and (error := estimate.observed.standard_error) is not None:
        text += f" ± {error * formatting.points(measure.scale):.1f}"
    return f"{text} of {estimate.planned:,}"


def _missing_results(stats: AgentStats) -> Iterator[str]:
    for measure in (RESOLVED, MERGEABLE):
        each = stats[measure]
        if (each.known or each.unverified) and not each.complete:
            yield f"{measure.name} {formatting.denominator(each, measure)}"
    if patches := formatting.states(stats.counts.patches | {"captured": 0}):
        yield f"patches: {patches}"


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


def _columns(cells: list[str]) -> str:
    return ("  " + "".join(f"{cell + ' ':<{_COLUMN_WIDTH}}" for cell in cells)).rstrip()


def _title(title: str, caption: str) -> list[str]:
    return [title, "-" * len(title), *wrap(caption)]


def _leaderboard(summary: Summary) -> Iterator[str]:
    yield from _title("Leaderboard", LEADERBOARD_CAPTION)
    for rubric, ranked in summary.rankings.items():
        yield from ["", *wrap(f"Judge: {rubric}"), _columns([measure.title for measure in HEADLINES])]
        for rank, stats in enumerate(ranked, 1):
            estimates = {measure: stats[measure] for measure in HEADLINES}
            yield f"{rank}. {one_line(stats.name)}"
            yield _columns([_with_interval(each) for each in estimates.values()])
            yield _columns([formatting.denominator(each, measure) for measure, each in estimates.items()])


def _with_interval(estimate: Estimate) -> str:
    if estimate.interval is None:
        return formatting.figure(estimate)
    low, high = (end * formatting.points(estimate.scale) for end in estimate.interval)
    return f"{formatting.figure(estimate)} [{low:.0f}, {high:.0f}]"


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
