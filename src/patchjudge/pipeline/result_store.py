"""Where the stages of an attempt ask what is missing and save their results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from patchjudge.pipeline.backlog import Backlog
from patchjudge.records.attempt import Attempt, AttemptId, Checkpoint
from patchjudge.records.base import Log
from patchjudge.records.model import Message
from patchjudge.records.review import Review
from patchjudge.records.run import Result
from patchjudge.records.score import Score
from patchjudge.records.verification import Verification
from patchjudge.store.results import CacheKey
from patchjudge.store.writer import Writer
from patchjudge.util.redact import Secrets


class ResultStore(Protocol):
    """All that the stages know of a run, so that they also work with no run folder, or on another machine.

    `Backlog` describes the `needs_` methods.
    """

    def result(self, id: AttemptId) -> Result: ...

    def needs_attempt(self, id: AttemptId) -> bool: ...

    def needs_tests(self, id: AttemptId, key: str = "", earlier_keys: Sequence[str] = ()) -> bool: ...

    def needs_review(self, id: AttemptId, key: str = "") -> bool: ...

    def needs_scorers(self, id: AttemptId) -> list[str]: ...

    def find_verification(self, key: str) -> Verification | None:
        """One from the same inputs that can be reused, whichever attempt it was for."""

    def find_review(self, key: str) -> Review | None: ...

    def save_attempt(self, id: AttemptId, attempt: Attempt) -> None: ...

    def save_verification(self, id: AttemptId, key: CacheKey, verification: Verification) -> None: ...

    def save_review(self, id: AttemptId, key: str, review: Review) -> None: ...

    def save_custom_score(self, id: AttemptId, score: Score) -> None: ...

    def conversation(self, id: AttemptId) -> Log[Message]: ...

    def review_messages(self, key: str) -> Log[Message]: ...

    def checkpoints(self, id: AttemptId) -> Log[Checkpoint]: ...

    def controls(self, key: str) -> Log[Verification]:
        """The runs of a task's tests with no patch or with the reference."""


class FolderStore(Backlog, ResultStore):
    """Saves one command's results in the run's folder, with secrets redacted.

    A verification with an interrupted check, or a review that failed, counts as finished for this command, since an
    immediate retry would most likely take as long and end the same way. For the next command, it is work that is left.
    """

    def __init__(self, run: Writer) -> None:
        super().__init__(run)
        self._writer = run
        self._secrets = Secrets.of(run.settings)
        self._interrupted: dict[CacheKey, Verification] = {}
        self._interrupted_attempts: set[AttemptId] = set()
        self._failed_reviews: dict[str, Review] = {}

    def result(self, id: AttemptId) -> Result:
        return self._writer.result(id)

    def needs_tests(self, id: AttemptId, key: str = "", earlier_keys: Sequence[str] = ()) -> bool:
        return id not in self._interrupted_attempts and super().needs_tests(id, key, earlier_keys)

    def find_verification(self, key: str) -> Verification | None:
        return self._writer.verifications.find(key) or self._interrupted.get(key)

    def find_review(self, key: str) -> Review | None:
        return self._writer.reviews.find(key) or self._failed_reviews.get(key)

    def save_attempt(self, id: AttemptId, attempt: Attempt) -> None:
        from patchjudge.answer_search import with_searches

        attempt = with_searches(attempt, self.conversation(id), self._writer.task(id.instance_id))
        self._writer.save_attempt(id, self._secrets.hide_in(attempt))

    def save_verification(self, id: AttemptId, key: CacheKey, verification: Verification) -> None:
        self._writer.save_verification(id, key, self._secrets.hide_in(verification))
        if any(check.interrupted for check in verification.checks):
            self._interrupted[key] = verification
            self._interrupted_attempts.add(id)

    def save_review(self, id: AttemptId, key: str, review: Review) -> None:
        self._writer.save_review(id, key, review)
        if review.failure:
            self._failed_reviews[key] = review

    def save_custom_score(self, id: AttemptId, score: Score) -> None:
        key = self.score_key(id, score.judge)
        self._writer.save_score(self._writer.custom_scores, id, key, self._secrets.hide_in(score))

    def conversation(self, id: AttemptId) -> Log[Message]:
        return self._writer.conversation(id)

    def review_messages(self, key: str) -> Log[Message]:
        return self._writer.review_messages(key)

    def checkpoints(self, id: AttemptId) -> Log[Checkpoint]:
        return self._writer.checkpoints(id)

    def controls(self, key: str) -> Log[Verification]:
        return self._writer.controls(key)


class MemoryStore(ResultStore):
    """Holds one attempt's result and writes nothing. Its patch is tested at most once, and its logs are dropped.

    Only the messages of a review, which are paid for, go to the log that `review_messages` gives for a key.
    """

    def __init__(
        self, result: Result, *, needs_tests: bool, review_messages: Callable[[str], Log[Message]] = lambda key: []
    ) -> None:
        self._review_messages = review_messages
        self._result = result
        self._needs_tests = needs_tests

    def result(self, id: AttemptId) -> Result:
        return self._result

    def needs_attempt(self, id: AttemptId) -> bool:
        return self._result.attempt is None

    def needs_tests(self, id: AttemptId, key: str = "", earlier_keys: Sequence[str] = ()) -> bool:
        return self._needs_tests

    def needs_review(self, id: AttemptId, key: str = "") -> bool:
        return self._result.review is None

    def needs_scorers(self, id: AttemptId) -> list[str]:
        return []

    def find_verification(self, key: str) -> Verification | None:
        return None

    def find_review(self, key: str) -> Review | None:
        return None

    def save_attempt(self, id: AttemptId, attempt: Attempt) -> None:
        self._result = replace(self._result, attempt=attempt)

    def save_verification(self, id: AttemptId, key: CacheKey, verification: Verification) -> None:
        self._result = replace(self._result, verification=verification)
        self._needs_tests = False

    def save_review(self, id: AttemptId, key: str, review: Review) -> None:
        self._result = replace(self._result, review=review, verification=review.added_to(self._result.verification))

    def save_custom_score(self, id: AttemptId, score: Score) -> None:
        self._result = replace(self._result, custom=self._result.custom | {score.judge: score})

    def save_score(self, score: Score) -> None:
        self._result = replace(self._result, score=score)

    def conversation(self, id: AttemptId) -> Log[Message]:
        return []

    def review_messages(self, key: str) -> Log[Message]:
        return self._review_messages(key)

    def checkpoints(self, id: AttemptId) -> Log[Checkpoint]:
        return []

    def controls(self, key: str) -> Log[Verification]:
        return []
