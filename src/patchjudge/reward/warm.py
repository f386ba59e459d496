"""Testing patches as they come, on tasks that stay prepared from one patch to the next."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from patchjudge import sandbox
from patchjudge.pipeline.attempt import complete_attempts
from patchjudge.pipeline.context import RunContext
from patchjudge.pipeline.prepared_task import PreparedTask
from patchjudge.pipeline.result_store import MemoryStore
from patchjudge.records.attempt import Attempt, AttemptId
from patchjudge.records.base import Blob
from patchjudge.records.errors import Halted, SandboxError
from patchjudge.records.evidence import CAN_SEND_BACK, CUT_SHORT
from patchjudge.records.run import Result
from patchjudge.records.score import BUILTIN
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Verification
from patchjudge.sandbox.cache import cache_root, trim

_PATCHES_PER_PREPARATION = 1000
"""The checks remember a little of each patch, so a task is prepared anew after this many."""
_NEW_FILE = b"diff --git a/control.md b/control.md\nnew file mode 100644\n--- /dev/null\n+++ b/control.md\n"
_HARMLESS_CHANGE = _NEW_FILE + b"@@ -0,0 +1 @@\n+A control run.\n"
"""Added to the reference, it makes a patch for which no saved run stands in."""


class Bounds(NamedTuple):
    """How much is kept from one patch to the next."""

    warm_tasks: int
    cache_mb: int


class Tested(NamedTuple):
    """A patch's verification, and whose fault it is if that did not run to its end."""

    verification: Verification
    fault: str | None = None
    """What went wrong with the task or the machine."""
    kills_sandbox: bool = False
    evaded: tuple[str, ...] = ()
    """The checks that do not run with this patch, though nothing else is in their way."""


@dataclass
class _Entry:
    task: "_WarmTask"
    users: int = 0
    uses: int = 0
    retired: bool = False
    """Its last user closes it."""


class WarmTasks:
    """The tasks that were used last, each with its environment, controls and probes. Threads may share this."""

    def __init__(self, settings: Settings, bounds: Bounds) -> None:
        self._context = RunContext(settings, scorers={}, tests=True, partial_credit=True)
        self._bounds = bounds
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._lock = threading.Lock()
        sandbox.sweep()

    def test(self, key: str, task: Task, patch: bytes) -> Tested:
        """`key` is the hash of the task."""
        with self._using(key, task) as warm:
            return warm.test(patch)

    def interrupt(self) -> None:
        """End the tests that are running, and start no more. Call it until their threads have ended."""
        self._context.stop.request()
        self._context.stop.sandboxes.close_all()

    def close(self) -> None:
        """Close each task once it is idle. A later patch prepares its task again."""
        self._retire_all_but(0)
        self._trim_cache()

    @contextmanager
    def _using(self, key: str, task: Task) -> Iterator["_WarmTask"]:
        with self._lock:
            entry = self._entries.pop(key, None) or _Entry(_WarmTask(task, self._context))
            entry.users += 1
            entry.uses += 1
            is_first, entry.retired = entry.uses == 1, entry.uses >= _PATCHES_PER_PREPARATION
            if not entry.retired:
                self._entries[key] = entry
        try:
            self._retire_all_but(self._bounds.warm_tasks)
            yield entry.task
        finally:
            with self._lock:
                entry.users -= 1
                is_last = entry.retired and not entry.users
            if is_last:
                entry.task.close()
            if is_first:
                self._trim_cache()

    def _trim_cache(self) -> None:
        with suppress(OSError):  # A cache that cannot be written fails the tests, with a better message.
            trim(cache_root(self._context.settings), self._bounds.cache_mb << 20)

    def _retire_all_but(self, count: int) -> None:
        with self._lock:
            oldest = [self._entries.popitem(last=False)[1] for _ in range(len(self._entries) - count)]
            for entry in oldest:
                entry.retired = True
            idle = [entry for entry in oldest if not entry.users]
        for entry in idle:
            entry.task.close()


class _WarmTask:
    """One prepared task.

    A rollout with no reward is left out of training. So a patch must not be able to earn that by killing its sandbox,
    nor to escape a check by breaking it. The reference shows whether the patch is the cause.
    """

    def __init__(self, task: Task, context: RunContext) -> None:
        self._task, self._context = task, context
        self._id = AttemptId(task.instance_id, "")
        self._prepared = PreparedTask(task, self._store(b""), context)
        self._control: Verification | None = None
        self._controlling = threading.RLock()

    def test(self, patch: bytes) -> Tested:
        for _ in range(self._context.tries):
            verification = self._verify(patch)
            if not _may_go_better(verification):
                break
        if _was_stopped(verification):
            if fault := _fault(self._run_control()):
                return Tested(verification, fault)
            verification = self._verify(patch)
            if _sandbox_died(verification):
                return Tested(verification, kills_sandbox=True)
        if verification.failure:
            return Tested(verification, verification.failure.message)
        return self._with_evaded_checks(verification)

    def close(self) -> None:
        self._prepared.close()

    def _with_evaded_checks(self, verification: Verification) -> Tested:
        states = {check.name: check.state for check in verification.checks if check.name in CAN_SEND_BACK}
        cut_short = [name for name, state in states.items() if state in CUT_SHORT]
        # The other checks are skipped for reasons of the task's, or when they have nothing to run.
        skipped = [name for name, state in states.items() if (name, state) == ("behaviour", "skipped")]
        if not (cut_short or skipped):
            return Tested(verification)
        with self._controlling:
            control = self._control or self._run_control()
        if fault := _fault(control):
            return Tested(verification, fault)
        usual = {check.name: check.state for check in control.checks}
        evaded = [name for name in cut_short if usual.get(name) not in CUT_SHORT]
        return Tested(verification, evaded=(*evaded, *(name for name in skipped if usual.get(name) == "done")))

    def _run_control(self) -> Verification:
        """Test and check the reference now, or else the base."""
        control = self._verify(_HARMLESS_CHANGE + (self._task.reference.read() if self._task.reference else b""))
        if not _fault(control):
            self._control = control
        return control

    def _verify(self, patch: bytes) -> Verification:
        store = self._store(patch)
        complete_attempts([self._id], self._prepared, store, self._context, judge=lambda _: None)
        if (verification := store.result(self._id).verification) is None:
            raise Halted("The Reward was closed before this patch had been tested.")
        return verification

    def _store(self, patch: bytes) -> MemoryStore:
        return MemoryStore(Result(self._id, self._task, BUILTIN, Attempt(patch=Blob.of(patch))), needs_tests=True)


def _may_go_better(verification: Verification) -> bool:
    """Whether another try is worth it at once. One after a check that ran out of time would take as long."""
    failure, checks = verification.failure, verification.checks
    return bool(failure and failure.retryable) or any(each.interrupted and each.state == "error" for each in checks)


def _sandbox_died(verification: Verification) -> bool:
    """False if the task's environment could not even be made."""
    failure = verification.failure
    return failure is not None and failure.kind == SandboxError.kind and verification.environment is not None


def _was_stopped(verification: Verification) -> bool:
    return _sandbox_died(verification) or _interruption(verification) is not None


def _interruption(verification: Verification) -> str | None:
    stopped = (check for check in verification.checks if check.interrupted and check.name in CAN_SEND_BACK)
    return next((f"The check {check.name} was cut short: {check.detail}" for check in stopped), None)


def _fault(control: Verification) -> str | None:
    return control.failure.message if control.failure else _interruption(control)
