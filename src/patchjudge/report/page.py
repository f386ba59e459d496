"""Self-contained HTML pages that work offline. Their security policy lets nothing load or run but our own script."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from patchjudge.records.errors import InputError
from patchjudge.records.text import Table, inert
from patchjudge.report import formatting
from patchjudge.report.agent_stats import HEADLINES, STANDINGS, AgentStats, Counts, Rubric
from patchjudge.report.answer import Report
from patchjudge.report.charts import Histogram, Plot
from patchjudge.report.explanations import CAUSES
from patchjudge.report.formatting import DIFFERENCES_CAPTION, LEADERBOARD_CAPTION
from patchjudge.report.page_charts import scatters, score_histogram
from patchjudge.report.page_data import PageData
from patchjudge.report.summary import heading
from patchjudge.report.tables import AFTER_TESTS_CAPTION, after_tests, tables
from patchjudge.report.trust import trust

_TEMPLATES = Path(__file__).parent / "templates"
_SCRIPTS = ("dom", "data", "address", "diff", "conversation", "attempt", "lists", "task", "agent", "compare", "main")


class Leaderboard(NamedTuple):
    """The ranking and charts of one rubric. Scores of different rubrics are never pooled."""

    rubric: Rubric
    ranked: Sequence[AgentStats]
    counts: Counts
    trust: str
    scatters: Sequence[Plot]
    scores: Histogram


def write_page(report: Report, path: Path) -> None:
    """Write the report's page: leaderboards, charts and tables, and a view of every agent, task and attempt."""
    summary = report.summary
    _render(
        "report.html",
        path,
        scripts=_SCRIPTS,
        title="Which agent would I merge?",
        heading=heading(summary),
        report=report,
        leaderboards=[_leaderboard(rubric, ranked, summary.sparse) for rubric, ranked in summary.rankings.items()],
        measures=HEADLINES,
        standings=STANDINGS,
        after_tests=after_tests,
        leaderboard_caption=f"{AFTER_TESTS_CAPTION} {LEADERBOARD_CAPTION}",
        differences_caption=DIFFERENCES_CAPTION,
        tables=list(tables(summary)),
        meanings=CAUSES,
        data=PageData(report),
    )


def write_charts_page(
    path: Path,
    title: str,
    answers: Sequence[tuple[str, str]],
    paragraphs: Sequence[str],
    charts: Sequence[Plot],
    tables: Sequence[Table],
) -> None:
    """A page of charts and tables in the report's style. It opens on `answers`, each a question and its answer."""
    _render("charts_page.html", path, title=title, answers=answers, paragraphs=paragraphs, charts=charts, tables=tables)


def _leaderboard(rubric: Rubric, ranked: Sequence[AgentStats], sparse: set[AgentStats]) -> Leaderboard:
    attempts = [attempt for stats in ranked for attempt in stats.attempts]
    charts = list(scatters(ranked, sparse)), score_histogram(attempts)
    return Leaderboard(rubric, ranked, Counts.of(attempts), trust(attempts), *charts)


def _address(**keys: str) -> str:
    """A link to a view of the page, as `templates/address.js` reads it."""
    return "#" + urlencode({name: inert(value) for name, value in keys.items()}, quote_via=quote)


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
    environment.globals.update(formatting=formatting, address=_address)
    script = "".join((_TEMPLATES / f"{name}.js").read_text("utf-8") for name in ("theme", *scripts))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.get_template(template).generate(context, script=script, script_hash=script_hash)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(page)
    except OSError as error:
        raise InputError(f"cannot write the page to {path}: {error.strerror}; choose another file") from None
