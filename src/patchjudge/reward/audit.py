"""Saving what a `Reward` tested as a run folder, which `report`, `show` and `export` read."""

import threading
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from patchjudge.pipeline.context import RunContext
from patchjudge.pipeline.launch import launch_record
from patchjudge.records.attempt import Attempt, AttemptId
from patchjudge.records.base import Blob, digest
from patchjudge.records.errors import InputError
from patchjudge.records.evidence import Evidence
from patchjudge.records.run import Planned
from patchjudge.records.score import Score
from patchjudge.records.settings import Settings
from patchjudge.reward.order import Grade
from patchjudge.store.writer import Writer
from patchjudge.util.redact import Secrets

SCORER = "reward"
_AGENT = "policy"


class Audit:
    """Adds each patch to a run as one more attempt, with its reward as a custom score. Threads may share it."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self._agent, self._secrets = settings.agent_name or _AGENT, Secrets.of(settings)
        self._lock = threading.Lock()
        with ExitStack() as opened:
            run = self._run = opened.enter_context(Writer.create(folder))
            if other := next((id.agent for id in run.planned if id.agent != self._agent), None):
                raise InputError(f"{folder} holds attempts by {other}. Give `out` a new or empty folder.")
            run.begin(launch_record(run, "eval", RunContext(settings, scorers={}, tests=True), (), ()), (), {})
            opened.callback(run.write_predictions)
            self._opened = opened.pop_all()
        self._numbers = Counter(id.instance_id for id in run.planned if id.agent == self._agent)

    def add(self, evidence: Evidence, score: Score, grade: Grade) -> None:
        assert evidence.verification
        run, name, attempt = self._run, evidence.task.instance_id, Attempt(patch=Blob.of(evidence.patch))
        reward = Score(judge=SCORER, value=grade.value, explanation=f"{grade.tier}: {grade.reason}")
        if grade.value is None:
            reward = reward.replace(unscored_reason=score.unscored_reason or "tests_errored")
        with self._lock:
            self._numbers[name] += 1
            id = AttemptId(name, self._agent, self._numbers[name])
            task = run.add_task(evidence.task, sync=True)
            planned = Planned(id=id, task=task, source=digest(attempt), imported=True)
            run.add_attempt(planned, attempt)
            key = digest(task, attempt, evidence.verification)
            run.save_verification(id, key, self._secrets.hide_in(evidence.verification))
            run.save_score(run.scores, id, key, self._secrets.hide_in(score), sync=False)
            run.save_score(run.custom_scores, id, key, self._secrets.hide_in(reward), sync=False)

    def close(self) -> None:
        self._opened.close()
