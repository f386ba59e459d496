"""Sharing a command's work among threads.

Two pools work at once. One takes attempts through the stages that need a sandbox, task by task. The other judges: first
the attempts that lack only a score, in batches, and then each attempt as soon as its tests are saved.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from itertools import chain
from multiprocessing import TimeoutError as StillWorking
from multiprocessing.pool import IMapIterator, ThreadPool
from operator import call
from queue import SimpleQueue
from typing import Protocol

from patchjudge.judge.protocol import Judge
from patchjudge.judge.workers import cores
from patchjudge.pipeline.attempt import SamePatchGroup, complete_attempts
from patchjudge.pipeline.context import RunContext, StopSignal
from patchjudge.pipeline.judging import JudgeStage
from patchjudge.pipeline.prepared_task import PreparedTask
from patchjudge.pipeline.result_store import FolderStore, ResultStore
from patchjudge.pipeline.reviewing import announce_cost
from patchjudge.records.attempt import AttemptId
from patchjudge.records.errors import StoreError
from patchjudge.records.task import Task
from patchjudge.sandbox import announce_pulls
from patchjudge.store import Run
from patchjudge.store.writer import Writer


class Watcher(Protocol):
    """Is told of a command's progress, in the thread that called the command."""

    def begin(self, run: Run, waiting: int) -> None: ...

    def advance(self, ids: Sequence[AttemptId]) -> None: ...


def schedule(run: Writer, ids: Sequence[AttemptId], context: RunContext, judge: Judge, watcher: Watcher | None) -> None:
    """Make every result that these attempts lack. If the work is stopped, raise the cause."""
    store, judging, stop = FolderStore(run), JudgeStage(run, judge), context.stop
    unready = dict.fromkeys(id for id in ids if _needs_sandbox(id, store, context) or store.needs_scorers(id))
    ready_batches = judging.batches(id for id in ids if id not in unready)
    if watcher:
        watcher.begin(run, len(unready) + sum(map(len, ready_batches)))
    if context.reviewer:
        announce_cost(context, map(run.result, unready))

    with ExitStack() as stack:
        stack.callback(run.write_predictions)
        stack.callback(judging.close)
        if context.agents or context.settings.judge_model:
            disk_full = StoreError(f"The disk that holds {run.path} is full. Make room, then resume.")
            stack.enter_context(run.reserving_space(partial(stop.request, disk_full)))
        tested_groups = stack.enter_context(_start_workers(run, list(unready), store, context))
        judges = stack.enter_context(ThreadPool(judging.threads))
        judged = judges.imap_unordered(stop.guarded(judging.judge), chain(ready_batches, tested_groups))
        wait_for(judged, stop, watcher)
    if stop.cause:
        raise stop.cause


def _needs_sandbox(id: AttemptId, store: ResultStore, context: RunContext) -> bool:
    return (
        (id.agent in context.agents and store.needs_attempt(id))
        or (context.tests and store.needs_tests(id))
        or (context.reviewer is not None and store.needs_review(id))
    )


def _start_workers(
    run: Run, ids: Sequence[AttemptId], store: ResultStore, context: RunContext
) -> AbstractContextManager[Iterable[list[AttemptId]]]:
    """Start the stages before the judge, here or on a cluster. Attempts come back as they become ready to judge."""
    if not ids:
        return nullcontext(())
    groups_by_task = _group_by_task_and_patch(run, ids, store)
    needs_sandbox = any(_needs_sandbox(id, store, context) for id in ids)
    if context.settings.cluster and (needs_sandbox or context.scorers_want_sandbox):
        from patchjudge.pipeline.cluster.coordinator import cluster_workers

        return cluster_workers(run, groups_by_task.values(), store, context)
    if needs_sandbox:
        announce_pulls(map(run.task_at, groups_by_task), context.settings)
    jobs = [_TaskJob(partial(run.task_at, key), groups, store, context) for key, groups in groups_by_task.items()]
    return _local_workers(jobs, context, prefetch=needs_sandbox)


