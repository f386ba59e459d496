"""Worker processes for scoring.

`multiprocessing` will not do. Forking is unsafe beside threads, spawning runs the caller's script again unless it has
a main guard, and the workers of both outlive a parent that is killed.
"""

import gc
import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, ParamSpec, TypeVar

from patchjudge.records.errors import PatchJudgeError

P = ParamSpec("P")
T = TypeVar("T")


class WorkerDied(PatchJudgeError):
    kind = "worker_died"


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class WorkerPool(ThreadPoolExecutor):
    """An executor for functions that can be imported by name. A worker starts when it is first needed.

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
    """A worker's life. It always listens, so that it ends at once with its parent, even in the middle of a call."""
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
