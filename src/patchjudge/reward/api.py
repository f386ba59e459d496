"""`Reward`, which a training loop calls."""

import asyncio
import logging
import os
import re
import threading
from collections import OrderedDict
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from patchjudge import sandbox
from patchjudge.config import amend, load_settings
from patchjudge.judge import PatchJudge
from patchjudge.judge.workers import cores
from patchjudge.pipeline.base_commits import BaseResolver
from patchjudge.pipeline.launch import check_cluster, ready_to_test
from patchjudge.pipeline.plan import refuse_credentials
from patchjudge.pipeline.redact import redacted_settings
from patchjudge.records.base import Blob, as_bytes, digest
from patchjudge.records.errors import Halted, InputError, SandboxError
from patchjudge.records.evidence import Evidence
from patchjudge.records.score import BUILTIN, Score
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Tally
from patchjudge.reward.audit import Audit
from patchjudge.reward.order import Grade, Tier, grade
from patchjudge.reward.warm import Bounds, Tested, WarmTasks
from patchjudge.tasks import load_tasks

if TYPE_CHECKING:
    from patchjudge.reward.cluster import ClusterTasks

Patch = str | bytes | None
"""None is a patch that could not be captured."""

_FIXED: dict[str, Any] = {"tests": True, "judge_model": None, "review": False, "scorers": ()}
_MOST_REMEMBERED = 50_000
_CLUSTER_CALLS = 256
# A model may put a tag or a few words beside a fence. A line that starts as a diff's lines do holds none.
_FENCE = re.compile(r"^(?P<before>(?:[^-+ `\n][^`\n]*)?)(?P<ticks>`{3,})(?P<after>[^`\n]*)$", re.MULTILINE)
_DIFF_HEADER = re.compile(r"^(\+\+\+ |diff --git )", re.MULTILINE)


class Reward:
    """Tests patches and gives each a reward from 0 to 1, or None when the fault is the task's or the machine's.

    `tasks` is what `load_tasks` takes, or what it returns. Further keywords are settings. `out` is a run folder in
    which to save each patch with its evidence. `warm_tasks` and `cache_mb` bound what is kept in memory and on disk.

    Any number of threads and coroutines may call it. A process that gets it by a fork or a pickle has its own workers.
    """

    def __init__(
        self,
        tasks: str | Path | Iterable[Task],
        settings: Settings | None = None,
        *,
        split: str = "test",
        out: str | Path | None = None,
        warm_tasks: int = 32,
        cache_mb: int = 50_000,
        **changes: Any,
    ) -> None:
        settings = amend(settings, changes) if settings else load_settings(**changes)
        if refused := [name for name, value in _FIXED.items() if name in changes and getattr(settings, name) != value]:
            raise InputError(f"A reward comes from the tests, the checks and the rules alone. Leave out {refused[0]}.")
        for name, bound in {"warm_tasks": warm_tasks, "cache_mb": cache_mb}.items():
            if not isinstance(bound, int) or bound < 1:
                raise InputError(f"{name} is {bound!r:.40}; give a whole number of at least 1.")
        self.settings = settings.replace(**_FIXED)
        given = _by_id(load_tasks(tasks, split=split) if isinstance(tasks, str | Path) else tasks)
        self.tasks = {task.instance_id: task for task in ready_to_test(given.values(), self.settings)}
        self._bounds, self._out = Bounds(warm_tasks, cache_mb), Path(out).absolute() if out else None
        self._sessions: dict[int, _Session] = {}
        self._locks: dict[int, threading.Lock] = {}
        for task in self.tasks.values() if out else ():
            refuse_credentials(task)
        if settings.cluster:
            check_cluster(redacted_settings(self.settings))
        else:
            try:
                sandbox.preflight(self.tasks.values(), self.settings)
            except SandboxError as error:
                raise InputError(str(error)) from error
        self._session()

    def __call__(self, instance_id: str, patch: Patch) -> float | None:
        return self.grade(instance_id, patch).value

    async def ascore(self, instance_id: str, patch: Patch) -> float | None:
        return (await self.agrade(instance_id, patch)).value

    def score_batch(self, instance_ids: Iterable[str], patches: Iterable[Patch]) -> list[float | None]:
        """The reward of each patch, for the task at the same position. They are tested side by side."""
        names, texts = list(instance_ids), list(patches)
        if len(names) != len(texts):
            raise InputError(f"There are {len(names)} instance ids for {len(texts)} patches. Give one for each.")
        calls = [(self._task(name), _as_patch(text)) for name, text in zip(names, texts, strict=True)]
        # With a task's patches together, a batch of more than `warm_tasks` tasks prepares each once.
        in_order = sorted(range(len(calls)), key=names.__getitem__)
        futures = {position: self._session().submit(*calls[position]) for position in in_order}
        return [futures[position].result().value for position in range(len(calls))]

    def grade(self, instance_id: str, patch: Patch) -> Grade:
        """The reward with its tier and its reason."""
        return self._session().submit(self._task(instance_id), _as_patch(patch)).result()

    async def agrade(self, instance_id: str, patch: Patch) -> Grade:
        future = self._session().submit(self._task(instance_id), _as_patch(patch))
        # Other callers may be waiting for the same patch, so a cancellation must not reach the work.
        return await asyncio.shield(asyncio.wrap_future(future))

    def close(self) -> None:
        """End this process's sandboxes and workers. Calls that are still waiting raise `Halted`."""
        if session := self._sessions.get(os.getpid()):
            session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sessions": {}, "_locks": {}}

    def _task(self, instance_id: str) -> Task:
        if not isinstance(instance_id, str) or instance_id not in self.tasks:
            raise InputError(f"{instance_id!r:.100} is not among the tasks, whose first is {next(iter(self.tasks))}.")
        return self.tasks[instance_id]

    def _session(self) -> "_Session":
        """A fork has its parent's objects, but none of its threads."""
        process = os.getpid()
        with self._locks.setdefault(process, threading.Lock()):
            if process not in self._sessions:
                self._sessions[process] = _Session(self.settings, self._bounds, self._out)
            return self._sessions[process]


