"""Judging from Python: one patch, or a batch."""

import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, Self

from pydantic import ValidationError

from patchjudge.judge.builtin import BuiltinJudge
from patchjudge.judge.pool import WorkerPool, cores
from patchjudge.records.base import Blob, as_bytes
from patchjudge.records.errors import Failure, InputError, Owner
from patchjudge.records.evidence import Evidence
from patchjudge.records.score import Score
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Verification

Text = str | bytes
Candidate = Evidence | Mapping[str, Any]
"""A mapping holds the arguments of `PatchJudge.judge`."""

_CHUNK = 64
"""Patches sent to a worker at a time. A batch no larger is done before a worker could start."""


class PatchJudge:
    """A judge to keep and call many times. Keywords are settings, such as `judge_model` or `weights`."""

    def __init__(self, settings: Settings | None = None, **changes: Any) -> None:
        try:
            self.settings = Settings(**{**dict(settings or ()), **changes})
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise InputError(f"bad setting: {'; '.join(problems)}") from None
        self._pool: ThreadPoolExecutor | None = None
        self._starting = threading.Lock()
        self._score: Callable[[Evidence], Score]
        if self.settings.judge_model:
            from patchjudge.judge.model import ModelJudge

            model = ModelJudge(self.settings)
            self.name, self.version, self._score = model.name, model.version, lambda each: model.score(each, [])
        else:
            builtin = BuiltinJudge(self.settings)
            self.name, self.version, self._score = builtin.name, builtin.version, builtin.score

    def judge(
        self,
        problem_statement: Text,
        agent_patch: Text | None,
        gold_patch: Text | None = None,
        test_passed: bool | None = None,
        test_patch: Text | None = None,
    ) -> Score:
        """`gold_patch` is the reference, and `test_patch` adds the hidden tests. Nothing is run."""
        return self.score(_evidence(problem_statement, agent_patch, gold_patch, test_passed, test_patch))

    def score(self, evidence: Evidence | None) -> Score:
        """A judge that fails gives an unscored result, as does None: a patch that was never captured."""
        return _score_each(self.name, self._score, [evidence])[0]

    def score_batch(self, candidates: Iterable[Candidate]) -> list[Score]:
        """A score for each candidate, in their order. Workers stay ready for the next batch until `close`."""
        batch = [_as_evidence(candidate, index) for index, candidate in enumerate(candidates)]
        workers = self.settings.workers or cores()
        score_each = partial(_score_each, self.name, self._score)
        start_pool: Callable[[], ThreadPoolExecutor]
        if self.settings.judge_model:
            size, start_pool = 1, partial(ThreadPoolExecutor, self.settings.judge_concurrency)
        elif workers > 1 and len(batch) > _CHUNK:
            size, start_pool = min(_CHUNK, math.ceil(len(batch) / workers)), partial(WorkerPool, workers)
        else:
            return score_each(batch)
        with self._starting:
            self._pool = self._pool or start_pool()
        # With a task's patches together, what is known about the task is worked out, and sent, once.
        issues = [evidence.task.problem_statement if evidence else "" for evidence in batch]
        order = sorted(range(len(batch)), key=issues.__getitem__)
        chunks = ([batch[index] for index in order[start : start + size]] for start in range(0, len(order), size))
        scores = (score for chunk in self._pool.map(score_each, chunks) for score in chunk)
        by_index = dict(zip(order, scores, strict=True))
        return [by_index[index] for index in range(len(batch))]

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def quick_judge(
    problem_statement: Text,
    agent_patch: Text | None,
    gold_patch: Text | None = None,
    test_passed: bool | None = None,
    test_patch: Text | None = None,
    **settings: Any,
) -> Score:
    """Judge one patch. Further keywords are settings, such as `judge_model` and `judge_url`."""
    return PatchJudge(**settings).judge(problem_statement, agent_patch, gold_patch, test_passed, test_patch)


def score_batch(candidates: Iterable[Candidate], **settings: Any) -> list[Score]:
    """Judge many patches on all cores. Each is an `Evidence`, or a mapping of `quick_judge`'s arguments."""
    with PatchJudge(**settings) as judge:
        return judge.score_batch(candidates)


def _score_each(judge: str, score: Callable[[Evidence], Score], batch: Sequence[Evidence | None]) -> list[Score]:
    scores = []
    for evidence in batch:
        try:
            scores.append(score(evidence) if evidence else Score.unscored(judge, "capture_failed"))
        except Exception as error:
            scores.append(Score.unscored(judge, "grader_failed", Failure.of(error, Owner.JUDGE)))
    return scores


def _as_evidence(candidate: Candidate, index: int) -> Evidence | None:
    if isinstance(candidate, Evidence):
        return replace(candidate, patch=as_bytes(candidate.patch))
    try:
        return _evidence(**candidate)
    except (TypeError, InputError) as error:
        raise InputError(f"candidate {index}: {str(error).rpartition('_evidence() ')[2]}") from None


def _evidence(
    problem_statement: Text,
    agent_patch: Text | None,
    gold_patch: Text | None = None,
    test_passed: bool | None = None,
    test_patch: Text | None = None,
) -> Evidence | None:
    if test_passed not in (True, False, None):
        raise InputError(f"test_passed is {test_passed!r:.40}; give True, False or None")
    task = Task(
        instance_id="",
        problem_statement=_bytes("problem_statement", problem_statement).decode(errors="replace"),
        reference=None if gold_patch is None else Blob.of(_bytes("gold_patch", gold_patch)),
        test_patch=None if test_patch is None else Blob.of(_bytes("test_patch", test_patch)),
    )
    if agent_patch is None:
        return None
    verification = None if test_passed is None else Verification.given(bool(test_passed))
    return Evidence(task, _bytes("agent_patch", agent_patch), verification)


def _bytes(name: str, text: Text) -> bytes:
    if not isinstance(text, Text):
        raise InputError(f"{name} is a {type(text).__name__}; give its content as str or bytes")
    try:
        return as_bytes(text)
    except UnicodeEncodeError as error:
        raise InputError(f"{name} is not valid text ({error}); give it as bytes") from None
