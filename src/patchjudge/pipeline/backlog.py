"""What is left to do in a run.

Redoing work is finding the missing results, so `run`, `eval`, `resume` and `rescore` all ask the same questions here.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from patchjudge.records.attempt import AttemptId
from patchjudge.records.base import digest
from patchjudge.store import Run
from patchjudge.store.ledger import Ledger, Slot
from patchjudge.store.run import NO_PATCH, NOT_STARTED

OVERRIDDEN = "overridden"
"""The key of a person's score, which stands until `rescore --all` or new evidence."""


class Backlog:
    """Answers for the run's latest launch."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._launch = run.launches[-1]
        self.rounds = Counter(name for launch in run.launches for name in launch.afresh)
        self._asked_afresh = {name: i for i, launch in enumerate(run.launches) for name in launch.afresh}
        # A result from before the last `run` or `eval` stands only if its key shows that its inputs are the same.
        self._inputs_read = max(i for i, launch in enumerate(run.launches) if launch.command in ("run", "eval"))

    def needs_attempt(self, id: AttemptId) -> bool:
        slot = self._run.attempt_slot(id)
        mark = self._run.attempts.current(slot)
        # Whatever kept an agent from starting may have been mended before `run` was typed again.
        mended = mark and mark.key == NOT_STARTED and self._launch.command == "run"
        return self._missing(self._run.attempts, slot, since=self._inputs_read if mended else 0)

    def needs_tests(self, id: AttemptId, key: str = "", earlier_keys: Sequence[str] = ()) -> bool:
        """It takes a prepared environment to know `key`. Without it, yes means perhaps.

        A result that an earlier version made from the same inputs stands until `run` or `eval` is typed again.
        """
        slot, ledger = self._run.verification_slot(id), self._run.verifications
        keys = [key] if self._launch.command in ("run", "eval") else [key, *earlier_keys]
        return self._testable(id) and all(self._missing(ledger, slot, self._inputs_read, each) for each in keys)

    def needs_score(self, id: AttemptId, key: str) -> bool:
        return self._scorable(id) and self._unscored(self._run.scores, id, self._run.judge, key)

    def needs_scorers(self, id: AttemptId) -> list[str]:
        if not (self._launch.scorers and self._captured(id) and self._scorable(id)):
            return []
        ledger = self._run.custom_scores
        return [name for name in self._launch.scorers if self._unscored(ledger, id, name, self.score_key(id, name))]

    def score_key(self, id: AttemptId, name: str, version: str = "") -> str:
        return digest(self._run.score_slot(id, name).basis, name, version, self.rounds[name])

    def stage(self, id: AttemptId) -> str | None:
        """The first stage at which the attempt has no result, or a fault worth another try."""
        run = self._run
        if self._open(run.attempts, run.attempt_slot(id)):
            return "attempt"
        if self._testable(id) and self._open(run.verifications, run.verification_slot(id)):
            return "tests"
        slot = run.score_slot(id, run.judge)
        if self._open(run.scores, slot):
            return "judge"
        scorers = self._launch.scorers if self._captured(id) else ()
        return "scorers" if any(self._open(run.custom_scores, slot._replace(name=name)) for name in scorers) else None

    def waiting(self) -> dict[AttemptId, str]:
        """The stage of each attempt that is not finished."""
        return {id: stage for id in self._run.planned if (stage := self.stage(id))}

    def out_of_tries(self, id: AttemptId) -> bool:
        """Whether `resume` has given up on the stage where the attempt stands."""
        match self.stage(id):
            case "attempt":
                return not self.needs_attempt(id)
            case "tests":
                return not self.needs_tests(id)
            case "judge":
                return not self.needs_score(id, key="")
            case "scorers":
                return not self.needs_scorers(id)
        return False

    def _captured(self, id: AttemptId) -> bool:
        mark = self._run.attempts.current(self._run.attempt_slot(id))
        return mark is not None and mark.state == "done" and mark.key not in (NO_PATCH, NOT_STARTED)

    def _testable(self, id: AttemptId) -> bool:
        return self._launch.settings.tests and self._captured(id)

    def _scorable(self, id: AttemptId) -> bool:
        """The earlier stages have had their turn, so that a score will not leave out tests that are still to come."""
        mark = self._run.attempts.current(self._run.attempt_slot(id))
        if mark is None or mark.state == "halted":
            return False
        return not self._testable(id) or bool(self._run.verifications.tries(self._run.verification_slot(id)))

    def _unscored(self, ledger: Ledger[Any], id: AttemptId, name: str, key: str) -> bool:
        slot = self._run.score_slot(id, name)
        mark = ledger.current(slot)
        since = max(0 if mark and mark.key == OVERRIDDEN else self._inputs_read, self._asked_afresh.get(name, 0))
        return self._missing(ledger, slot, since, key, capped=self._launch.command != "rescore")

    def _missing(self, ledger: Ledger[Any], slot: Slot, since: int, key: str = "", *, capped: bool = True) -> bool:
        tries = ledger.tries(slot)
        if tries and tries[-1].state == "done" and (tries[-1].launch >= since or tries[-1].key == key):
            return False
        failures = sum(mark.state == "failed" and mark.launch >= since for mark in tries)
        return not capped or failures < self._launch.settings.max_tries

    def _open(self, ledger: Ledger[Any], slot: Slot) -> bool:
        tries = ledger.tries(slot)
        return not tries or tries[-1].state != "done" or tries[-1].launch < self._asked_afresh.get(slot.name, 0)
