"""The summary that closes a command, in plain text that fits 80 columns."""

import textwrap
from collections.abc import Iterator

from patchjudge.records.text import one_line
from patchjudge.report import words
from patchjudge.report.caveats import unproven
from patchjudge.report.standing import (
    COST,
    HEADLINES,
    MERGE_OR_MINOR,
    MERGE_SCORE,
    MERGEABLE,
    RESOLVED,
    TOKENS,
    Counts,
    Measure,
    Standing,
)
from patchjudge.report.statistics import Estimate
from patchjudge.report.summary import Summary

WIDTH = 80
FEW_AGENTS = 4
_LABEL = 15
_COLUMN = 26


def print_summary(summary: Summary) -> None:
    print("\n".join(summary_lines(summary)))


def summary_lines(summary: Summary) -> Iterator[str]:
    yield from wrap(" ".join([heading(summary), *unproven(summary.marks)]))
    if len(summary.standings) <= FEW_AGENTS:
        for standing in summary.standings:
            yield from ["", *in_full(standing)]
    else:
        yield from _in_brief(summary)
    for note in summary.notes:
        yield ""
        yield from wrap(note)


def heading(summary: Summary) -> str:
    marks = summary.marks
    tasks, scored = len({mark.task for mark in marks}), sum(mark.score.value is not None for mark in marks)
    return (
        f"{words.plural(len(marks), 'attempt')} by {words.plural(len(summary.standings), 'agent')} on "
        f"{words.plural(tasks, 'task')}; {scored:,} of {len(marks):,} scored by "
        f"{' and '.join(dict.fromkeys(rubric.judge for rubric in summary.rankings)) or 'no judge'}."
    )


def wrap(text: str, first: str = "", rest: int = 0) -> list[str]:
    return textwrap.wrap(
        one_line(text), WIDTH, initial_indent=first, subsequent_indent=" " * rest, break_on_hyphens=False
    )


def in_full(standing: Standing) -> Iterator[str]:
    yield one_line(standing.name)
    for measure in (RESOLVED, MERGEABLE, MERGE_OR_MINOR, MERGE_SCORE):
        yield from labelled(measure.title, words.headline(standing[measure], measure))
    yield from _scorers(standing)
    yield from _states(standing.counts)
    if standing[TOKENS].known:
        cost = standing[COST]
        dollars = f"${cost.total:,.2f} ({words.denominator(cost, COST)})" if cost.known else "cost unknown"
        yield from labelled("Spent", f"{standing[TOKENS].total:,.0f} tokens, {dollars}")


def _in_brief(summary: Summary) -> Iterator[str]:
    yield ""
    yield columns([measure.title for measure in HEADLINES])
    for standing in summary.standings:
        yield one_line(standing.name)
        yield columns([_cell(standing[measure], measure) for measure in HEADLINES])
        if gaps := "; ".join(_gaps(standing)):
            yield from wrap(gaps, "  ", 2)
        yield from _scorers(standing)
    yield ""
    yield "All agents (± is a standard error; a range is the bounds)"
    yield from _states(Counts.of(summary.marks))


def _cell(estimate: Estimate, measure: Measure) -> str:
    if not (estimate.known or estimate.unverified):
        return words.denominator(estimate, measure)
    text = words.figure(estimate)
    if estimate.complete and estimate.observed and (error := estimate.observed.standard_error) is not None:
        text += f" ± {error * words.points(measure.scale):.1f}"
    return f"{text} of {estimate.planned:,}"


def _gaps(standing: Standing) -> Iterator[str]:
    for measure in (RESOLVED, MERGEABLE):
        each = standing[measure]
        if (each.known or each.unverified) and not each.complete:
            yield f"{measure.name} {words.denominator(each, measure)}"
    if patches := words.states(standing.counts.patches | {"captured": 0}):
        yield f"patches: {patches}"


def _scorers(standing: Standing) -> Iterator[str]:
    for measure in standing.scorers:
        yield from labelled(measure.title, words.headline(standing[measure], measure))


def _states(counts: Counts) -> Iterator[str]:
    yield from labelled("Patches", words.states(counts.patches))
    yield from labelled("Tests", words.states(counts.tests))
    yield from labelled("Verdicts", words.verdicts(counts))
    yield from labelled("Evidence", counts.what_ran)
    yield from labelled("Failures", words.failures(counts))


def labelled(label: str, text: str) -> list[str]:
    return wrap(text, f"  {one_line(label) + ' ':<{_LABEL}}", _LABEL + 2)


def columns(cells: list[str]) -> str:
    return ("  " + "".join(f"{cell + ' ':<{_COLUMN}}" for cell in cells)).rstrip()
