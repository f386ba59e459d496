"""Auditing a set of tasks, and writing those that are fit to use."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from patchjudge.config import amend, load_settings
from patchjudge.pipeline.audit import trial
from patchjudge.pipeline.audit.attempts import review_attempts
from patchjudge.pipeline.audit.statement import review_statement
from patchjudge.pipeline.base_commits import BaseResolver
from patchjudge.pipeline.launch import ready_to_test
from patchjudge.pipeline.task_work import TaskWork
from patchjudge.records.audit import Audit, Flaw
from patchjudge.records.errors import InputError, SandboxError
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.store import Run
from patchjudge.store.folder import check_destination
from patchjudge.store.work_folder import WorkFolder
from patchjudge.tasks.writing import dump, row_of
from patchjudge.util.redact import Secrets, redact

DROPPED = (Flaw.BROKEN, Flaw.FLAKY, Flaw.UNFAIR)
"""These can fail a right patch. A weak task is better strengthened than dropped."""


@dataclass(frozen=True)
class Audited:
    """One task, with what was found in its `audit`."""

    task: Task
    kept: bool
    error: str = ""
    """Why it could not be run, through no fault of its own. Repeating the command tries it again."""

    @property
    def audit(self) -> Audit:
        return self.task.audit or Audit()


@dataclass(frozen=True)
class Outcome:
    """What a command found. `out` holds the tasks that are kept."""

    out: Path
    folder: Path
    tasks: list[Audited]

    @property
    def kept(self) -> list[Task]:
        return [each.task for each in self.tasks if each.kept]


def audit(
    tasks: Iterable[Task],
    settings: Settings | None = None,
    *,
    out: str | Path,
    from_runs: Sequence[str | Path] = (),
    drop: Collection[Flaw | str] = DROPPED,
    repeats: int = 3,
    mutants: int = 12,
    folder: str | Path | None = None,
    progress: Callable[[Audited], object] | None = None,
    **changes: Any,
) -> Outcome:
    """Look for flaws in each task, and write to `out` those that have none of `drop`.

    The work is saved in `folder`, by default `out` with `.work` added, and what is there already is not run again.
    """
    settings = (amend(settings, changes) if settings else load_settings(**changes)).replace(checks="none")
    if unknown := sorted(set(drop) - set(Flaw)):
        raise InputError(f"There is no flaw {unknown[0]!r} to drop. Choose from {', '.join(Flaw)}, or give none.")
    if repeats < 1 or mutants < 0:
        raise InputError("--repeats must be at least 1, and --mutants at least 0.")
    chosen = [task.replace(audit=None) for task in (ready_to_test(tasks, settings) if settings.tests else tasks)]
    check_destination(Path(out), map(Path, from_runs))
    attempts = review_attempts(map(Run.open, from_runs), {task.instance_id for task in chosen})
    if from_runs and not attempts:
        raise InputError(f"{', '.join(map(str, from_runs))} has no attempt at these tasks. Give --from another run.")

    with WorkFolder.open("audit", out, folder) as work_folder:
        work, resolver = TaskWork(settings, work_folder), BaseResolver(None, settings, required=True)
        if settings.tests:
            work.require_sandboxes(chosen)

        def examine(task: Task) -> Audited:
            tried, error = trial.Trial(audit=Audit()), ""
            try:
                tried = _tried(resolver.resolve(task), work, repeats, mutants) if settings.tests else tried
            except SandboxError as fault:
                error = redact(Secrets.of(settings).hide(str(fault)))
            found = tried.audit + review_statement(task, tried.needs) + attempts.get(task.instance_id, Audit())
            return Audited(task.replace(audit=found), kept=set(found.flaws).isdisjoint(drop), error=error)

        outcome = Outcome(work_folder.output.path, work_folder.path, [])
        with closing(work.in_order(examine, chosen, room=lambda: len(chosen))) as results:
            for result in results:
                outcome.tasks.append(result)
                if progress:
                    progress(result)
        work_folder.output.write(dump(map(row_of, outcome.kept)))
    return outcome


def _tried(task: Task, work: TaskWork, repeats: int, mutants: int) -> trial.Trial:
    """The statement is not part of the key, so that mending it costs no new run."""
    key = work.key_for_testing(trial.VERSION, task.replace(problem_statement=""), repeats, mutants)
    run = partial(trial.try_task, task, work.settings, work.stop.sandboxes, repeats=repeats, mutants=mutants)
    return work.saved(f"trials/{key}", trial.Trial, run)
