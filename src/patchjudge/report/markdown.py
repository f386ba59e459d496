"""The report as Markdown."""

from collections.abc import Iterator

from patchjudge.report import markup, words
from patchjudge.report.answer import READING, READING_DIFFERENCES, Report
from patchjudge.report.closing import heading
from patchjudge.report.markup import escape
from patchjudge.report.standing import HEADLINES, Measure, Standing
from patchjudge.report.tables import findings, tables


def as_markdown(report: Report) -> str:
    return "\n\n".join(filter(None, _blocks(report)))


def _blocks(report: Report) -> Iterator[str]:
    summary = report.summary
    yield from ["# PatchJudge report", *map(escape, [heading(summary), *report.answer]), "## Leaderboard", READING]
    for rubric, ranked in summary.rankings.items():
        rows = [[standing.name, *(_cell(standing, measure) for measure in HEADLINES)] for standing in ranked]
        yield escape(f"Judge: {rubric}")
        yield markup.table(["Agent", *(measure.title for measure in HEADLINES)], rows)
    yield "\n".join(f"- {escape(note)}" for note in summary.notes)
    if report.main_pairs:
        yield from ["## Paired differences", READING_DIFFERENCES]
        main = (comparison for comparisons in report.main_pairs.values() for comparison in comparisons)
        yield "\n".join(f"- **{each.measure.title}.** {escape(each.sentence)}" for each in main)
    for table in [*tables(summary), *findings(summary)]:
        yield from [f"## {table.title}", escape(table.caption), markup.table(table.header, table.rows)]


def _cell(standing: Standing, measure: Measure) -> str:
    estimate = standing[measure]
    if not (estimate.known or estimate.unverified):
        return words.denominator(estimate, measure)
    interval = f"; interval {words.span(estimate.interval, estimate.scale)}" if estimate.interval else ""
    return f"{words.figure(estimate)} ({words.denominator(estimate, measure)}{interval})"
