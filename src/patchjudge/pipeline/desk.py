"""Where the stages that need a sandbox ask for work and hand in results."""

from patchjudge.pipeline.backlog import Backlog
from patchjudge.records.attempt import Attempt, AttemptId, Checkpoint
from patchjudge.records.base import Log
from patchjudge.records.model import Message
from patchjudge.records.run import Result
from patchjudge.records.score import Score
from patchjudge.records.verification import Verification
from patchjudge.store.results import CacheKey
from patchjudge.store.writer import Writer
from patchjudge.util.redact import Secrets


class Desk(Backlog):
    """Those stages know the run through this alone, so that they can work on a machine that does not have it."""

    def __init__(self, run: Writer) -> None:
        super().__init__(run)
        self._writer = run
        self._secrets = Secrets.of(run.settings)

    def result(self, id: AttemptId) -> Result:
        return self._writer.result(id)

    def tested(self, key: str) -> Verification | None:
        return self._writer.verifications.find(key)

    def save_attempt(self, id: AttemptId, attempt: Attempt) -> None:
        self._writer.save_attempt(id, self._secrets.hide_in(attempt))

    def save_verification(self, id: AttemptId, key: CacheKey, verification: Verification) -> None:
        self._writer.save_verification(id, key, self._secrets.hide_in(verification))

    def save_custom_score(self, id: AttemptId, score: Score) -> None:
        key = self.score_key(id, score.judge)
        self._writer.save_score(self._writer.custom_scores, id, key, self._secrets.hide_in(score))

    def conversation(self, id: AttemptId) -> Log[Message]:
        return self._writer.conversation(id)

    def checkpoints(self, id: AttemptId) -> Log[Checkpoint]:
        return self._writer.checkpoints(id)

    def controls(self, key: str) -> Log[Verification]:
        return self._writer.controls(key)
