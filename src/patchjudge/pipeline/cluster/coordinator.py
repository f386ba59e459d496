"""Handing jobs to a Dask cluster, and giving their attempts back as they finish."""

import logging
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue

import cloudpickle
from distributed import Client, Future

from patchjudge.pipeline.attempt import SamePatchGroup
from patchjudge.pipeline.cluster import worker
from patchjudge.pipeline.cluster.rpc import StoreServer
from patchjudge.pipeline.context import RunContext, StopSignal
from patchjudge.pipeline.result_store import ResultStore
from patchjudge.records.attempt import AttemptId
from patchjudge.records.errors import Failure, StoreError
from patchjudge.store import Run

log = logging.getLogger("patchjudge")
_GROUPS_PER_JOB = 16
"""A job prepares its task once, so larger is cheaper; but one task with many attempts should still spread out."""


@contextmanager
def cluster_workers(
    run: Run, groups_by_task: Iterable[Sequence[SamePatchGroup]], store: ResultStore, context: RunContext
) -> Iterator[Iterable[list[AttemptId]]]:
    """Submit the attempts as jobs. A job goes to a worker that has its task's image, if one is free."""
    run_id = f"patchjudge-{uuid.uuid4().hex}"
    has_agent = bool(context.agents)
    config = _pickled(worker.WorkerConfig(run_id, run.settings, context.scorers, context.tests, has_agent))
    jobs = [
        groups[start : start + _GROUPS_PER_JOB]
        for groups in groups_by_task
        for start in range(0, len(groups), _GROUPS_PER_JOB)
    ]
    with connect(str(context.settings.cluster)) as client, StoreServer(run, store, context).serving(client, run_id):
        images = [run.task(groups[0][0].instance_id).image for groups in jobs]
        workers_by_image = _workers_by_image(client, {image for image in images if image})
        pending = {}
        for number, (groups, image) in enumerate(zip(jobs, images, strict=True)):
            preferred = workers_by_image.get(image)
            placement = {"workers": preferred, "allow_other_workers": True} if preferred else {}
            future = client.submit(worker.run_job, config, number, groups, key=f"{run_id}-{number}", **placement)
            pending[future] = [id for group in groups for id in group]
        yield _as_they_finish(client, run_id, pending, context.stop)


def _pickled(config: worker.WorkerConfig) -> bytes:
    """Workers do not have the scorers' files, so the scorers' code is pickled too."""
    for scorer in config.scorers.values():
        if scorer.spec and ".py:" in scorer.spec:
            cloudpickle.register_pickle_by_value(sys.modules[scorer.function.__module__])
    return bytes(cloudpickle.dumps(config))


def connect(address: str) -> Client:
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise StoreError(f"No Dask scheduler answers at {address}: {error}") from error


def _workers_by_image(client: Client, images: set[str]) -> dict[str | None, list[str]]:
    images_by_worker = client.run(worker.images_here, images, on_error="ignore") if images else {}
    workers = defaultdict(list)
    for address, held in images_by_worker.items():
        for image in held:
            workers[image].append(address)
    return dict(workers)


def _as_they_finish(
    client: Client, run_id: str, pending: dict[Future[None], list[AttemptId]], stop: StopSignal
) -> Iterator[list[AttemptId]]:
    finished: SimpleQueue[Future[None]] = SimpleQueue()
    for future in pending:
        future.add_done_callback(finished.put)
    while pending:
        if stop.requested:
            client.run(worker.stop_run, run_id, on_error="ignore")
            if not client.nthreads():
                return
        try:
            future = finished.get(timeout=0.5)
        except Empty:
            continue
        try:
            future.result()
        except BaseException as error:
            log.warning("A job on the cluster did not finish: %s", Failure.of(error).message)
        yield pending.pop(future)
    client.run(worker.forget_run, run_id, on_error="ignore")
