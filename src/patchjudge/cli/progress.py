"""Live progress on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from patchjudge.records.attempt import AttemptId
from patchjudge.records.model import Usage
from patchjudge.records.text import one_line
from patchjudge.store import Run

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

_LINE_SECONDS = 15


class Progress:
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
                    (part.usage for part in (result.attempt, result.score) if part and part.usage), self._usage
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


def _start_bar(total: int) -> "Bar":
    from rich import progress
    from rich.console import Console

    columns = (progress.SpinnerColumn(), progress.BarColumn(20), progress.MofNCompleteColumn(), "{task.description}")
    bar = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("", total=total)
    bar.start()
    return bar
