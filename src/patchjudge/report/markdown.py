"""The report as Markdown, and the escaping that keeps other people's text from acting as markup."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from patchjudge.records.text import inert, one_line
from patchjudge.report import formatting
from patchjudge.report.agent_stats import HEADLINES, AgentStats, Measure
from patchjudge.report.formatting import DIFFERENCES_CAPTION, LEADERBOARD_CAPTION
from patchjudge.report.in_progress import progress_table
from patchjudge.report.summary import heading
from patchjudge.report.tables import findings, tables

if TYPE_CHECKING:
    from patchjudge.report.answer import Report  # It loads numpy, which only a full report needs.


_MARKUP = (
    r"(?P<entity>[<>&])"
    r"|(?P<ordinal>^\d+[.)](?= |$))"
    r"|(?P<reference>@|#(?=\d))"
    r"|[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=(?i:www))\.|^[-+=](?!\d)"
)
_SPECIAL = re.compile(r"(?P<code>(?<!`)`[^`|<>\\]{1,200}`(?!`))|" + _MARKUP)
_SPECIAL_IN_PROSE = re.compile(r"(?P<code>(?<!`)`[^`]{1,400}`(?!`))|" + _MARKUP)


def as_markdown(report: "Report") -> str:
    return "\n\n".join(filter(None, _blocks(report)))


def escape(text: str) -> str:
    """One line that makes no link, image, mention, tag or table cell. Short `code spans` are harmless, and stay."""
    return _SPECIAL.sub(_escape_match, one_line(text))


def prose(text: str) -> str:
    """The same for a paragraph. Outside a table, a code span may hold any character but a backtick."""
    return _SPECIAL_IN_PROSE.sub(_escape_match, one_line(text))


def code(text: str) -> str:
    """A name or a path as a code span in a paragraph."""
    return prose(f"`{text}`")


def block(text: str) -> str:
    """A code block. It is indented because the code could close a fence."""
    return "\n".join(f"    {line}" for line in inert(text).splitlines())


def table(header: Sequence[str], rows: Sequence[Sequence[str]], *, figures: bool = True) -> str:
    rule = ["---", *["---:" if figures else "---"] * (len(header) - 1)]
    lines = [map(escape, header), rule, *(map(escape, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _blocks(report: "Report") -> Iterator[str]:
    summary = report.summary
    yield from [
        "# PatchJudge report",
        *map(escape, [heading(summary), *report.answer, *report.trust]),
        "## Leaderboard",
        LEADERBOARD_CAPTION,
    ]
    for rubric, ranked in summary.rankings.items():
        rows = [[stats.name, *(_cell(stats, measure) for measure in HEADLINES)] for stats in ranked]
        yield escape(f"Judge: {rubric}")
        yield table(["Agent", *(measure.title for measure in HEADLINES)], rows)
    yield "\n".join(f"- {escape(note)}" for note in summary.notes)
    if report.main_pairs:
        yield from ["## Paired differences", DIFFERENCES_CAPTION]
        main = (comparison for comparisons in report.main_pairs.values() for comparison in comparisons)
        yield "\n".join(f"- **{each.measure.title}.** {escape(each.sentence)}" for each in main)
    for each in [*progress_table(summary.in_progress), *tables(summary), *findings(summary)]:
        yield from [f"## {each.title}", escape(each.caption), table(each.header, each.rows)]


def _cell(stats: AgentStats, measure: Measure) -> str:
    estimate = stats[measure]
    if not (estimate.known or estimate.unverified):
        return formatting.denominator(estimate, measure)
    interval = f"; interval {formatting.span(estimate.interval, estimate.scale)}" if estimate.interval else ""
    return f"{formatting.figure(estimate)} ({formatting.denominator(estimate, measure)}{interval})"


def _escape_match(found: re.Match[str]) -> str:
    match found.lastgroup:
        case "code":
            return found[0]
        case "entity":
            return html.escape(found[0])
        case "ordinal":
            return f"{found[0][:-1]}\\{found[0][-1]}"
        case "reference":
            # A forge finds mentions and issue numbers after escapes are undone, so only a zero-width space stops them.
            return f"{found[0]}&#8203;"
    return f"\\{found[0]}"
