"""The judge's stage of a run: find the attempts that need a score, score their saved evidence, and save the scores."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from patchjudge.judge.driver import Driver, OnHalt, ScoreRequest, create_judge, without_usage
from patchjudge.judge.protocol import Judge
from patchjudge.pipeline.backlog import Backlog
from patchjudge.pipeline.context import RunContext
from patchjudge.records.attempt import AttemptId
from patchjudge.records.base import digest, now
from patchjudge.records.run import unscorable_reason
from patchjudge.records.score import Score
from patchjudge.store.writer import Writer
from patchjudge.util.redact import without_keys


def open_judge(run: Writer, context: RunContext) -> Judge:
    """The run's judge. Bad settings and keys raise here, before an agent has spent anything."""
    spent = run.judge_usage() if context.settings.judge_max_cost else None
    judge = create_judge(context.settings, run.judge_calls, spent=spent, stop=context.stop.event)
    if context.agents and not run.launches:
        judge.check()
    return judge


class JudgeStage:
    """Scores a run's attempts. Call `judge` on each of `batches`, from as many as `threads` threads."""

    def __init__(self, run: Writer, judge: Judge) -> None:
        self._run = run
        self._judge = judge
        self._driver = Driver(judge, OnHalt.STOP)
        self._backlog = Backlog(run)
        workers = judge.workers
        if workers.chunk_size == 1:
            # Each patch is slow, so it gets a thread and its score is saved as soon as it comes.
            self.threads, self._batch_size = workers.count, 1
        else:
            # One batch is read and saved while the workers score the other, two chunks each.
            self.threads, self._batch_size = 2, 2 * workers.chunk_size * workers.count

    def batches(self, ids: Iterable[AttemptId]) -> list[list[AttemptId]]:
        """The attempts that need a score. A task's patches stay together, and identical ones share a batch."""
        groups = list(self._by_score_key(sorted(ids, key=lambda id: id.instance_id)).values())
        size = self._batch_size
        return [list(chain(*groups[start : start + size])) for start in range(0, len(groups), size)]

    def judge(self, ids: Sequence[AttemptId]) -> None:
        """Save a score, or the reason for having none, for each attempt that needs one."""
        groups = self._by_score_key(ids)
        scores: dict[str, Score] = {}
        requests: dict[str, ScoreRequest] = {}
        for key, (id, *_) in groups.items():
            if saved := self._run.scores.find(key):
                scores[key] = without_usage(saved).replace(time=now())
                continue
            result = self._run.result(id)
            if reason := unscorable_reason(result):
                scores[key] = Score.unscored(self._run.judge, reason)
            else:
                requests[key] = ScoreRequest(result.evidence, self._calls_key(id))
        scores.update(zip(requests, self._driver.score_batch(requests.values()), strict=True))

        for key, (first, *others) in groups.items():
            self._save(first, key, scores[key])
            for id in others:
                self._save(id, key, without_usage(scores[key]))

    def close(self) -> None:
        self._driver.close()

    def _by_score_key(self, ids: Iterable[AttemptId]) -> dict[str, list[AttemptId]]:
        """The attempts that need a score, by the hash of all that the judge will read."""
        groups = defaultdict(list)
        for id in ids:
            key = self._backlog.score_key(id, self._run.judge, self._judge.version)
            if self._backlog.needs_score(id, key):
                groups[key].append(id)
        return groups

    def _calls_key(self, id: AttemptId) -> str:
        """It leaves out the test results, which a model never sees, and changes with each `rescore --all`."""
        name = self._judge.name
        return digest(self._run.verification_result_id(id).upstream_hash, name, self._backlog.rescore_counts[name])

    def _save(self, id: AttemptId, key: str, score: Score) -> None:
        # After a halt the attempt stays pending. That needs a record only if an older score would show in its place.
        if score.unscored_reason == OnHalt.STOP and not self._run.scores.tries(
            self._run.score_result_id(id, score.judge)
        ):
            return
        self._run.save_score(self._run.scores, id, key, without_keys(score), sync=False)
