"""The whole flow: task -> attempt -> capture -> verify -> features -> judge.

Whatever the command, this finds the results that are missing and makes them. `stages` holds the stages that need a
sandbox, and `judging` the rest. The two overlap: an attempt goes to the judge as soon as its tests are saved.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from itertools import chain
from multiprocessing import TimeoutError as StillWorking
from multiprocessing.pool import IMapIterator, ThreadPool
from typing import Protocol

from patchjudge.judge.protocol import Judge
from patchjudge.pipeline.crew import Crew
from patchjudge.pipeline.desk import Desk
from patchjudge.pipeline.judging import Judging
from patchjudge.pipeline.workers import Job, Twins, local_workers
from patchjudge.records.attempt import AttemptId
from patchjudge.records.errors import StoreError
from patchjudge.store import Run
from patchjudge.store.writer import Writer


class Watcher(Protocol):
    """Told how a command is getting on, in the thread that called it."""

    def begin(self, run: Run, waiting: int) -> None: ...

    def advance(self, ids: Sequence[AttemptId]) -> None: ...


def finish(run: Writer, ids: Sequence[AttemptId], crew: Crew, judge: Judge, watcher: Watcher | None) -> None:
    desk, judging = Desk(run), Judging(run, judge)
    staged = {id: None for id in ids if _needs_sandbox(id, crew, desk) or desk.needs_scorers(id)}
    ready = judging.batches(id for id in ids if id not in staged)
    if watcher:
        watcher.begin(run, len(staged) + sum(map(len, ready)))

    with ExitStack() as stack:
        stack.callback(run.write_predictions)
        stack.callback(judging.close)
        if crew.agent or crew.settings.judge_model:
            full = StoreError(f"The disk that holds {run.path} is full. Make room, then resume.")
            stack.enter_context(run.reserving_space(partial(crew.halt, full)))
        tested = stack.enter_context(_start_stages(run, list(staged), crew, desk))
        judges = stack.enter_context(ThreadPool(judging.threads))
        judged = judges.imap_unordered(crew.guarded(judging.judge), chain(ready, tested))
        _follow(judged, crew, watcher)
    if crew.fault:
        raise crew.fault


def _needs_sandbox(id: AttemptId, crew: Crew, desk: Desk) -> bool:
    return (crew.agent is not None and desk.needs_attempt(id)) or (crew.tests and desk.needs_tests(id))


def _start_stages(
    run: Run, ids: Sequence[AttemptId], crew: Crew, desk: Desk
) -> AbstractContextManager[Iterable[Twins]]:
    by_task: defaultdict[str, defaultdict[object, Twins]] = defaultdict(lambda: defaultdict(list))
    for id in ids:
        same_patch = run.verification_result_id(id).upstream_hash if desk.needs_tests(id) else id
        by_task[run.planned[id].task][same_patch].append(id)
    jobs = [Job(partial(run.task_at, key), list(twins.values()), crew, desk) for key, twins in by_task.items()]
    sandboxed = any(_needs_sandbox(id, crew, desk) for id in ids)
    if crew.settings.cluster and (sandboxed or (jobs and crew.scorers_want_sandbox)):
        from patchjudge.pipeline.cluster import cluster_workers

        return cluster_workers(run, jobs, crew, desk)
    return local_workers(jobs, crew, prefetch=sandboxed)


def _follow(finished: "IMapIterator[Twins]", crew: Crew, watcher: Watcher | None) -> None:
    """Wait for the workers. After a stop, agents first save their patches; a second Ctrl-C does not wait for that."""
    while True:
        try:
            if crew.stop.is_set() and not crew.capturing:
                crew.sandboxes.close_all()
            ids = finished.next(timeout=0.2)
            if watcher and not crew.stop.is_set():
                watcher.advance(ids)
        except StillWorking:
            continue
        except StopIteration:
            return
        except BaseException as fault:
            if crew.stop.is_set():
                crew.sandboxes.close_all()
                raise
            crew.halt(fault)
