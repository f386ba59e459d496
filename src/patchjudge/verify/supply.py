"""Fresh sandboxes without the wait: the next one starts, and the last one ends, while tests run."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from patchjudge.sandbox import Environment, Sandbox

# A task with one attempt opens this many, and would gain nothing from a spare.
_USES_BEFORE_SPARES = 2


class Supply:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._background = ThreadPoolExecutor(thread_name_prefix="sandboxes")
        self._lock = threading.Lock()
        self._spare: Future[Sandbox] | None = None
        self._uses = 0
        self._prepare: Callable[[Sandbox], None] = lambda sandbox: None

    @contextmanager
    def sandbox(self) -> Iterator[Sandbox]:
        with self._lock:
            self._uses += 1
            spare = self._spare
            self._spare = self._background.submit(self._open) if self._uses > _USES_BEFORE_SPARES else None
        sandbox = spare.result() if spare else self._open()
        try:
            yield sandbox
        finally:
            self._background.submit(sandbox.close)

    def prepare_with(self, prepare: Callable[[Sandbox], None]) -> None:
        self._prepare = prepare

    def switch(self, environment: Environment) -> None:
        with self._lock:
            self._environment = environment
            self._drop_spare()

    def close(self) -> None:
        with self._lock:
            self._drop_spare()
        self._background.shutdown()

    def _open(self) -> Sandbox:
        with ExitStack() as on_failure:
            sandbox = on_failure.enter_context(self._environment.open())
            self._prepare(sandbox)
            on_failure.pop_all()
        return sandbox

    def _drop_spare(self) -> None:
        spare, self._spare = self._spare, None
        if spare and spare.exception() is None:
            self._background.submit(spare.result().close)
