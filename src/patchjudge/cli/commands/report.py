import json
import sys
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from patchjudge.cli import options


def command(
    runs: options.RunFolders,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown.")] = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write one self-contained page.")] = None,
    judge: options.ScoresBy = None,
    agents: options.Agents = None,
    baseline: Annotated[str | None, Option(metavar="NAME", help="Compare every agent with this one.")] = None,
    common: Annotated[bool, Option("--common", help="Only the tasks that every agent was given.")] = False,
    by_run: Annotated[bool, Option("--by-run", help="Keep an agent's runs apart.")] = False,
) -> None:
    """Rank the agents of one or more runs, with intervals and paired differences."""
    from patchjudge.report import Scope, summarise
    from patchjudge.report.answer import Report
    from patchjudge.report.document import as_document
    from patchjudge.report.markdown import as_markdown
    from patchjudge.report.terminal import as_text
    from patchjudge.store import Run
    from patchjudge.store.folder import check_destination

    if as_json and markdown:
        raise BadParameter("give --json or --markdown, not both")
    if html:
        for path in runs:
            check_destination(path, html)
    opened = [Run.open(path) for path in runs]
    report = Report(summarise(opened, judge, Scope(agents or (), common, by_run)), baseline)
    print(json.dumps(as_document(report), indent=2) if as_json else (as_markdown if markdown else as_text)(report))
    if html:
        from patchjudge.report.page import write_page

        write_page(report, html)
        print(f"Wrote {html}", file=sys.stderr)
