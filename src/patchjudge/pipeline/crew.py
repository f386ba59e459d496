"""What the threads that work on one run share."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from patchjudge.pipeline.scorers import Scorer
from patchjudge.records.settings import Settings
from patchjudge.sandbox.protocol import SandboxGroup

if TYPE_CHECKING:
    from patchjudge.agents import Agent

T = TypeVar("T")


@dataclass
class Crew:
    settings: Settings
    scorers: Mapping[str, Scorer]
    tests: bool
    """Whether this command may run tests."""
    agent: "Agent | None" = None
    """None when this command may start no agent, or its model has said to stop."""
    stop: threading.Event = field(default_factory=threading.Event)
    sandboxes: SandboxGroup = field(default_factory=SandboxGroup)
    fault: BaseException | None = None
    """Why `stop` was set."""
    capturing: set[int] = field(default_factory=set)
    """The threads whose sandbox holds a patch that is not yet saved."""

    @property
    def scorers_want_sandbox(self) -> bool:
        return any(scorer.wants("sandbox") for scorer in self.scorers.values())

    def halt(self, fault: BaseException) -> None:
        self.fault = self.fault or fault
        self.stop.set()

    def guarded(self, work: Callable[[T], object]) -> Callable[[T], T]:
        """`work` for a pool. It is skipped after a stop, and what it raises stops the rest."""

        def guard(job: T) -> T:
            try:
                if not self.stop.is_set():
                    work(job)
            except BaseException as fault:
                self.halt(fault)
            return job

        return guard

    def unless_stopped(self, work: Callable[[], T]) -> T | None:
        """`work` may never return, so it gets a thread of its own that a stop leaves behind."""
        answers: list[T] = []
        thread = threading.Thread(target=self.guarded(lambda _: answers.append(work())), args=[None], daemon=True)
        thread.start()
        while thread.is_alive() and not self.stop.is_set():
            thread.join(timeout=0.2)
        return answers[0] if answers else None

    @contextmanager
    def holding_a_patch(self) -> Iterator[None]:
        self.capturing.add(threading.get_ident())
        try:
            yield
        finally:
            self.capturing.discard(threading.get_ident())
