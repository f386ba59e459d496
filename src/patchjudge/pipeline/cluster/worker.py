"""The functions that the coordinator runs on a Dask worker."""

import pickle
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import cast

from distributed import Worker, get_worker

from patchjudge import agents, sandbox
from patchjudge.pipeline.attempt import SamePatchGroup, complete_attempts
from patchjudge.pipeline.cluster.rpc import RemoteStore
from patchjudge.pipeline.context import RunContext, StopSignal
from patchjudge.pipeline.prepared_task import PreparedTask
from patchjudge.pipeline.result_store import ResultStore
from patchjudge.pipeline.scorers import Scorer
from patchjudge.records.settings import Settings
from patchjudge.sandbox.engine import ENGINES, Engine


@dataclass(frozen=True)
class WorkerConfig:
    """All that a worker is told about a run. It holds no API keys: a worker reads those from its own environment."""

    run_id: str
    """New for each command. It also names the queue of the `StoreServer`."""
    settings: Settings
    scorers: Mapping[str, Scorer]
    tests: bool
    has_agent: bool


def run_job(pickled_config: bytes, job: int, groups: Sequence[SamePatchGroup]) -> None:
    """Take some attempts at one task through the flow. It is safe to run a job again."""
    config: WorkerConfig = pickle.loads(pickled_config)
    context = _ActiveRuns.on(get_worker()).join(config)
    store = cast(ResultStore, RemoteStore(config.run_id, job))
    with closing(PreparedTask(store.result(groups[0][0]).task, store, context)) as task:
        for group in groups:
            # The coordinator judges a job's attempts when the job ends, whether or not it succeeded.
            complete_attempts(group, task, store, context, judge=lambda _: None)


def images_here(images: Iterable[str]) -> list[str]:
    """Those of the images that this machine has already."""
    engines = [Engine(name) for name in ENGINES]
    return [image for image in images if any(engine.local_id(image) for engine in engines)]


def stop_run(run_id: str, dask_worker: Worker) -> None:
    """Let the run's agents save their patches, and close its sandboxes. Call it until the run's jobs have ended."""
    if context := _ActiveRuns.on(dask_worker).contexts.get(run_id):
        context.stop.request()
        context.stop.close_sandboxes_once_captured()


def forget_run(run_id: str, dask_worker: Worker) -> None:
    if context := _ActiveRuns.on(dask_worker).contexts.pop(run_id, None):
        context.stop.request()


class _ActiveRuns:
    """The runs that one worker takes part in. A run's jobs share one context, and so its agents and its stop signal."""

    def __init__(self) -> None:
        self.contexts: dict[str, RunContext] = {}
        self._lock = threading.Lock()

    @classmethod
    def on(cls, worker: Worker) -> "_ActiveRuns":
        runs: _ActiveRuns = vars(worker).setdefault("patchjudge_runs", cls())
        return runs

    def join(self, config: WorkerConfig) -> RunContext:
        with self._lock:
            if config.run_id not in self.contexts:
                sandbox.sweep()
                stop = StopSignal()
                chosen = agents.choose_agents(config.settings, stop=stop.event) if config.has_agent else {}
                self.contexts[config.run_id] = RunContext(config.settings, config.scorers, config.tests, chosen, stop)
            return self.contexts[config.run_id]
