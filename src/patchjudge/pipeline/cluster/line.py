"""A worker's side of the line to the run's desk."""

import pickle
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from distributed import Queue

from patchjudge.records.errors import StoreError

LOGS = ("conversation", "checkpoints", "controls")
_PATIENCE = 300
"""Seconds without an answer after which the coordinator counts as gone, and the worker stops spending."""


class Request(NamedTuple):
    job: int
    caller: str
    """One try at the job, and the name of the queue for its replies."""
    method: str
    """Of the desk. For a log, the arguments are its key and then the record to append, or None to read it."""
    arguments: tuple[Any, ...]


class RemoteDesk:
    def __init__(self, line: str, job: int) -> None:
        self._job = job
        self._requests, self._replies = Queue(line), Queue(f"{line}-{uuid.uuid4().hex}")
        self._lock = threading.Lock()

    def __getattr__(self, method: str) -> Any:
        ask = partial(self._ask, method)
        return (lambda key: _RemoteLog(partial(ask, key))) if method in LOGS else ask

    def _ask(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            try:
                self._requests.put(pickle.dumps(Request(self._job, self._replies.name, method, arguments)))
                answer, error = pickle.loads(self._replies.get(timeout=_PATIENCE))
            except OSError as silence:
                raise StoreError("The machine that holds the run does not answer.") from silence
        if error:
            raise error
        return answer


@dataclass
class _RemoteLog:
    ask: partial[Any]

    def __iter__(self) -> Iterator[Any]:
        yield from self.ask(None)

    def append(self, record: Any, /) -> None:
        self.ask(record)