def patch_in(reply: str) -> str:
    """The last fenced block of a model's reply that holds a diff. If there is none, the whole reply."""
    patch, opening = reply, None
    for fence in _FENCE.finditer(reply):
        if opening is None:
            opening = fence if not fence["before"] or fence["after"].strip().isalpha() else None
        elif len(fence["ticks"]) >= len(opening["ticks"]) and not (fence["before"] or fence["after"][:1].isalnum()):
            block, opening = reply[opening.end() + 1 : fence.start()], None
            patch = block if _DIFF_HEADER.search(block) else patch
    return patch


class _PinnedTask(NamedTuple):
    """A task whose base is a commit's hash, and the hash of the task."""

    task: Task
    key: str


class _Session:
    """One process's workers, with the grades that they have given."""

    def __init__(self, settings: Settings, bounds: Bounds, out: Path | None) -> None:
        self._resolver = BaseResolver(None, settings, required=True)
        self._pinned: dict[str, _PinnedTask] = {}
        self._running: dict[tuple[str, str], Future[Grade]] = {}
        self._remembered: OrderedDict[tuple[str, str], Grade] = OrderedDict()
        self._lock, self._closed = threading.Lock(), False
        self._warn_once = lru_cache(1024)(partial(logging.getLogger("patchjudge").warning, "No reward for %s: %s"))
        with ExitStack() as opened:
            self._judge = opened.enter_context(PatchJudge(settings))
            self._tasks = _open_tasks(settings, bounds)
            opened.callback(self._tasks.close)
            self._audit = Audit(out, settings) if out else None
            if self._audit:
                opened.callback(self._audit.close)
            threads = settings.workers or (_CLUSTER_CALLS if settings.cluster else cores())
            self._pool = opened.enter_context(ThreadPoolExecutor(threads, thread_name_prefix="patchjudge-reward"))
            self._opened = opened.pop_all()

    def submit(self, task: Task, patch: Blob | None) -> Future[Grade]:
        """A patch that is being tested, or was lately, is not tested again."""
        if patch is None:
            return _finished(Grade.of(Tier.UNSCORED, "No patch was captured."))
        key = task.instance_id, patch.sha256
        with self._lock:
            if self._closed:
                raise InputError("This Reward has been closed. Make a new one.")
            if key in self._remembered:
                self._remembered.move_to_end(key)
                return _finished(self._remembered[key])
            if key not in self._running:
                self._running[key] = self._pool.submit(self._grade_and_remember, key, task, patch.read())
            return self._running[key]

    def close(self) -> None:
        with self._lock:
            self._closed, running = True, set(self._running.values())
        while running:
            self._tasks.interrupt()
            running = wait(running, timeout=0.2).not_done
        self._opened.close()

    def _grade_and_remember(self, key: tuple[str, str], task: Task, patch: bytes) -> Grade:
        graded = None
        try:
            graded = self._grade(task, patch)
        finally:
            with self._lock:
                del self._running[key]
                if graded and graded.value is not None:
                    self._remembered[key] = graded
                if len(self._remembered) > _MOST_REMEMBERED:
                    self._remembered.popitem(last=False)
        if graded.value is None:
            self._warn_once(task.instance_id, graded.reason)
        return graded

    def _grade(self, task: Task, patch: bytes) -> Grade:
        self._require_open()
        try:
            task, key = self._pin(task)
        except InputError as error:
            return Grade.of(Tier.UNSCORED, str(error))
        tested = self._tasks.test(key, task, patch)
        self._require_open()
        evidence = Evidence(task, patch, tested.verification)
        if failure := tested.verification.failure:
            score = Score.unscored(BUILTIN, "tests_errored" if failure.retryable else "task_broken")
        else:
            score = self._judge.score(evidence)
        graded = _grade_of(tested, evidence, score)
        if self._audit:
            self._audit.add(evidence, score, graded)
        return graded

    def _pin(self, task: Task) -> _PinnedTask:
        """A branch that moves during training must not change what patches are tested on."""
        if task.instance_id not in self._pinned:
            resolved = self._resolver.resolve(task)
            self._pinned.setdefault(task.instance_id, _PinnedTask(resolved, digest(resolved)))
        return self._pinned[task.instance_id]

    def _require_open(self) -> None:
        if self._closed:
            raise Halted("The Reward was closed before this patch had been tested.")


