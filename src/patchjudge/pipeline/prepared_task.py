"""What the attempts at one task share: its environment and its verifier.

`agents`, `verify` and `review` are imported on first use, since many commands need none of them.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from patchjudge.pipeline.context import RunContext
from patchjudge.pipeline.published_task import with_solution_as_reference
from patchjudge.pipeline.result_store import ResultStore
from patchjudge.pipeline.sandbox_patch import patch_for_sandbox, task_for_sandbox
from patchjudge.records.attempt import Attempt, AttemptId, Restoration
from patchjudge.records.errors import SandboxError, TaskError
from patchjudge.records.run import Result
from patchjudge.records.settings import Settings
from patchjudge.records.shell import EnvironmentInfo
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Verification
from patchjudge.sandbox import Environment, Sandbox, environment_for

if TYPE_CHECKING:
    from patchjudge.agents import Workspace
    from patchjudge.review.versions import Versions
    from patchjudge.verify import Verifier
    from patchjudge.verify.checks.task_cache import TaskCache


class FinalState(NamedTuple):
    """A sandbox as the agent left it, and whether it is the original or was rebuilt."""

    sandbox: Sandbox
    restoration: Restoration


class PreparedTask:
    """Prepares a task once, when it is first needed, for all the threads that work on it."""

    def __init__(self, task: Task, store: ResultStore, context: RunContext) -> None:
        self._task = task
        self._store = store
        self._settings = context.settings
        self._stop = context.stop
        self._partial_credit = context.partial_credit
        self._lock = threading.RLock()
        self._environment: Environment | TaskError | None = None
        self._converted: Task | None = None
        self._verifier: Verifier | None = None
        self._alternatives: dict[str, Environment] = {}
        self._patch_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._to_close = ExitStack()

    def environment(self) -> Environment:
        """A TaskError is remembered, since it would come again. After any other error, the next call tries afresh."""
        with self._lock:
            if self._environment is None:
                try:
                    environment = environment_for(self._task, self._settings, self._stop.sandboxes)
                    self._environment = self._to_close.enter_context(environment)
                except TaskError as error:
                    self._environment = error
            if isinstance(self._environment, TaskError):
                raise self._environment
            return self._environment

    def workspace(self, id: AttemptId, settings: Settings) -> "Workspace":
        """Where an agent with these settings makes the attempt, going on from any steps that are saved."""
        from patchjudge.agents import Workspace

        return Workspace(
            self._sandbox_task(),
            self.environment(),
            settings,
            conversation=self._store.conversation(id),
            checkpoints=self._store.checkpoints(id),
            stop=self._stop.event,
        )

    def verifier(self) -> "Verifier":
        from patchjudge.verify import Verifier

        with self._lock:
            if self._verifier is None:
                task = self._sandbox_task()
                verifier = Verifier(
                    task, self.environment(), self._settings, self._store.controls, partial_credit=self._partial_credit
                )
                self._verifier = self._to_close.enter_context(verifier)
            return self._verifier

    def task_cache(self) -> "TaskCache":
        """For running other tests, in the environment where the reference passes. Agents then work in that one too.

        Raises if the task has no reference, or if it passes in none.
        """
        from patchjudge.verify.checks.task_cache import TaskCache
        from patchjudge.verify.controls import Controls
        from patchjudge.verify.runner import TestRunner

        task = self._sandbox_task()
        if task.reference is None:
            raise TaskError(f"{task.instance_id} has no reference patch to try new tests on; add its `patch` column.")
        tested = self.verifier().verify(task.reference.read())
        if tested.failure and tested.failure.retryable:
            raise SandboxError(tested.failure.message)
        if tested.outcome is not Outcome.PASSED:
            raise TaskError(tested.failure.message if tested.failure else "The reference does not pass its own tests.")
        self._environment = self._environment_like(tested.environment)
        runner = TestRunner(task, self._environment, self._settings)
        self._to_close.callback(runner.close)
        return TaskCache(Controls(runner, "", lambda key: []))

    def lock_for(self, key: str) -> threading.Lock:
        """Hold it while testing or reviewing the patch that has this key, so that another thread reuses the result."""
        with self._lock:
            return self._patch_locks[key]

    def verify(self, attempt: Attempt) -> Verification:
        """Run the tests, and then the checks, on the attempt's patch."""
        return self.verifier().verify(self._sandbox_patch(attempt))

    def versions(self, result: Result) -> "Versions":
        """The base, the patch and the reference for a review, in the environment where the tests passed."""
        from patchjudge.review.versions import Versions

        assert result.attempt
        task = self._sandbox_task()
        task = task if self._settings.judge_reference else task.replace(reference=None)
        environment = self._environment_like(result.verification.environment if result.verification else None)
        return Versions(task, self._sandbox_patch(result.attempt), environment, self._settings)

    @contextmanager
    def rebuild_final_state(self, result: Result) -> Iterator[FinalState]:
        """From the attempt's checkpoints if they are kept, and otherwise from its patch."""
        from patchjudge.agents import rebuild

        assert result.attempt
        checkpoints, patch = self._store.checkpoints(result.id), self._sandbox_patch(result.attempt)
        with rebuild(self._task, self.environment(), self._settings, checkpoints, patch) as (sandbox, restoration):
            yield FinalState(sandbox, restoration)

    def close(self) -> None:
        self._to_close.close()

    def _environment_like(self, info: EnvironmentInfo | None) -> Environment:
        """The tests may have worked only in one of the alternatives. If none matches, it is the usual environment."""
        with self._lock:
            usual = self.environment()
            if info is None or info.digest == usual.info.digest:
                return usual
            if info.digest not in self._alternatives:
                others = map(self._to_close.enter_context, usual.alternatives())
                matching = (other for other in others if other.info.digest == info.digest)
                self._alternatives[info.digest] = next(matching, usual)
            return self._alternatives[info.digest]

    def _sandbox_task(self) -> Task:
        with self._lock:
            if self._converted is None:
                task = task_for_sandbox(self._task, self._settings)
                if task.harness and task.harness.solution:
                    task = with_solution_as_reference(task, self.environment(), self._settings)
                self._converted = task
            return self._converted

    def _sandbox_patch(self, attempt: Attempt) -> bytes:
        assert attempt.patch
        patch = attempt.patch.read()
        captured_in_a_sandbox = attempt.environment is not None
        return patch if captured_in_a_sandbox else patch_for_sandbox(self._task, self._settings, patch)
