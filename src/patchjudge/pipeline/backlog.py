"""What is left to do in a run.

Redoing work is finding the missing results, so `run`, `eval`, `resume` and `rescore` all ask the same questions here.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from patchjudge.records.attempt import AttemptId
from patchjudge.records.base import digest
from patchjudge.store import Run
from patchjudge.store.results import ResultId, ResultState, SpecialKey, StageResults


class Backlog:
    """Answers for the run's latest launch."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._launch = run.launches[-1]
        self.rescore_counts = Counter(name for launch in run.launches for name in launch.afresh)
        """How often `rescore --all` has asked each judge or scorer again. It is part of their cache keys."""
        self._asked_afresh = {name: i for i, launch in enumerate(run.launches) for name in launch.afresh}
        # A result from before the last `run` or `eval` stands only if its key shows that its inputs are the same.
        self._inputs_read = max(i for i, launch in enumerate(run.launches) if launch.command in ("run", "eval"))

    def needs_attempt(self, id: AttemptId) -> bool:
        result_id = self._run.attempt_result_id(id)
        info = self._run.attempts.current(result_id)
        # Whatever kept an agent from starting may have been mended before `run` was typed again.
        mended = info and info.cache_key is SpecialKey.NOT_STARTED and self._launch.command == "run"
        return self._missing(self._run.attempts, result_id, since=self._inputs_read if mended else 0)

    def needs_tests(self, id: AttemptId, key: str = "", earlier_keys: Sequence[str] = ()) -> bool:
        """It takes a prepared environment to know `key`. Without it, yes means perhaps.

        A result that an earlier version made from the same inputs stands until `run` or `eval` is typed again.
        """
        result_id, results = self._run.verification_result_id(id), self._run.verifications
        keys = [key] if self._launch.command in ("run", "eval") else [key, *earlier_keys]
        return self._testable(id) and all(self._missing(results, result_id, self._inputs_read, each) for each in keys)

    def needs_score(self, id: AttemptId, key: str) -> bool:
        return self._scorable(id) and self._unscored(self._run.scores, id, self._run.judge, key)

    def needs_scorers(self, id: AttemptId) -> list[str]:
        if not (self._launch.scorers and self._captured(id) and self._scorable(id)):
            return []
        results = self._run.custom_scores
        return [name for name in self._launch.scorers if self._unscored(results, id, name, self.score_key(id, name))]

    def score_key(self, id: AttemptId, name: str, version: str = "") -> str:
        return digest(self._run.score_result_id(id, name).upstream_hash, name, version, self.rescore_counts[name])

    def stage(self, id: AttemptId) -> str | None:
        """The first stage at which the attempt has no result, or a fault worth another try."""
        run = self._run
        if self._open(run.attempts, run.attempt_result_id(id)):
            return "attempt"
        if self._testable(id) and self._open(run.verifications, run.verification_result_id(id)):
            return "tests"
        result_id = run.score_result_id(id, run.judge)
        if self._open(run.scores, result_id):
            return "judge"
        scorers = self._launch.scorers if self._captured(id) else ()
        unscored = any(self._open(run.custom_scores, result_id._replace(scorer=name)) for name in scorers)
        return "scorers" if unscored else None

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
        info = self._run.current_attempt(id)
        return info is not None and info.done and info.cache_key not in (SpecialKey.NO_PATCH, SpecialKey.NOT_STARTED)

    def _testable(self, id: AttemptId) -> bool:
        return self._launch.settings.tests and self._captured(id)

    def _scorable(self, id: AttemptId) -> bool:
        """The earlier stages have had their turn, so that a score will not leave out tests that are still to come."""
        info = self._run.current_attempt(id)
        if info is None or info.state is ResultState.HALTED:
            return False
        return not self._testable(id) or bool(self._run.verifications.tries(self._run.verification_result_id(id)))

    def _unscored(self, results: StageResults[Any], id: AttemptId, name: str, key: str) -> bool:
        result_id = self._run.score_result_id(id, name)
        info = results.current(result_id)
        overridden = info and info.cache_key is SpecialKey.OVERRIDDEN
        since = max(0 if overridden else self._inputs_read, self._asked_afresh.get(name, 0))
        return self._missing(results, result_id, since, key, capped=self._launch.command != "rescore")

    def _missing(
        self, results: StageResults[Any], result_id: ResultId, since: int, key: str = "", *, capped: bool = True
    ) -> bool:
        tries = results.tries(result_id)
        if tries and tries[-1].done and (tries[-1].launch_number >= since or tries[-1].cache_key == key):
            return False
        failures = sum(info.state is ResultState.FAILED and info.launch_number >= since for info in tries)
        return not capped or failures < self._launch.settings.max_tries

    def _open(self, results: StageResults[Any], result_id: ResultId) -> bool:
        tries = results.tries(result_id)
        return not tries or not tries[-1].done or tries[-1].launch_number < self._asked_afresh.get(result_id.scorer, 0)
