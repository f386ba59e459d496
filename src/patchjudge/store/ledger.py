"""One stage's results: which is current for an attempt, and which can be reused for the same inputs."""

from collections import defaultdict
from typing import Generic, Literal, NamedTuple, TypeVar

from pydantic import ConfigDict

from patchjudge.records.attempt import AttemptId
from patchjudge.records.base import Record
from patchjudge.store.journal import Journal

R = TypeVar("R", bound=Record)
State = Literal["done", "failed", "halted"]


class Slot(NamedTuple):
    """The place of one result. When an earlier stage's result changes, so does `basis`, and the slot is empty again."""

    attempt: AttemptId
    basis: str
    name: str = ""
    """The judge or scorer, in the ledger of scores."""


class Heading(Record):
    model_config = ConfigDict(extra="ignore")

    attempt: AttemptId
    basis: str
    name: str
    key: str
    """The hash of everything that the stage read."""
    launch: int
    state: State


class Entry(Heading, Generic[R]):
    record: R


class Mark(NamedTuple):
    """What stays in memory of an entry."""

    basis: str
    name: str
    key: str
    launch: int
    state: State
    offset: int


class Ledger(Generic[R]):
    def __init__(self, journal: Journal[Entry[R]], entry: type[Entry[R]]) -> None:
        self._entry = entry
        self._journal = journal
        self._marks: defaultdict[AttemptId, list[Mark]] = defaultdict(list)
        self._done: dict[str, Mark] = {}
        self.names: dict[str, None] = {}
        for offset, heading in self._journal.scan(Heading):
            self._index(heading, offset)

    def add(self, slot: Slot, record: R, *, key: str, launch: int, state: State, sync: bool) -> None:
        entry = self._entry(**slot._asdict(), key=key, launch=launch, state=state, record=record)
        self._index(entry, self._journal.add(entry, sync=sync))

    @property
    def attempts(self) -> set[AttemptId]:
        """Those that have an entry."""
        return set(self._marks)

    @property
    def launches(self) -> int:
        """How many commands the entries show that there have been."""
        return max((marks[-1].launch + 1 for marks in self._marks.values()), default=0)

    def tries(self, slot: Slot) -> list[Mark]:
        attempt, basis, name = slot
        return [mark for mark in self._marks.get(attempt, ()) if mark.basis == basis and mark.name == name]

    def current(self, slot: Slot) -> Mark | None:
        """The newest success, else the newest try."""
        tries = self.tries(slot)
        for mark in reversed(tries):
            if mark.state == "done":
                return mark
        return tries[-1] if tries else None

    def find(self, key: str) -> R | None:
        """The first success from the same inputs, whichever attempt it was for."""
        return self.read(self._done.get(key))

    def read(self, mark: Mark | None) -> R | None:
        return self._journal.read(mark.offset).record if mark else None

    def history(self, attempt: AttemptId) -> list[R]:
        return [self._journal.read(mark.offset).record for mark in self._marks.get(attempt, ())]

    def _index(self, heading: Heading, offset: int) -> None:
        mark = Mark(heading.basis, heading.name, heading.key, heading.launch, heading.state, offset)
        self._marks[heading.attempt].append(mark)
        self.names[mark.name] = None
        if mark.state == "done":
            self._done.setdefault(mark.key, mark)
