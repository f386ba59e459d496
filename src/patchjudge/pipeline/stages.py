"""The stages that need a sandbox, for the attempts at one task. Each imports its package only if it has work."""

import threading
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from patchjudge import sandbox
from patchjudge.pipeline import copies
from patchjudge.pipeline.crew import Crew
from patchjudge.pipeline.desk import Desk
from patchjudge.pipeline.scorers import Scorer
from patchjudge.records.attempt import Attempt, AttemptId, Restoration
from patchjudge.records.base import Blob
from patchjudge.records.errors import Failure, Halted, InputError, Owner, StoreError, TaskError
from patchjudge.records.run import Result
from patchjudge.records.score import Score
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Verification
from patchjudge.store.results import CacheKey, SpecialKey
from patchjudge.util.redact import Secrets

if TYPE_CHECKING:
    from patchjudge.agents import Workspace
    from patchjudge.verify import Verifier

Final = tuple[sandbox.Sandbox, Restoration]
"""The sandbox as the agent left it."""


class Stages:
    """Prepares the task once, on first need, for all the threads that work on it."""

    def __init__(self, task: Task, crew: Crew, desk: Desk) -> None:
        self._task = task
        self._crew = crew
        self._desk = desk
        self._tries = range(1 + crew.settings.retries)
        self._preparing = threading.RLock()
        self._environment: sandbox.Environment | TaskError | None = None
        self._verifier: Verifier | None = None
        self._testing: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._prepared = ExitStack()

    def advance(self, id: AttemptId) -> None:
        """Each stage saves its result before the next starts, and does nothing when its result is already there."""
        with ExitStack() as kept:
            original = self._attempt(id, kept)
            self._test(id)
            for name in self._desk.needs_scorers(id):
                scorer = self._crew.scorers[name]
                self._score(id, scorer, original)
                if scorer.wants("sandbox"):
                    original = None  # The next scorer must not see what this one did there.

    def environment(self) -> sandbox.Environment:
        with self._preparing:
            if self._environment is None:
                try:
                    self._environment = self._prepared.enter_context(
                        sandbox.environment_for(self._task, self._crew.settings, self._crew.sandboxes)
                    )
                except TaskError as error:
                    self._environment = error
            if isinstance(self._environment, TaskError):
                raise self._environment
            return self._environment

    def close(self) -> None:
        self._prepared.close()

    def _attempt(self, id: AttemptId, kept: ExitStack) -> Final | None:
        crew, desk = self._crew, self._desk
        for _ in self._tries:
            agent = crew.agent
            if agent is None or crew.stop.is_set() or not desk.needs_attempt(id):
                break
            try:
                workspace = self._workspace(id)
            except Exception as error:
                if not crew.stop.is_set():
                    desk.save_attempt(id, Attempt(patch=None, exit_reason="not_started", failure=_failure(error)))
                continue
            with ExitStack() as opened, crew.holding_a_patch():
                attempt = opened.enter_context(workspace).attempt(agent)
                desk.save_attempt(id, attempt)
                if attempt.failure and attempt.failure.kind == Halted.kind:
                    crew.agent = None
                if crew.scorers_want_sandbox and workspace.sandbox and not desk.needs_attempt(id):
                    kept.push(opened.pop_all())
                    return workspace.sandbox, attempt.restoration or Restoration(sandbox="original")
        return None

    def _workspace(self, id: AttemptId) -> "Workspace":
        from patchjudge.agents import Workspace

        return Workspace(
            self._task_for_copy(),
            self.environment(),
            self._crew.settings,
            conversation=self._desk.conversation(id),
            checkpoints=self._desk.checkpoints(id),
            stop=self._crew.stop,
        )

    def _test(self, id: AttemptId) -> None:
        for _ in self._tries:
            if not self._crew.tests or self._crew.stop.is_set() or not self._desk.needs_tests(id):
                return
            patch = self._desk.result(id).patch
            assert patch
            try:
                self._test_once(id, patch)
            except Exception as error:
                failed = Verification(outcome=Outcome.ERROR, failure=_failure(error))
                self._save(id, SpecialKey.TESTS_NOT_PREPARED, failed)

    def _test_once(self, id: AttemptId, patch: Blob) -> None:
        from patchjudge.verify import Verifier

        with self._preparing:
            if self._verifier is None:
                self._verifier = Verifier(
                    self._task_for_copy(), self.environment(), self._crew.settings, self._desk.controls
                )
                self._prepared.callback(self._verifier.close)
            key = self._verifier.key(patch)
            twins = self._testing[key]
        with twins:
            if self._desk.needs_tests(id, key, self._verifier.earlier_keys(patch)):
                self._save(id, key, self._desk.tested(key) or self._verifier.verify(self._patch_for_copy(id)))

    def _task_for_copy(self) -> Task:
        return copies.task_for_copy(self._task, self._crew.settings)

    def _patch_for_copy(self, id: AttemptId) -> bytes:
        """One that was captured in a sandbox has that form already."""
        attempt = self._desk.result(id).attempt
        assert attempt and attempt.patch
        patch = attempt.patch.read()
        return patch if attempt.environment else copies.for_copy(self._task, self._crew.settings, patch)

    def _save(self, id: AttemptId, key: CacheKey, verification: Verification) -> None:
        # A stop kills the sandboxes, so what comes back after one may be the stop's doing and not the patch's.
        if not self._crew.stop.is_set():
            self._desk.save_verification(id, key, verification)

    def _score(self, id: AttemptId, scorer: Scorer, final: Final | None) -> None:
        desk = self._desk
        result = replace(desk.result(id), score=None, custom={})
        conversation = list(desk.conversation(id)) if scorer.wants("conversation") else []
        with ExitStack() as rebuilt:
            for _ in self._tries:
                if self._crew.stop.is_set():
                    return
                try:
                    if final is None and scorer.wants("sandbox"):
                        final = self._rebuild(result, rebuilt)
                except Exception as error:
                    score = Score.unscored(scorer.name, "sandbox_failed", _failure(error))
                else:
                    shell, restoration = final if final and scorer.wants("sandbox") else (None, None)
                    scoring = partial(scorer.score, result, conversation=conversation, sandbox=shell)
                    if (answer := self._crew.unless_stopped(scoring)) is None:
                        return
                    score = answer.replace(restoration=restoration)
                if not (self._crew.stop.is_set() and scorer.wants("sandbox")):
                    desk.save_custom_score(id, Secrets.of(self._crew.settings).hide_in(score))
                if score.failure is None or scorer.name not in desk.needs_scorers(id):
                    return

    def _rebuild(self, result: Result, stack: ExitStack) -> Final:
        from patchjudge.agents import rebuild

        checkpoints, settings = self._desk.checkpoints(result.id), self._crew.settings
        return stack.enter_context(
            rebuild(self._task, self.environment(), settings, checkpoints, self._patch_for_copy(result.id))
        )


def _failure(error: Exception) -> Failure:
    if isinstance(error, StoreError):
        raise error
    # A setting or an extra that is missing can be supplied, so it must not settle the attempt for good.
    return Failure.of(error, Owner.INFRASTRUCTURE if isinstance(error, InputError) else None)
