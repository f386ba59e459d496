"""A `ResultStore` across machines: `RemoteStore` on a worker calls `StoreServer` on the coordinator, by Dask queues."""

import pickle
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

from distributed import Client, Queue

from patchjudge.pipeline.context import RunContext
from patchjudge.pipeline.result_store import ResultStore
from patchjudge.records.errors import Halted, StoreError
from patchjudge.records.model import Message
from patchjudge.store import Run
from patchjudge.util.limits import Limits, Spent

_LOG_METHODS = ("conversation", "checkpoints", "controls")
_REPLY_SECONDS = 300
"""With no reply for this long, the coordinator counts as gone, and the worker stops spending."""


class Request(NamedTuple):
    """One call of a `ResultStore` method. The reply is a pair: what it returned, and what it raised."""

    job: int
    caller: str
    """Identifies one try at the job, and names the queue for its replies."""
    method: str
    arguments: tuple[Any, ...]
    """For a log, they are its key and then the record to append, or None to read the log."""


class RemoteStore:
    """A worker's `ResultStore` for one job. `queue` names the queue that the server reads."""

    def __init__(self, queue: str, job: int) -> None:
        self._job = job
        self._requests = Queue(queue)
        self._replies = Queue(f"{queue}-{uuid.uuid4().hex}")
        self._lock = threading.Lock()

    def __getattr__(self, method: str) -> Any:
        call = partial(self._call, method)
        if method in _LOG_METHODS:
            return lambda key: _RemoteLog(partial(call, key))
        return call

    def _call(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            try:
                self._requests.put(pickle.dumps(Request(self._job, self._replies.name, method, arguments)))
                answer, error = pickle.loads(self._replies.get(timeout=_REPLY_SECONDS))
            except OSError as silence:
                raise StoreError("The machine that holds the run does not answer.") from silence
        if error:
            raise error
        return answer


@dataclass
class _RemoteLog:
    """A `Log` whose records are on the coordinator."""

    call: Callable[[Any], Any]

    def __iter__(self) -> Iterator[Any]:
        yield from self.call(None)

    def append(self, record: Any, /) -> None:
        self.call(record)


class StoreServer:
    """Answers the workers' calls from the run's own store, one at a time.

    It also enforces the run's limits, since each worker knows only what it has spent itself.
    """

    def __init__(self, run: Run, store: ResultStore, context: RunContext) -> None:
        self._store = store
        self._stop = context.stop
        self._callers_by_job: dict[int, list[str]] = {}
        self._limits = Limits.of_run(context.settings)
        self._spent = Spent.on(chain.from_iterable(map(run.conversation, run.plan)) if context.agents else ())

    @contextmanager
    def serving(self, client: Client, queue: str) -> Iterator[None]:
        requests = Queue(queue, client)
        thread = threading.Thread(target=self._stop.guarded(self._serve), args=[requests], daemon=True)
        thread.start()
        try:
            yield
        finally:
            if thread.is_alive():
                requests.put(b"")
                thread.join()

    def _serve(self, requests: Queue) -> None:
        """An empty message ends it."""
        replies_to = cache(lambda caller: Queue(caller, requests.client))
        while message := requests.get():
            request = pickle.loads(message)
            replies_to(request.caller).put(self._reply(request))

    def _reply(self, request: Request) -> bytes:
        callers = self._callers_by_job.setdefault(request.job, [])
        if request.caller not in callers:
            callers.append(request.caller)
        if request.caller != callers[-1]:
            # A worker that was only cut off may come back, after its job has gone to another.
            return pickle.dumps((None, StoreError("Another worker has taken over this job.")))
        try:
            return pickle.dumps((self._call(request.method, *request.arguments), None))
        except Exception as error:
            if not isinstance(error, Halted):
                self._stop.request(error)
            return pickle.dumps((None, error))

    def _call(self, method: str, *arguments: Any) -> Any:
        if method not in _LOG_METHODS:
            return getattr(self._store, method)(*arguments)
        key, record = arguments
        log = getattr(self._store, method)(key)
        if record is None:
            return list(log)
        log.append(record)
        if isinstance(record, Message):
            self._count_spending(record)
        return None

    def _count_spending(self, message: Message) -> None:
        self._spent += Spent.on([message])
        # After a command's output, the agent can stop with nothing half done.
        if message.role in ("user", "tool"):
            self._limits.enforce(self._spent)