def _grade_of(tested: Tested, evidence: Evidence, score: Score) -> Grade:
    if tested.kills_sandbox:
        return Grade.of(Tier.JUNK, "Its sandbox dies on every try, and the control's does not.")
    if tested.fault or score.value is None:
        return Grade.of(Tier.UNSCORED, tested.fault or score.summary())
    if tested.verification.fail_to_pass == Tally():
        reason = "No test has to go from failing to passing, so none can show a fix."
        return Grade.of(Tier.UNSCORED, f"{reason} Give the task a `test_patch` or `FAIL_TO_PASS`.")
    return grade(evidence, score.findings, tested.evaded)


def _open_tasks(settings: Settings, bounds: Bounds) -> "WarmTasks | ClusterTasks":
    if not settings.cluster:
        return WarmTasks(settings, bounds)
    from patchjudge.reward.cluster import ClusterTasks

    return ClusterTasks(settings, bounds)


def _by_id(given: Iterable[Task]) -> dict[str, Task]:
    tasks: dict[str, Task] = {}
    for task in given:
        if not isinstance(task, Task):
            raise InputError(f"Expected Task records, not {task!r:.60}. Read them with patchjudge.tasks.load_tasks.")
        if tasks.setdefault(task.instance_id, task) != task:
            raise InputError(f"{task.instance_id} is the id of two different tasks.")
    if not tasks:
        raise InputError("There are no tasks to give rewards for.")
    return tasks


def _as_patch(patch: Patch) -> Blob | None:
    if patch is None:
        return None
    if not isinstance(patch, str | bytes):
        raise InputError(f"The patch is a {type(patch).__name__}; give its content as str or bytes.")
    try:
        return Blob.of(as_bytes(patch) if patch.strip() else b"")
    except UnicodeEncodeError:  # A policy may write anything, and that must not stop its training.
        return Blob.of(str(patch).encode(errors="replace"))


def _finished(graded: Grade) -> Future[Grade]:
    future: Future[Grade] = Future()
    future.set_result(graded)
    return future
