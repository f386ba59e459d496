"""What a command shows while it works on a run, and how it ends.

The summary goes to standard output. Progress, warnings and what is left to do go to standard error.
"""

import shlex
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import timedelta
from typing import TYPE_CHECKING

import typer

from patchjudge import pipeline, report
from patchjudge.pipeline.backlog import Stage
from patchjudge.records.attempt import AttemptId
from patchjudge.records.errors import StoreError
from patchjudge.records.model import Usage
from patchjudge.records.text import one_line
from patchjudge.report.summary import commonest_causes, task_warnings
from patchjudge.store import Run

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

EXIT_RETRYABLE = 3
_STAGES = {
    Stage.ATTEMPT: "the agent",
    Stage.TESTS: "tests",
    Stage.CHECKS: "checks that were cut short",
    Stage.REVIEW: "a review",
    Stage.JUDGE: "the judge",
    Stage.SCORERS: "a custom scorer",
}
_LINE_SECONDS = 15


class Progress:
    """Live progress: a bar on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self.run: Run | None = None
        self._bar: Bar | None = None
        self._done = self._waiting = 0
        self._outcomes: Counter[str] = Counter()
        self._usage = Usage()
        self._began = self._shown = time.monotonic()

    def begin(self, run: Run, waiting: int) -> None:
        self.run, self._waiting, self._began = run, waiting, time.monotonic()
        print(one_line(f"{run.path}: {waiting:,} of {len(run.planned):,} attempts to work on"), file=sys.stderr)
        if waiting and sys.stderr.isatty():
            self._bar = _start_bar(waiting)

    def advance(self, ids: Sequence[AttemptId]) -> None:
        assert self.run
        self._done += len(ids)
        if self.run.settings.tests or self.run.settings.judge_model or not self.run.planned[ids[0]].imported:
            for result in map(self.run.result, ids):
                self._outcomes.update([result.outcome.value] if result.verification else [])
                self._usage = sum(
                    (part.usage for part in (result.attempt, result.review, result.score) if part and part.usage),
                    self._usage,
                )
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._done, description=self._status())
        elif time.monotonic() - self._shown > _LINE_SECONDS:
            self._shown = time.monotonic()
            print(f"{self._done:,}/{self._waiting:,} {self._status()}", file=sys.stderr)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    def _status(self) -> str:
        parts = [f"{count:,} {outcome.replace('_', ' ')}" for outcome, count in self._outcomes.most_common()]
        usage = self._usage
        if usage.calls:
            parts.append(f"{usage.tokens:,} tokens" if usage.cost is None else f"${usage.cost:,.2f}")
        left = (time.monotonic() - self._began) / self._done * (self._waiting - self._done)
        return ", ".join([*parts, f"{timedelta(seconds=round(left))} left"])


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
        _print_message(f"Stopped. {stop}")
        _print_message(f"Nothing finished is lost. To go on: {_resume_command(progress.run)}")
        raise typer.Exit(EXIT_RETRYABLE) from None


def finish(run: Run) -> None:
    """Print the summary and what is left to do. Exit with `EXIT_RETRYABLE` if `resume` could do more."""
    summary = report.summarise([run])
    report.print_summary(summary)
    left = pipeline.unfinished(run)
    for line in (*task_warnings(summary.attempts), *commonest_causes(left.causes)):
        _print_message(line)
    if left.causes and Stage.TESTS in left.retryable + left.out_of_tries:
        # A mistyped test command looks the same as a sandbox that lacks the runner, and `resume` keeps its tasks.
        _print_message(
            "If a task is at fault, as with a mistyped test_command, mend it and repeat the command with "
            f"--out {shlex.quote(str(run.path))}. If a setting is, give resume the right one."
        )
    if left.out_of_tries:
        more = f"--set max_tries={2 * run.settings.max_tries}"
        _print_message(f"Out of tries: {_waiting(left.out_of_tries)}. To try again: {_resume_command(run)} {more}")
    if left.retryable:
        _print_message(f"Unfinished: {_waiting(left.retryable)}. To go on: {_resume_command(run)}")
        raise typer.Exit(EXIT_RETRYABLE)
    _print_message(f"Saved in {run.path}")


def _waiting(stages: Counter[Stage]) -> str:
    return ", ".join(f"{count:,} waiting for {_STAGES[stage]}" for stage, count in stages.items())


def _resume_command(run: Run) -> str:
    return f"patchjudge resume {shlex.quote(str(run.path))}"


def _print_message(message: str) -> None:
    print(one_line(message), file=sys.stderr)


def _start_bar(total: int) -> "Bar":
    from rich import progress
    from rich.console import Console

    columns = (progress.SpinnerColumn(), progress.BarColumn(20), progress.MofNCompleteColumn(), "{task.description}")
    bar = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("", total=total)
    bar.start()
    return bar
