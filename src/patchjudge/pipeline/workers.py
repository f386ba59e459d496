"""Sharing out the sandbox stages among threads, one task after another."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.pool import ThreadPool

from patchjudge.judge.workers import cores
from patchjudge.pipeline.crew import Crew
from patchjudge.pipeline.desk import Desk
from patchjudge.pipeline.stages import Stages
from patchjudge.records.attempt import AttemptId
from patchjudge.records.task import Task

Twins = list[AttemptId]
"""Attempts with the same patch. One thread takes them in turn, so that none waits while another tests that patch."""


class Job:
    """One task's waiting attempts. Their `Stages` is opened for the first and closed after the last."""

    def __init__(self, load: Callable[[], Task], twins: Sequence[Twins], crew: Crew, desk: Desk) -> None:
        self.twins = twins
        self._new_stages: Callable[[], Stages] = lambda: Stages(load(), crew, desk)
        self._stages: Stages | None = None
        self._left = len(twins)
        self._lock = threading.Lock()

    def prefetch(self) -> None:
        with suppress(Exception):  # The first attempt to need it will meet the same fault, and record it.
            if stages := self._open():
                stages.environment()

    def advance(self, twins: Twins) -> None:
        stages = self._open()
        assert stages
        for id in twins:
            stages.advance(id)
        with self._lock:
            self._left -= 1
            last = self._left == 0
        if last:
            self.close()

    def close(self) -> None:
        with self._lock:
            stages, self._stages, self._left = self._stages, None, 0
        if stages:
            stages.close()

    def _open(self) -> Stages | None:
        with self._lock:
            if self._left and not self._stages:
                self._stages = self._new_stages()
            return self._stages


@contextmanager
def local_workers(jobs: Sequence[Job], crew: Crew, *, prefetch: bool) -> Iterator[Iterable[Twins]]:
    """Start on the jobs, and give their attempts back as they finish."""
    work = [(number, twins) for number, job in enumerate(jobs) for twins in job.twins]
    workers = max(1, min(crew.settings.workers or cores(), len(work)))

    def advance(item: tuple[int, Twins]) -> None:
        number, twins = item
        if prefetch and twins is jobs[number].twins[0] and number + 1 < len(jobs):
            fetcher.apply_async(crew.guarded(Job.prefetch), [jobs[number + 1]])
        jobs[number].advance(twins)

    try:
        with ThreadPool(1) as fetcher, ThreadPool(workers) as pool:
            yield (twins for _, twins in pool.imap_unordered(crew.guarded(advance), work))
    finally:
        for job in jobs:
            job.close()
