"""The judge's stage, which reads saved evidence and nothing else."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias

from patchjudge.judge import PatchJudge
from patchjudge.judge.pool import cores
from patchjudge.pipeline.backlog import Backlog
from patchjudge.pipeline.crew import Crew
from patchjudge.records.attempt import AttemptId
from patchjudge.records.base import digest, now
from patchjudge.records.errors import Failure, Halted, Owner, StoreError
from patchjudge.records.evidence import Evidence
from patchjudge.records.model import Usage
from patchjudge.records.run import Result
from patchjudge.records.score import Score
from patchjudge.records.verification import Outcome
from patchjudge.store.writer import Writer
from patchjudge.util.redact import without_keys

if TYPE_CHECKING:
    from patchjudge.judge.model import ModelJudge

Judge: TypeAlias = "PatchJudge | ModelJudge"
log = logging.getLogger("patchjudge")
_PER_WORKER = 128
"""Patches in one batch of the built-in judge, for each of its processes."""


def open_judge(run: Writer, crew: Crew) -> Judge:
    """Bad settings and keys show here, before an agent has spent anything."""
    if not crew.settings.judge_model:
        return PatchJudge(crew.settings)
    from patchjudge.judge.model import ModelJudge

    judge = ModelJudge(crew.settings, spent=run.judge_usage() if crew.settings.judge_max_cost else None, stop=crew.stop)
    if crew.agent and not run.launches:
        judge.client.check()
    return judge


class Judging:
    def __init__(self, run: Writer, judge: Judge) -> None:
        self._run = run
        self._judge = judge
        self._backlog = Backlog(run)
        self._halted: Score | None = None
        if isinstance(judge, PatchJudge):
            # With two threads, one batch is read and saved while the judge's processes score the other.
            self.threads, self._batch = 2, _PER_WORKER * (run.settings.workers or cores())
        else:
            self.threads, self._batch = judge.threads, 1

    def batches(self, ids: Iterable[AttemptId]) -> list[list[AttemptId]]:
        """Those that need a score, in jobs for `judge`. A task's patches stay together, and so do identical ones."""
        twins = list(self._twins(sorted(ids, key=lambda id: id.instance_id)).values())
        return [list(chain(*twins[start : start + self._batch])) for start in range(0, len(twins), self._batch)]

    def judge(self, ids: Sequence[AttemptId]) -> None:
        twins = self._twins(ids)
        found = {key: self._without_judging(same[0], key) for key, same in twins.items()}
        evidence = {key: each for key, each in found.items() if isinstance(each, Evidence)}
        if isinstance(self._judge, PatchJudge):
            found |= zip(evidence, self._judge.score_batch(evidence.values()), strict=True)
        else:
            found |= {key: self._ask(self._judge, twins[key][0], each) for key, each in evidence.items()}
        for key, score in found.items():
            for id in twins[key]:
                assert isinstance(score, Score)
                # A halt is worth a record only where it leaves an older score in place of the one that was asked for.
                if score.unscored_reason != Halted.kind or self._run.scores.tries(
                    self._run.score_slot(id, score.judge)
                ):
                    self._run.save_score(self._run.scores, id, key, without_keys(score), sync=False)
                score = _unpaid(score)

    def close(self) -> None:
        if isinstance(self._judge, PatchJudge):
            self._judge.close()

    def _twins(self, ids: Iterable[AttemptId]) -> dict[str, list[AttemptId]]:
        """The attempts that need a score, by the hash of all that the judge will read."""
        twins = defaultdict(list)
        for id in ids:
            key = self._backlog.score_key(id, self._run.judge, self._judge.version)
            if self._backlog.needs_score(id, key):
                twins[key].append(id)
        return twins

    def _without_judging(self, id: AttemptId, key: str) -> Score | Evidence:
        """A twin's score or the reason for having none; else the evidence that has to be judged."""
        if twin := self._run.scores.find(key):
            return _unpaid(twin).replace(time=now())
        result = self._run.result(id)
        if (evidence := result.evidence) is None:
            return Score.unscored(self._run.judge, "capture_failed")
        if reason := _obstacle(result):
            return Score.unscored(self._run.judge, reason)
        return evidence

    def _ask(self, model: "ModelJudge", id: AttemptId, evidence: Evidence) -> Score:
        if self._halted:
            return self._halted
        name = model.name
        calls = self._run.judge_calls(digest(self._run.verification_slot(id).basis, name, self._backlog.rounds[name]))
        try:
            return model.score(evidence, calls)
        except StoreError:
            raise
        except Halted as reason:
            earlier, self._halted = self._halted, Score.unscored(name, reason.kind, Failure.of(reason, Owner.JUDGE))
            if not earlier:
                log.warning("Judging stopped: %s", reason)
            return self._halted
        except Exception as error:
            return Score.unscored(name, "grader_failed", Failure.of(error, Owner.JUDGE))


def _unpaid(score: Score) -> Score:
    """A copy for an identical patch, whose calls are counted where they were made."""
    return score.replace(usage=Usage()) if score.usage else score


def _obstacle(result: Result) -> str | None:
    """A score of half-done work or of an untested patch would blame the agent for what is not its fault."""
    if result.attempt and result.attempt.failure and result.attempt.failure.retryable:
        return "attempt_unfinished"
    if result.verification and result.outcome is Outcome.ERROR:
        failure = result.verification.failure
        return "task_broken" if failure and failure.owner is Owner.TASK else "tests_errored"
    return None
