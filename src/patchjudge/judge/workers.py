"""The threads or processes among which a judge shares a batch.

`multiprocessing` will not do for the processes. Forking is unsafe beside threads, spawning runs the caller's script
again unless it has a main guard, and the workers of both outlive a parent that is killed.
"""

import gc
import math
import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from multiprocessing.connection import Connection, Pipe
from typing import Any, ParamSpec, TypeVar

from patchjudge.records.errors import PatchJudgeError

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")


class Workers:
    """A pool of `count` workers that starts when a batch first needs it, and stays ready until `stop`.

    A worker is given at most `chunk_size` items at a time. A batch no larger than that runs in the calling thread.
    """

    def __init__(self, pool_type: Callable[[int], Executor], count: int, chunk_size: int = 1) -> None:
        self.count = count
        self.chunk_size = chunk_size
        self._pool_type = pool_type
        self._pool: Executor | None = None
        self._lock = threading.Lock()

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """The results, in the order of the items."""
        if self.count == 1 or len(items) <= self.chunk_size:
            return map(function, items)
        with self._lock:
            pool = self._pool = self._pool or self._pool_type(self.count)
        size = min(self.chunk_size, math.ceil(len(items) / self.count))
        chunks = (items[start : start + size] for start in range(0, len(items), size))
        return chain.from_iterable(pool.map(partial(_map_chunk, function), chunks))

    def stop(self) -> None:
        with self._lock:
            pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(cancel_futures=True)

    def __reduce__(self) -> tuple[Any, ...]:
        """A judge is pickled to reach its worker processes, and the running pool stays behind."""
        return Workers, (self._pool_type, self.count, self.chunk_size)


def _map_chunk(function: Callable[[T], R], chunk: Sequence[T]) -> list[R]:
    return [function(item) for item in chunk]


class WorkerDied(PatchJudgeError):
    """A worker process ended in the middle of a call."""

    kind = "worker_died"


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class WorkerPool(ThreadPoolExecutor):
    """A pool of processes, for functions that can be imported by name. Each starts when it is first needed.

    A worker that dies fails only the call that it was making, and the next call gets a new one.
    """

    def __init__(self, workers: int | None = None) -> None:
        super().__init__(workers or cores(), thread_name_prefix="patchjudge-worker")
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self._closed = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return super().submit(self._call, (fn, args, kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait, cancel_futures=cancel_futures)
        self._closed = True
        self._stop_idle()

    def _call(self, call: object) -> Any:
        request = pickle.dumps(call)
        try:
            worker = self._idle.get_nowait()
        except queue.Empty:
            worker = _Worker()
        reply = worker.ask(request)
        self._idle.put(worker)
        if self._closed:
            self._stop_idle()
        result, error = pickle.loads(reply)
        if error:
            raise error
        return result

    def _stop_idle(self) -> None:
        with suppress(queue.Empty):
            while True:
                self._idle.get_nowait().stop()


class _Worker:
    """The parent's handle on one worker process."""

    def __init__(self) -> None:
        self._channel, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                # -P keeps the working directory, which may be the repository under judgement, off the import path.
                [sys.executable, "-P", "-c", f"import {__name__} as pool; pool.serve({theirs.fileno()})"],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the parent to handle.
            )

    def ask(self, request: bytes) -> bytes:
        try:
            self._channel.send_bytes(request)
            return self._channel.recv_bytes()
        except (EOFError, OSError):
            raise WorkerDied(f"a scoring worker ended with status {self.stop()}; is memory short?") from None

    def stop(self) -> int:
        self._channel.close()
        return self._process.wait()


def serve(descriptor: int) -> None:
    """A worker's main loop. A thread watches the pipe, so that the worker ends with its parent even during a call."""
    gc.set_threshold(50_000)  # Syntax trees are many objects and few cycles.
    channel = Connection(descriptor)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(channel, requests), daemon=True).start()
    while True:
        try:
            function, args, kwargs = pickle.loads(requests.get())
            reply = pickle.dumps((function(*args, **kwargs), None))
        except Exception as error:
            error.add_note(f"In the worker: {traceback.format_exc()}")
            reply = pickle.dumps((None, error))
        with suppress(OSError):
            channel.send_bytes(reply)


def _listen(channel: Connection, requests: queue.SimpleQueue[bytes]) -> None:
    with suppress(EOFError, OSError):
        while True:
            requests.put(channel.recv_bytes())
    os._exit(0)
