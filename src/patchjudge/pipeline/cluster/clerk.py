"""The coordinator's side of the line: it answers workers at the run's desk."""

import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain
from typing import Any

from distributed import Client, Queue

from patchjudge.pipeline.cluster.line import LOGS, Request
from patchjudge.pipeline.crew import Crew
from patchjudge.pipeline.desk import Desk
from patchjudge.records.errors import Halted, StoreError
from patchjudge.records.model import Message
from patchjudge.store import Run
from patchjudge.util.limits import Limits, Spent


class Clerk:
    def __init__(self, run: Run, crew: Crew, desk: Desk) -> None:
        self._crew, self._desk = crew, desk
        self._callers: dict[int, list[str]] = {}
        self._spent = Spent.on(chain.from_iterable(map(run.conversation, run.plan)) if crew.agent else ())

    @contextmanager
    def serving(self, client: Client, line: str) -> Iterator[None]:
        requests = Queue(line, client)
        thread = threading.Thread(target=self._crew.guarded(self._serve), args=[requests], daemon=True)
        thread.start()
        try:
            yield
        finally:
            if thread.is_alive():
                requests.put(b"")
                thread.join()

    def _serve(self, requests: Queue) -> None:
        replies = cache(lambda caller: Queue(caller, requests.client))
        while message := requests.get():
            request = pickle.loads(message)
            replies(request.caller).put(self._reply(request))

    def _reply(self, request: Request) -> bytes:
        callers = self._callers.setdefault(request.job, [])
        if request.caller not in callers:
            callers.append(request.caller)
        if request.caller != callers[-1]:
            # A worker that was only cut off may come back, after its job has gone to another.
            return pickle.dumps((None, StoreError("Another worker has taken over this job.")))
        try:
            return pickle.dumps((self._answer(request.method, *request.arguments), None))
        except Exception as error:
            if not isinstance(error, Halted):
                self._crew.halt(error)
            return pickle.dumps((None, error))

    def _answer(self, method: str, *arguments: Any) -> Any:
        if method not in LOGS:
            return getattr(self._desk, method)(*arguments)
        key, record = arguments
        log = getattr(self._desk, method)(key)
        if record is None:
            return list(log)
        log.append(record)
        if isinstance(record, Message):
            self._count(record)
        return None

    def _count(self, message: Message) -> None:
        """Each worker knows only its own spending, so the run's limits are kept here."""
        self._spent += Spent.on([message])
        # A command's output is where the agent can stop with nothing half done.
        if message.role in ("user", "tool"):
            Limits.of_run(self._crew.settings).enforce(self._spent)