def _group_by_task_and_patch(run: Run, ids: Sequence[AttemptId], store: ResultStore) -> dict[str, list[SamePatchGroup]]:
    """One thread takes a whole group, so that no thread waits while another tests the same patch."""
    by_task: defaultdict[str, defaultdict[object, SamePatchGroup]] = defaultdict(lambda: defaultdict(list))
    for id in ids:
        patch = run.verification_result_id(id).upstream_hash if store.needs_tests(id) else id
        by_task[run.planned[id].task][patch].append(id)
    return {task: list(by_patch.values()) for task, by_patch in by_task.items()}


class _TaskJob:
    """One task's waiting attempts. The task is prepared for the first group, and closed after the last."""

    def __init__(
        self, load_task: Callable[[], Task], groups: Sequence[SamePatchGroup], store: ResultStore, context: RunContext
    ) -> None:
        self.waiting = deque(groups)
        self._load_task = load_task
        self._store = store
        self._context = context
        self._task: PreparedTask | None = None
        self._groups_left = len(groups)
        self._lock = threading.Lock()

    def prefetch(self) -> None:
        """Pull or build the task's environment before it is needed."""
        with suppress(Exception):  # The first attempt to need it will meet the same error, and record it.
            if task := self._open():
                task.environment()

    def complete_next(self, judge: Callable[[SamePatchGroup], object]) -> None:
        """Another thread may have taken the last group, and then this does nothing."""
        with self._lock:
            if not self.waiting:
                return
            group = self.waiting.popleft()
        task = self._open()
        assert task
        complete_attempts(group, task, self._store, self._context, judge)
        with self._lock:
            self._groups_left -= 1
            was_last = self._groups_left == 0
        if was_last:
            self.close()

    def close(self) -> None:
        with self._lock:
            task, self._task = self._task, None
            self._groups_left = 0
        if task:
            task.close()

    def _open(self) -> PreparedTask | None:
        """None once the job is closed."""
        with self._lock:
            if self._groups_left and not self._task:
                self._task = PreparedTask(self._load_task(), self._store, self._context)
            return self._task


@contextmanager
def _local_workers(
    jobs: Sequence[_TaskJob], context: RunContext, *, prefetch: bool
) -> Iterator[Iterable[SamePatchGroup]]:
    """Each thread takes the next job and stays with it. Once none is left to start, threads help with the others.

    Threads that shared a task from its start would all wait while one of them prepared its controls and probes.
    With `prefetch`, starting a job also fetches the environment of the next.
    """
    threads = min(context.settings.workers or cores(), sum(len(job.waiting) for job in jobs))
    to_judge: SimpleQueue[SamePatchGroup | None] = SimpleQueue()
    guarded = context.stop.guarded

    def start(number: int) -> None:
        if prefetch and number + 1 < len(jobs):
            fetcher.apply_async(guarded(_TaskJob.prefetch), [jobs[number + 1]])
        while jobs[number].waiting and not context.stop.requested:
            jobs[number].complete_next(judge=to_judge.put)

    def help_others() -> None:
        started = jobs
        while (started := [job for job in started if job.waiting]) and not context.stop.requested:
            max(started, key=lambda job: len(job.waiting)).complete_next(judge=to_judge.put)

    work: list[Callable[[], None]] = [
        *(partial(start, number) for number in range(len(jobs))),
        *[help_others] * threads,
    ]
    try:
        with ThreadPool(1) as fetcher, ThreadPool(threads) as pool:
            pool.map_async(guarded(call), work, chunksize=1, callback=lambda _: to_judge.put(None))
            yield iter(to_judge.get, None)
    finally:
        for job in jobs:
            job.close()


def wait_for(judged: "IMapIterator[list[AttemptId]]", stop: StopSignal, watcher: Watcher | None) -> None:
    """Report progress until the work ends. After a stop, agents first save their patches, unless Ctrl-C comes again."""
    while True:
        try:
            if stop.requested:
                stop.close_sandboxes_once_captured()
            ids = judged.next(timeout=0.2)
            if watcher and not stop.requested:
                watcher.advance(ids)
        except StillWorking:
            continue
        except StopIteration:
            return
        except BaseException as error:
            if stop.requested:
                stop.sandboxes.close_all()
                raise
            stop.request(error)
