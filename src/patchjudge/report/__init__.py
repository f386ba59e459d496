"""Showing results: each agent's statistics and the comparisons between agents, as text, JSON and pages."""

from collections.abc import Sequence
from pathlib import Path

from patchjudge.report.summary import Scope, Summary, summarise
from patchjudge.report.terminal import print_summary
from patchjudge.store import Run

__all__ = ["Scope", "Summary", "print_summary", "summarise", "write_html"]


def write_html(runs: Sequence[Run], path: str | Path, judge: str | None = None) -> None:
    """One self-contained page of these runs."""
    from patchjudge.report.answer import Report
    from patchjudge.report.page import write_page

    write_page(Report(summarise(runs, judge)), Path(path))
