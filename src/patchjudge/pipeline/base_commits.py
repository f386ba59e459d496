"""Resolving each task's base to a hash, once, so that later commits cannot change what its patches are tested on."""

import logging
from collections.abc import Mapping
from pathlib import Path

from patchjudge.checkout.repository import CheckoutError
from patchjudge.pipeline.backlog import Stage
from patchjudge.records.attempt import AttemptId
from patchjudge.records.base import digest
from patchjudge.records.errors import InputError, SandboxError, TaskError
from patchjudge.records.run import Planned
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.text import inert
from patchjudge.sandbox import clones
from patchjudge.sandbox.choice import uses_official_image
from patchjudge.store import Run
from patchjudge.store.writer import Writer

_MAX_COMMITS_SEARCHED = 1000


class BaseResolver:
    """Fills in the hash of a task's base commit, and its folder. A task that is in the run keeps those it had.

    Unless `required`, no repository has to exist and none is fetched.
    """

    def __init__(self, run: Run | None, settings: Settings, *, required: bool) -> None:
        self._run, self._settings, self._required = run, settings, required
        self._saved = {id.instance_id: planned.task for id, planned in run.planned.items()} if run else {}
        self._lost = run.lost_tasks if run else {}
        self._fetched: set[str] = set()

    def resolve(self, task: Task) -> Task:
        """A task whose repository or commit is missing comes back as it is, and fails when it is to be tested."""
        local = Path(task.repo).is_absolute()
        key = self._saved.get(task.instance_id)
        saved = self._run.task_at(key) if self._run and key else None
        if saved and (saved.repo, saved.base_as_given) != (task.repo, task.base_commit):
            saved = None
        if saved and saved.base_name is not None:
            self._warn_if_moved(task, saved.base_commit)
            return task.replace(base_commit=saved.base_commit, base_name=saved.base_name, folder=saved.folder)
        if not self._required and (saved == task or not local):
            return task
        try:
            if local and not task.folder:
                task = task.replace(folder=clones.subfolder(Path(task.repo)))
            if clones.FULL_HASH.fullmatch(task.base_commit):
                return task
            if self._required and uses_official_image(task, self._settings):
                return task
            if local and (lost := self._as_before_damage(task)):
                return lost
            return task.replace(base_commit=self._commit_of(task, bool(saved and local)), base_name=task.base_commit)
        except (TaskError, CheckoutError):
            return task
        except SandboxError as error:
            raise InputError(f"The base of {task.instance_id} cannot be resolved to a commit: {error}") from error

    def _commit_of(self, task: Task, at_start_of_run: bool) -> str:
        """A run may have saved only the name. Git's log of that name then says what it meant when the run began."""
        if self._run and at_start_of_run:
            then = f"{task.base_commit or 'HEAD'}@{{{self._run.launches[0].time:%Y-%m-%d %H:%M:%S %z}}}"
            try:
                return clones.locate(task.replace(base_commit=then), self._settings)[1]
            except (TaskError, CheckoutError):
                pass
        return clones.locate(task, self._settings, self._fetched)[1]

    def _as_before_damage(self, task: Task) -> Task | None:
        """The task that the run has lost. The plan still has its key, which only the right commit gives."""
        if task.instance_id not in self._lost:
            return None
        for commit in clones.latest_commits(Path(task.repo), _MAX_COMMITS_SEARCHED):
            pinned = task.replace(base_commit=commit, base_name=task.base_commit)
            if digest(pinned) == self._lost[task.instance_id]:
                self._warn_if_moved(task, commit)
                return pinned
        return None

    def _warn_if_moved(self, task: Task, commit: str) -> None:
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


def resolve_unfinished(run: Writer, settings: Settings, stages: Mapping[AttemptId, Stage]) -> list[Planned]:
    """Resolve the bases of attempts that still need a sandbox. Return the new plan, or nothing if it is unchanged."""
    in_a_sandbox = (Stage.ATTEMPT, Stage.TESTS, Stage.CHECKS)
    waiting = [id for id, stage in stages.items() if stage in in_a_sandbox]
    if settings.tests and not run.settings.tests:
        waiting = run.plan
    resolver = BaseResolver(run, settings, required=True)
    new_keys = {}
    for key in dict.fromkeys(run.planned[id].task for id in waiting):
        task = run.task_at(key)
        if not clones.FULL_HASH.fullmatch(task.base_commit) and (resolved := resolver.resolve(task)) != task:
            new_keys[key] = run.add_task(resolved, sync=True)
    changed = {}
    for id in waiting:
        planned = run.planned[id]
        if planned.task in new_keys:
            changed[id] = planned.replace(task=new_keys[planned.task])
    return list((run.planned | changed).values()) if changed else []
