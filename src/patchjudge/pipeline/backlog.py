"""Which results a run still lacks.

`run`, `eval`, `resume` and `rescore` all find their work by asking here. `store/results.py` explains the hashes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from patchjudge.records.attempt import AttemptId
from patchjudge.records.base import digest
from patchjudge.records.run import Result
from patchjudge.store import Run
from patchjudge.store.results import ResultId, ResultState, SpecialKey, StageResults

_USES_A_TRY = (ResultState.FAILED, ResultState.PARTIAL)


class Stage(StrEnum):
    """What an unfinished attempt is waiting for."""

    ATTEMPT = "attempt"
    """The agent's work, and the capture of its patch."""
    TESTS = "tests"
    CHECKS = "checks"
    """The tests passed and the patch can be scored, but a check was interrupted. Both are run again."""
    REVIEW = "review"
    JUDGE = "judge"
    SCORERS = "scorers"


@dataclass
class Unfinished:
    """A run's unfinished attempts, counted by the stage that they wait for."""

    retryable: Counter[Stage] = field(default_factory=Counter)
    out_of_tries: Counter[Stage] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)
    """How many attempts each error is holding up."""


class Backlog:
    """The work that is left, under the settings of the run's latest command."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._launch = run.launches[-1]
        self.rescore_counts = Counter(name for launch in run.launches for name in launch.afresh)
        """How often `rescore --all` has asked each judge or scorer again. It is part of their cache keys."""
        self._last_rescore = {name: number for number, launch in enumerate(run.launches) for name in launch.afresh}
        # A result from before the last `run` or `eval` is kept only if its key shows that its inputs are the same.
        self._last_input = max(
            number for number, launch in enumerate(run.launches) if launch.command not in ("resume", "rescore")
        )

    def needs_attempt(self, id: AttemptId) -> bool:
        """Whether the agent has yet to finish, and has tries left."""
        result_id = self._run.attempt_result_id(id)
        info = self._run.attempts.current(result_id)
        # Whatever kept an agent from starting may have been fixed before `run` was typed again.
        start_again = info and info.cache_key is SpecialKey.NOT_STARTED and self._launch.command == "run"
        return self._is_needed(self._run.attempts, result_id, since=self._last_input if start_again else 0)

    def needs_tests(self, id: AttemptId, key: str = "", earlier_keys: Sequence[str] = ()) -> bool:
        """Whether the patch has to be tested. Without `key`, which takes a prepared environment, True means perhaps.

        A result under one of `earlier_keys`, from an earlier version, is kept until `run` or `eval` is typed again.
        """
        if not self._is_testable(id):
            return False
        result_id, results = self._run.verification_result_id(id), self._run.verifications
        keys = [key] if self._launch.command in ("run", "eval") else [key, *earlier_keys]
        return all(self._is_needed(results, result_id, self._last_input, each) for each in keys)

    def needs_review(self, id: AttemptId, key: str = "") -> bool:
        """Whether the patch has to be reviewed now. Without the review's `key`, True means perhaps."""
        if not self._is_reviewable(id):
            return False
        return self._is_needed(self._run.reviews, self._run.review_result_id(id), self._last_input, key)

    def needs_score(self, id: AttemptId, key: str) -> bool:
        """Whether the judge has to score the attempt now. `key` is its `score_key`."""
        return self._is_scorable(id) and self._lacks_score(self._run.scores, id, self._run.judge, key)

    def needs_scorers(self, id: AttemptId) -> list[str]:
        """The custom scorers that have to score the attempt now."""
        names, results = self._launch.scorers, self._run.custom_scores
        if not (names and self._has_patch(id) and self._is_scorable(id)):
            return []
        return [name for name in names if self._lacks_score(results, id, name, self.score_key(id, name))]

    def score_key(self, id: AttemptId, name: str, version: str = "") -> str:
        """The hash of everything that the judge or scorer `name` reads."""
        return digest(self._run.score_result_id(id, name).upstream_hash, name, version, self.rescore_counts[name])

    def waiting(self) -> dict[AttemptId, Stage]:
        """The stage that each unfinished attempt waits for."""
        return {id: stage for id in self._run.planned if (stage := self._first_unfinished_stage(id))}

    def unfinished(self) -> Unfinished:
        left = Unfinished()
        for id, stage in self.waiting().items():
            counts = left.retryable if self._has_tries_left(id, stage) else left.out_of_tries
            counts[stage] += 1
            left.causes.update(_causes(self._run.result(id), stage))
        return left

    def _first_unfinished_stage(self, id: AttemptId) -> Stage | None:
        run = self._run
        if self._is_unfinished(run.attempts, run.attempt_result_id(id)):
            return Stage.ATTEMPT
        if self._is_testable(id) and self._is_unfinished(run.verifications, run.verification_result_id(id)):
            info = run.verifications.current(run.verification_result_id(id))
            return Stage.CHECKS if info and info.state is ResultState.PARTIAL else Stage.TESTS
        if self._is_reviewable(id) and self._is_unfinished(run.reviews, run.review_result_id(id)):
            return Stage.REVIEW
        score_id = run.score_result_id(id, run.judge)
        if self._is_unfinished(run.scores, score_id):
            return Stage.JUDGE
        scorers = self._launch.scorers if self._has_patch(id) else ()
        if any(self._is_unfinished(run.custom_scores, score_id._replace(scorer=name)) for name in scorers):
            return Stage.SCORERS
        return None

    def _has_tries_left(self, id: AttemptId, stage: Stage) -> bool:
        match stage:
            case Stage.ATTEMPT:
                return self.needs_attempt(id)
            case Stage.TESTS | Stage.CHECKS:
                return self.needs_tests(id)
            case Stage.REVIEW:
                return self.needs_review(id)
            case Stage.JUDGE:
                return self.needs_score(id, key="")
            case Stage.SCORERS:
                return bool(self.needs_scorers(id))

    def _has_patch(self, id: AttemptId) -> bool:
        info = self._run.current_attempt(id)
        return info is not None and info.done and info.cache_key not in (SpecialKey.NO_PATCH, SpecialKey.NOT_STARTED)

    def _is_testable(self, id: AttemptId) -> bool:
        return self._launch.settings.tests and self._has_patch(id)

    def _is_reviewable(self, id: AttemptId) -> bool:
        """Whether a review is asked for, and the tests have given their outcome."""
        if not (self._launch.settings.review and self._is_testable(id)):
            return False
        info = self._run.verifications.current(self._run.verification_result_id(id))
        return info is not None and info.state in (ResultState.DONE, ResultState.PARTIAL)

    def _is_scorable(self, id: AttemptId) -> bool:
        """Whether the earlier stages have been tried, so that a score leaves out no evidence that is to come."""
        info = self._run.current_attempt(id)
        if info is None or info.state is ResultState.HALTED:
            return False
        if self._is_reviewable(id):
            return bool(self._run.reviews.tries(self._run.review_result_id(id)))
        return not self._is_testable(id) or bool(self._run.verifications.tries(self._run.verification_result_id(id)))

    def _lacks_score(self, results: StageResults[Any], id: AttemptId, name: str, key: str) -> bool:
        result_id = self._run.score_result_id(id, name)
        info = results.current(result_id)
        overridden = info and info.cache_key is SpecialKey.OVERRIDDEN
        since = max(0 if overridden else self._last_input, self._last_rescore.get(name, 0))
        return self._is_needed(results, result_id, since, key, limit_tries=self._launch.command != "rescore")

    def _is_needed(
        self, results: StageResults[Any], result_id: ResultId, since: int, key: str = "", *, limit_tries: bool = True
    ) -> bool:
        """Whether to try for a result now.

        A finished result is kept if it has `key`, or if launch number `since` or a later one saved it. Only the
        failures of those launches count towards `max_tries`.
        """
        tries = results.tries(result_id)
        if tries and tries[-1].done and (tries[-1].launch_number >= since or tries[-1].cache_key == key):
            return False
        failures = sum(info.state in _USES_A_TRY and info.launch_number >= since for info in tries)
        return not limit_tries or failures < self._launch.settings.max_tries

    def _is_unfinished(self, results: StageResults[Any], result_id: ResultId) -> bool:
        """Whether the result is missing, has failed, or is older than a `rescore --all`, whatever tries are left."""
        tries = results.tries(result_id)
        return not tries or not tries[-1].done or tries[-1].launch_number < self._last_rescore.get(result_id.scorer, 0)


def _causes(result: Result, stage: Stage) -> Iterator[str]:
    """Why an attempt is still waiting at this stage."""
    if stage is Stage.CHECKS and result.verification:
        for check in result.verification.checks:
            if check.interrupted:
                yield f"The check {check.name} was cut short: {check.detail}"
    if result.failure and result.failure.retryable:
        yield result.failure.message
