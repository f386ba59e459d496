"""From a batch of evidence to scores, with any judge.

Runs, `PatchJudge`, `select` and `validate` all score through `Driver`. It scores identical evidence once, shares the
work among the judge's workers, and turns a failure into an unscored result so that the rest of the batch is kept.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from patchjudge.judge.builtin import BuiltinJudge
from patchjudge.judge.protocol import CallNotSaved, Judge, SavedCalls, unsaved
from patchjudge.records.errors import Failure, Halted, Owner
from patchjudge.records.evidence import Evidence
from patchjudge.records.model import Usage
from patchjudge.records.score import Score
from patchjudge.records.settings import Settings

log = logging.getLogger("patchjudge")


def create_judge(
    settings: Settings,
    saved_calls: SavedCalls = unsaved,
    *,
    spent: Usage | None = None,
    stop: threading.Event | None = None,
) -> Judge:
    """The judge that the settings name. The other arguments matter only to a `ModelJudge`, which describes them."""
    if not settings.judge_model:
        return BuiltinJudge(settings)
    from patchjudge.judge.model import ModelJudge

    return ModelJudge(settings, saved_calls, spent=spent, stop=stop)


class ScoreRequest(NamedTuple):
    """One patch to score."""

    evidence: Evidence | None
    """None when the patch was never captured."""
    calls_key: str = ""
    """Names the log of a model's calls. Requests that share a key are one patch under different test outcomes."""


class OnHalt(StrEnum):
    """What to do when the judge can make no more calls. The value is the `unscored_reason` that the patch gets."""

    FAIL = "grader_failed"
    """Treat it as any other failure, for a caller that keeps nothing to resume from."""
    DEFER = "pending"
    """Leave the patch for the next command and go on, since saved calls still replay for free."""
    STOP = "halted"
    """Warn once, and give the judge no further batch."""


class Driver:
    """Scores batches with one judge. It may be used by many threads."""

    def __init__(self, judge: Judge, on_halt: OnHalt = OnHalt.FAIL) -> None:
        self.judge = judge
        self._on_halt = on_halt
        self._halt: Score | None = None
        self._lock = threading.Lock()

    def score_batch(
        self, requests: Iterable[ScoreRequest], progress: Callable[[int, int], None] | None = None
    ) -> list[Score]:
        """A score for each request, in order. `progress` is told how many patches are done, and of how many."""
        batch = list(requests)
        if self._halt:
            return [self._halt] * len(batch)
        groups = _group_by_patch(batch)
        if self.judge.workers.chunk_size > 1:
            # With a task's patches in one chunk, what is known about the task is sent and worked out once.
            groups.sort(key=lambda group: group.distinct[0].task.problem_statement)

        scores: dict[int, Score] = {}
        scored = self.judge.workers.map(partial(_score_group, self.judge, self._on_halt), groups)
        for done, (group, group_scores) in enumerate(zip(groups, scored, strict=True), 1):
            for (first, *repeats), score in zip(group.positions, group_scores, strict=True):
                scores[first] = score
                scores.update((position, without_usage(score)) for position in repeats)
                self._note_halt(score)
            if progress:
                progress(done, len(groups))
        return [scores.get(index) or Score.unscored(self.judge.name, "capture_failed") for index in range(len(batch))]

    def close(self) -> None:
        self.judge.close()

    def _note_halt(self, score: Score) -> None:
        if score.unscored_reason == OnHalt.STOP and score.failure:
            with self._lock:
                if not self._halt:
                    log.warning("Judging stopped: %s", score.failure.message)
                self._halt = score


def without_usage(score: Score) -> Score:
    """A copy of a score for an identical patch. The calls are counted where they were made."""
    return score.replace(usage=Usage()) if score.usage else score


@dataclass(slots=True)
class _PatchGroup:
    """The requests about one patch. One worker scores them in turn, so that they can share a log of calls."""

    calls_key: str
    distinct: list[Evidence] = field(default_factory=list)
    positions: list[list[int]] = field(default_factory=list)
    """For each distinct piece of evidence, where it stands in the batch."""

    def add(self, evidence: Evidence, position: int) -> None:
        if evidence in self.distinct:
            self.positions[self.distinct.index(evidence)].append(position)
        else:
            self.distinct.append(evidence)
            self.positions.append([position])


def _group_by_patch(batch: Sequence[ScoreRequest]) -> list[_PatchGroup]:
    groups: dict[object, _PatchGroup] = {}
    for position, (evidence, calls_key) in enumerate(batch):
        if evidence is not None:
            task = evidence.task
            key = calls_key or (task.instance_id, task.problem_statement, task.reference, evidence.patch)
            groups.setdefault(key, _PatchGroup(calls_key)).add(evidence, position)
    return list(groups.values())


def _score_group(judge: Judge, on_halt: OnHalt, group: _PatchGroup) -> list[Score]:
    """This runs in a worker."""
    head, *others = group.distinct
    first = _score(judge, on_halt, head, group.calls_key)
    if first.value is None and group.calls_key:
        # A model never sees the test outcome, so the others would repeat the calls that have just failed.
        return [first] * len(group.distinct)
    return [first, *(_score(judge, on_halt, evidence, group.calls_key) for evidence in others)]


def _score(judge: Judge, on_halt: OnHalt, evidence: Evidence, calls_key: str) -> Score:
    try:
        return judge.score(evidence, calls_key)
    except CallNotSaved:
        raise
    except Exception as error:
        reason = on_halt.value if isinstance(error, Halted) else "grader_failed"
        return Score.unscored(judge.name, reason, Failure.of(error, Owner.JUDGE))
