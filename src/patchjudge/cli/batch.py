"""How every command that works on a run ends: the summary, what is left, and the exit status."""

import shlex
import signal
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import closing

import typer

from patchjudge import pipeline, report
from patchjudge.cli.progress import Progress
from patchjudge.records.errors import StoreError
from patchjudge.records.text import one_line
from patchjudge.report.caveats import caveats, commonest
from patchjudge.store import Run

RETRYABLE = 3
_STAGES = {"attempt": "the agent", "tests": "tests", "judge": "the judge", "scorers": "a custom scorer"}


def watch(work: Callable[[Progress], Run]) -> Run:
    """Do the work under a progress display. If it is stopped, close with what it did and exit."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # As a cluster's scheduler or `docker stop` sends.
    progress = Progress()
    try:
        with closing(progress):
            return work(progress)
    except (KeyboardInterrupt, StoreError) as stop:
        if progress.run is None:
            raise
        report.print_summary(report.summarise([progress.run]))
        _say(f"Stopped. {stop}")
        _say(f"Nothing finished is lost. To go on: {_resume(progress.run)}")
        raise typer.Exit(RETRYABLE) from None


def close(run: Run) -> None:
    summary = report.summarise([run])
    report.print_summary(summary)
    left = pipeline.unfinished(run)
    for line in (*caveats(summary.marks), *commonest(left.causes)):
        _say(line)
    if left.causes and "tests" in left.retryable + left.out_of_tries:
        # A mistyped test command looks the same as a sandbox that lacks the runner, and `resume` keeps its tasks.
        _say(
            "If a task is at fault, as with a mistyped test_command, mend it and repeat the command with "
            f"--out {shlex.quote(str(run.path))}. If a setting is, give resume the right one."
        )
    if left.out_of_tries:
        more = f"--set max_tries={2 * run.settings.max_tries}"
        _say(f"Out of tries: {_waiting(left.out_of_tries)}. To try again: {_resume(run)} {more}")
    if left.retryable:
        _say(f"Unfinished: {_waiting(left.retryable)}. To go on: {_resume(run)}")
        raise typer.Exit(RETRYABLE)
    _say(f"Saved in {run.path}")


def _waiting(stages: Counter[str]) -> str:
    return ", ".join(f"{count:,} waiting for {_STAGES[stage]}" for stage, count in stages.items())


def _resume(run: Run) -> str:
    return f"patchjudge resume {shlex.quote(str(run.path))}"


def _say(message: str) -> None:
    print(one_line(message), file=sys.stderr)
