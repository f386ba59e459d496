"""Resolving each task's base to a hash, once, so that later commits cannot change what its patches are tested on."""

import logging
from pathlib import Path

from patchjudge.checkout.repository import CheckoutError
from patchjudge.pipeline.backlog import Backlog
from patchjudge.records.errors import InputError, SandboxError, TaskError
from patchjudge.records.run import Planned
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.text import inert
from patchjudge.sandbox import clones
from patchjudge.sandbox.choice import uses_official_image
from patchjudge.store import Run
from patchjudge.store.writer import Writer


class Pins:
    """Gives a task its base's hash and its folder. Without `needed`, no repository has to exist and none is fetched."""

    def __init__(self, run: Run, settings: Settings, *, needed: bool) -> None:
        self._run, self._settings, self._needed = run, settings, needed
        self._saved = {id.instance_id: planned.task for id, planned in run.planned.items()}
        self._fetched: set[str] = set()

    def pin(self, task: Task) -> Task:
        """One whose repository or commit is not there stays as it is, and fails when its tests are to run."""
        local = Path(task.repo).is_absolute()
        saved = self._run.task_at(self._saved[task.instance_id]) if task.instance_id in self._saved else None
        if saved and (saved.repo, saved.base_as_given) != (task.repo, task.base_commit):
            saved = None
        if saved and saved.base_name is not None:
            self._say_if_moved(task, saved.base_commit)
            return task.replace(base_commit=saved.base_commit, base_name=saved.base_name, folder=saved.folder)
        if not self._needed and (saved == task or not local):
            return task
        try:
            if local and not task.folder:
                task = task.replace(folder=clones.subfolder(Path(task.repo)))
            if clones.FULL_HASH.fullmatch(task.base_commit):
                return task
            if self._needed and uses_official_image(task, self._settings):
                return task
            return task.replace(base_commit=self._resolve(task, bool(saved and local)), base_name=task.base_commit)
        except (TaskError, CheckoutError):
            return task
        except SandboxError as error:
            raise InputError(f"The base of {task.instance_id} cannot be resolved to a commit: {error}") from error

    def _resolve(self, task: Task, as_it_was: bool) -> str:
        """A run may have saved only the name. Git's log of that name then says what it meant when the run began."""
        if as_it_was:
            then = f"{task.base_commit or 'HEAD'}@{{{self._run.launches[0].time:%Y-%m-%d %H:%M:%S %z}}}"
            try:
                return clones.locate(task.replace(base_commit=then), self._settings)[1]
            except (TaskError, CheckoutError):
                pass
        return clones.locate(task, self._settings, self._fetched)[1]

    def _say_if_moved(self, task: Task, commit: str) -> None:
        try:
            moved = Path(task.repo).is_absolute() and clones.locate(task, self._settings)[1] != commit
        except (TaskError, SandboxError):
            return
        if moved:
            message = (
                f"{task.instance_id}: {task.base_commit or 'HEAD'} of {task.repo} has moved, and this run stays "
                f"at {commit[:12]}. For the new commit, give its hash as `base_commit`, or use another --out."
            )
            logging.getLogger("patchjudge").warning(inert(message))


def pin_unfinished(run: Writer, settings: Settings) -> list[Planned]:
    """The run's whole plan, if attempts that still need a sandbox have a base that is only a name. Else nothing."""
    waiting = [id for id, stage in Backlog(run).waiting().items() if stage in ("attempt", "tests")]
    if settings.tests and not run.settings.tests:
        waiting = run.plan
    pins, keys = Pins(run, settings, needed=True), {}
    for key in dict.fromkeys(run.planned[id].task for id in waiting):
        task = run.task_at(key)
        if not clones.FULL_HASH.fullmatch(task.base_commit) and (pinned := pins.pin(task)) != task:
            keys[key] = run.add_task(pinned, sync=True)
    changed = {id: run.planned[id].replace(task=keys[key]) for id in waiting if (key := run.planned[id].task) in keys}
    return list((run.planned | changed).values()) if changed else []
