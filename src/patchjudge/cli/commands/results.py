"""The commands that read a run's results: `report`, `export`, `select` and `history`."""

import json
import signal
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Exit, Option

from patchjudge.cli import options


def report_command(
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
        check_destination(html, runs)
    opened = [Run.open(path) for path in runs]
    report = Report(summarise(opened, judge, Scope(agents or (), common, by_run)), baseline)
    print(json.dumps(as_document(report), indent=2) if as_json else (as_markdown if markdown else as_text)(report))
    if html:
        from patchjudge.report.page import write_page

        write_page(report, html)
        print(f"Wrote {html}", file=sys.stderr)


def export_command(
    run: options.RunFolder,
    format: Annotated[
        Literal["rows", "predictions", "swebench", "csv", "atif"], Option(help="What to write.")
    ] = "rows",
    out: Annotated[
        Path | None, Option(metavar="PATH", help="A file; for swebench and atif, a folder. [default: standard output]")
    ] = None,
    judge: options.ScoresBy = None,
    agent: options.Agent = None,
    attempt: Annotated[int | None, Option(metavar="N", help="Only the Nth attempt at each task.")] = None,
) -> None:
    """Write a run's results for other tools."""
    from patchjudge.interop import export
    from patchjudge.records.text import inert
    from patchjudge.store import Run

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `export | head` ends quietly, as other filters do.
    for note in export(Run.open(run), format, out, judge=judge, agent=agent, attempt=attempt):
        print(inert(note), file=sys.stderr)


def select_command(
    runs: options.RunFolders,
    out: Annotated[Path | None, Option(metavar="FILE", help="The predictions file. [default: standard output]")] = None,
    agents: options.Agents = None,
    use_reference: Annotated[bool, Option("--use-reference", help="Compare with the reference patch.")] = False,
    use_tests: Annotated[bool, Option("--use-tests", help="Use the hidden tests and their outcomes.")] = False,
    no_agreement: Annotated[bool, Option("--no-agreement", help="Judge each candidate alone.")] = False,
    name: Annotated[str, Option(help="The predictions' model_name_or_path.")] = "patchjudge-select",
    workers: options.Workers = None,
    judge_model: options.JudgeModel = None,
    judge_url: options.JudgeUrl = None,
    judge_samples: options.JudgeSamples = None,
    assignments: options.Set = None,
) -> None:
    """Choose the best patch for each task, without seeing the answers."""
    from patchjudge.report.selection import AllowedEvidence, SelectionStats, select
    from patchjudge.store import Run
    from patchjudge.store.folder import check_destination

    if out:
        check_destination(out, runs)
    settings = options.resolve_settings(
        assignments, workers=workers, judge_model=judge_model, judge_url=judge_url, judge_samples=judge_samples
    )
    allowed = AllowedEvidence(use_reference, use_tests, not no_agreement)
    stats = SelectionStats(allowed)
    choices = select([Run.open(path) for path in runs], settings, allowed, agents or ())
    with out.open("w", encoding="utf-8") if out else nullcontext(sys.stdout) as file:
        for choice in choices:
            print(json.dumps(choice.row(name)), file=file)
            stats.add(choice)
    print("\n".join(stats.lines()), file=sys.stderr)
    raise Exit(3 if stats.unscored else 0)


def history_command(
    folder: options.RunFolder,
    ids: options.Ids = None,
    agent: options.Agent = None,
    as_json: Annotated[bool, Option("--json", help="One JSON object per score.")] = False,
) -> None:
    """List every score that a run's attempts have had."""
    from patchjudge.records.text import one_line
    from patchjudge.store import Run

    run = Run.open(folder)
    for id in run.find(ids, agent):
        if not as_json:
            print(one_line(f"{id.instance_id}, {id.agent}, attempt {id.attempt}"))
        for score in run.history(id):
            author = score.author or score.judge
            reason = score.unscored_reason or (score.explanation if score.author else None)
            error = score.failure.message if score.failure else None
            if as_json:
                entry = {"judge": score.judge, "value": score.value, "reason": reason, "error": error, "author": author}
                print(json.dumps({**id._asdict(), **entry, "time": score.time.isoformat()}))
            else:
                value = "unscored" if score.value is None else f"{score.value:g}"
                words = one_line(": ".join(filter(None, [author, reason, error])))
                print(f"  {score.time:%Y-%m-%d %H:%M:%SZ}  {value:>8}  {words}")
