"""Testing a `Reward`'s patches on Dask workers, each of which keeps its own tasks warm."""

from concurrent.futures import CancelledError
from contextlib import suppress

from distributed import Future, KilledWorker, Worker, get_worker

from patchjudge.pipeline.cluster.coordinator import connect
from patchjudge.records.base import digest
from patchjudge.records.errors import Failure
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Verification
from patchjudge.reward.warm import Bounds, Tested, WarmTasks


class ClusterTasks:
    """Stands in for `WarmTasks`. A task's patches go to one worker, unless another is idle."""

    def __init__(self, settings: Settings, bounds: Bounds) -> None:
        self._client = connect(str(settings.cluster))
        self._arguments = settings.replace(cluster=None), bounds
        self._running: set[Future[Tested]] = set()

    def test(self, key: str, task: Task, patch: bytes) -> Tested:
        try:
            # When a worker comes or goes, only its own tasks move.
            nearest = max(self._client.nthreads(), key=lambda address: digest(address, key), default=None)
            placement = {"workers": [nearest], "allow_other_workers": True} if nearest else {}
            future = self._client.submit(_test, *self._arguments, key, task, patch, pure=False, **placement)
            self._running.add(future)
            try:
                tested: Tested = future.result()
            finally:
                self._running.discard(future)
        except (OSError, CancelledError, KilledWorker) as error:
            failure = Failure.of(error)
            verification = Verification(outcome=Outcome.ERROR, failure=failure)
            return Tested(verification, f"The cluster did not test the patch: {failure.message}")
        return tested

    def interrupt(self) -> None:
        with suppress(OSError):
            self._client.cancel(list(self._running.copy()))

    def close(self) -> None:
        with self._client, suppress(OSError):
            self._client.run(_close, *self._arguments, on_error="ignore")


def _test(settings: Settings, bounds: Bounds, key: str, task: Task, patch: bytes) -> Tested:
    """This runs on a worker. The processes of one trainer have the same settings, and so share its warm tasks."""
    kept, name = _kept_on(get_worker()), digest(settings, bounds)
    warm = kept.get(name) or kept.setdefault(name, WarmTasks(settings, bounds))
    return warm.test(key, task, patch)


def _close(settings: Settings, bounds: Bounds, dask_worker: Worker) -> None:
    if warm := _kept_on(dask_worker).get(digest(settings, bounds)):
        warm.close()


def _kept_on(worker: Worker) -> dict[str, WarmTasks]:
    kept: dict[str, WarmTasks] = vars(worker).setdefault("patchjudge_rewards", {})
    return kept
