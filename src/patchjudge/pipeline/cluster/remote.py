"""What runs on a Dask worker."""

import pickle
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from patchjudge import agents, sandbox
from patchjudge.pipeline.cluster.line import RemoteDesk
from patchjudge.pipeline.crew import Crew
from patchjudge.pipeline.desk import Desk
from patchjudge.pipeline.scorers import Scorer
from patchjudge.pipeline.stages import Stages
from patchjudge.records.attempt import AttemptId
from patchjudge.records.settings import Settings
from patchjudge.sandbox.engine import ENGINES, Engine


@dataclass(frozen=True)
class Orders:
    """All that a worker is told about the run. Keys are not in it: a worker reads them from its own environment."""

    line: str
    settings: Settings
    scorers: Mapping[str, Scorer]
    tests: bool
    agent: bool


_crews: dict[str, Crew] = {}
_joining = threading.Lock()


def work(packed: bytes, job: int, ids: Sequence[AttemptId]) -> None:
    """Take one task's attempts through the stages. It is safe to run again."""
    orders: Orders = pickle.loads(packed)
    crew = _crew(orders)
    desk = cast(Desk, RemoteDesk(orders.line, job))
    stages = Stages(desk.result(ids[0]).task, crew, desk)
    try:
        for id in ids:
            stages.advance(id)
    finally:
        stages.close()


def images_here(images: Iterable[str]) -> list[str]:
    engines = [Engine(name) for name in ENGINES]
    return [image for image in images if any(engine.local_id(image) for engine in engines)]


def dismiss(line: str, *, stop: bool) -> None:
    """The run has ended, or has been stopped: then agents save their patches, and the other sandboxes are killed."""
    if crew := _crews.get(line) if stop else _crews.pop(line, None):
        crew.stop.set()
        if stop and not crew.capturing:
            crew.sandboxes.close_all()


def _crew(orders: Orders) -> Crew:
    with _joining:
        if orders.line not in _crews:
            sandbox.sweep()
            crew = Crew(orders.settings, orders.scorers, orders.tests)
            crew.agent = agents.from_settings(orders.settings, stop=crew.stop) if orders.agent else None
            _crews[orders.line] = crew
        return _crews[orders.line]
