"""What one command gives to all its threads: fixed inputs, and the signal to stop."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from patchjudge.pipeline.scorers import Scorer
from patchjudge.records.settings import Settings
from patchjudge.sandbox import SandboxGroup

if TYPE_CHECKING:
    from patchjudge.agents import ChosenAgent
    from patchjudge.review import Reviewer

T = TypeVar("T")


class StopSignal:
    """Stops one command's work, from any thread. Other runs in the process are not affected."""

    def __init__(self) -> None:
        self.event = threading.Event()
        """Set by a request to stop. Agents and model clients watch it."""
        self.cause: BaseException | None = None
        """The first error that asked for the stop. The command raises it once its threads have ended."""
        self.sandboxes = SandboxGroup()
        self._halted_agents: set[str] = set()
        self._capturing_threads: set[int] = set()

    @property
    def requested(self) -> bool:
        return self.event.is_set()

    def may_start(self, agent: str) -> bool:
        return not (self.requested or agent in self._halted_agents)

    def request(self, cause: BaseException | None = None) -> None:
        self.cause = self.cause or cause
        self.event.set()

    def halt(self, agent: str) -> None:
        """For when an agent's model cannot be used, as with a bad key. Other agents, testing and judging go on."""
        self._halted_agents.add(agent)

    @contextmanager
    def waiting_for_capture(self) -> Iterator[None]:
        """Within this, a sandbox holds an agent's work that is not saved yet, and a stop waits for it."""
        self._capturing_threads.add(threading.get_ident())
        try:
            yield
        finally:
            self._capturing_threads.discard(threading.get_ident())

    def close_sandboxes_once_captured(self) -> None:
        """Close the command's sandboxes, unless an agent's work would be lost. Call it until the threads have ended."""
        if not self._capturing_threads:
            self.sandboxes.close_all()

    def guarded(self, work: Callable[[T], object]) -> Callable[[T], T]:
        """Wrap `work` for a pool: it is skipped after a stop, its error asks for one, and it returns its argument."""

        def guard(item: T) -> T:
            try:
                if not self.requested:
                    work(item)
            except BaseException as error:
                self.request(error)
            return item

        return guard

    def call_unless_stopped(self, work: Callable[[], T]) -> T | None:
        """Call `work` in a thread of its own, since it may never return. After a stop, give up and return None."""
        answers: list[T] = []
        keep_answer = self.guarded(lambda _: answers.append(work()))
        thread = threading.Thread(target=keep_answer, args=[None], daemon=True)
        thread.start()
        while thread.is_alive() and not self.requested:
            thread.join(timeout=0.2)
        return answers[0] if answers else None


@dataclass(frozen=True)
class RunContext:
    """What one command works with."""

    settings: Settings
    scorers: Mapping[str, Scorer]
    tests: bool
    """Whether this command may run tests."""
    agents: "Mapping[str, ChosenAgent]" = field(default_factory=dict)
    """By the name that their attempts have. Empty when this command starts none."""
    stop: StopSignal = field(default_factory=StopSignal)
    reviewer: "Reviewer | None" = None
    """None when this command reviews nothing."""
    partial_credit: bool = False
    """Whether patches are graded for a reward."""

    @property
    def tries(self) -> int:
        """How often this command tries a stage of an attempt."""
        return 1 + self.settings.retries

    @property
    def scorers_want_sandbox(self) -> bool:
        return any(scorer.wants("sandbox") for scorer in self.scorers.values())
