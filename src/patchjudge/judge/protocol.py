"""What every judge provides. `builtin.py` and `model/` implement it, and `driver.py` is its one caller."""

from collections.abc import Callable
from typing import Protocol

from patchjudge.judge.workers import Workers
from patchjudge.records.base import Log
from patchjudge.records.errors import StoreError
from patchjudge.records.evidence import Evidence
from patchjudge.records.model import ModelCall, Usage
from patchjudge.records.score import Score

SavedCalls = Callable[[str], Log[ModelCall]]
"""Where a judge keeps its calls to a model: a function from a key to the log of calls under that key."""


class CallNotSaved(StoreError):
    """A reply that was paid for could not be saved. It ends the batch, since the next reply would be lost too."""


class Judge(Protocol):
    """Scores evidence. One judge may be used by many threads."""

    name: str
    version: str
    """Changes whenever the same evidence could get another score."""
    workers: Workers
    """The threads or processes among which a batch is shared."""

    @property
    def spent(self) -> Usage | None:
        """What its model's calls have cost. None if it has no model."""

    def check(self) -> None:
        """Raise Halted if scoring cannot work, as with a wrong key. It costs nothing."""

    def score(self, evidence: Evidence, calls_key: str = "") -> Score:
        """Score one patch. Calls to a model are replayed from, and added to, the `SavedCalls` under `calls_key`.

        Raise Halted when no more calls can be made, as when the budget is spent.
        """

    def close(self) -> None:
        """Stop the workers. They start again if the judge is given another batch."""


def unsaved(key: str) -> Log[ModelCall]:
    """The `SavedCalls` of a caller that keeps none."""
    return []
