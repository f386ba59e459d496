import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from patchjudge.cli import options


def command(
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
