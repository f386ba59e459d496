"""The best patch for each task. Saved scores saw the answers, so every candidate is judged again without them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from patchjudge.judge.driver import Driver, OnHalt, ScoreRequest, create_judge
from patchjudge.judge.model.cache import cached_calls
from patchjudge.records.attempt import AttemptId
from patchjudge.records.base import Blob, digest
from patchjudge.records.evidence import Evidence, in_brief
from patchjudge.records.run import Result, prediction_row
from patchjudge.records.score import Score
from patchjudge.records.settings import Settings
from patchjudge.records.verification import Outcome, Verification
from patchjudge.report.agreement import agreement, traits
from patchjudge.report.summary import Scope, wanted_tasks
from patchjudge.sandbox.cache import cache_root
from patchjudge.store import Run

AGREEMENT_WEIGHT = 4.0
"""Against the whole range of the MergeScore. On published patches, anything from 2 to 10 chooses about as well."""
_BATCH = 2000
"""Candidates in memory at a time, unless one task has more."""

_Twins = tuple[str, Blob | None, Outcome]


@dataclass(frozen=True, slots=True)
class Allowed:
    """What may inform the choice, beyond the issue, the patches and the files that they touch."""

    reference: bool = False
    tests: bool = False
    """The hidden tests, their outcomes and the checks that follow from them."""
    agreement: bool = True


@dataclass(frozen=True, slots=True)
class Candidate:
    result: Result
    score: Score
    agreement: float | None


@dataclass(frozen=True, slots=True)
class Choice:
    best: Candidate
    candidates: Sequence[Candidate]

    @property
    def evidence_used(self) -> list[str]:
        used = {name: None for candidate in self.candidates for name in candidate.score.evidence_used}
        return [*used, *["agreement"] * (self.best.agreement is not None)]

    def row(self, name: str) -> dict[str, Any]:
        """A prediction under one name, as the official harness wants, that says where it came from."""
        result = self.best.result
        return prediction_row(result.id._replace(agent=name), result.attempt) | {
            "selection": {
                "agent": result.id.agent,
                "attempt": result.id.attempt,
                "candidates": len(self.candidates),
                "merge_score": self.best.score.value,
                "verdict": self.best.score.verdict,
                "what_ran": in_brief(self.best.score.what_ran),
                "agreement": self.best.agreement and round(self.best.agreement, 3),
                "evidence_used": self.evidence_used,
            }
        }


def select(runs: Sequence[Run], settings: Settings, allowed: Allowed, agents: Collection[str] = ()) -> Iterator[Choice]:
    """One choice for each task, among the attempts of `agents`, or of all. Bad arguments raise at once."""
    batches = _batches(runs, wanted_tasks(runs, Scope(agents)))
    judge = create_judge(settings, cached_calls(settings, cache_root(settings)))
    return _choices(batches, Driver(judge, OnHalt.DEFER), allowed)


def _choices(batches: Iterator[list[list[Result]]], driver: Driver, allowed: Allowed) -> Iterator[Choice]:
    judge = driver.judge
    with closing(driver):
        for tasks in batches:
            distinct = {_twins(result, allowed): result for results in tasks for result in results}
            seen = {key: evidence for key, result in distinct.items() if (evidence := _evidence(result, allowed))}
            requests = (ScoreRequest(each, digest(each.task.instance_id, each.patch)) for each in seen.values())
            scores = dict(zip(seen, driver.score_batch(requests), strict=True))
            marks = {key: traits(evidence) for key, evidence in seen.items() if allowed.agreement}
            for results in tasks:
                usable = [result for result in results if result.patch]
                keys = [_twins(result, allowed) for result in usable]
                shares = agreement([marks[key] for key in keys]) if marks and len(keys) > 1 else [None] * len(keys)
                candidates = list(map(Candidate, usable, (scores[key] for key in keys), shares))
                candidates = candidates or [Candidate(results[0], Score.unscored(judge.name, "capture_failed"), None)]
                yield Choice(max(candidates, key=lambda candidate: _merit(candidate, allowed)), candidates)


def _batches(runs: Sequence[Run], agents: Collection[str]) -> Iterator[list[list[Result]]]:
    tasks: dict[str, list[tuple[Run, AttemptId]]] = defaultdict(list)
    for run in runs:
        for id in run.plan:
            if id.agent in agents:
                tasks[id.instance_id].append((run, id))
    batch, size = [], 0
    for attempts in tasks.values():
        batch.append([run.result(id) for run, id in attempts])
        if (size := size + len(attempts)) >= _BATCH:
            yield batch
            batch, size = [], 0
    yield batch


def _twins(result: Result, allowed: Allowed) -> _Twins:
    """Candidates that are equal in this are judged once."""
    return result.id.instance_id, result.patch, _outcome(result, allowed)


def _outcome(result: Result, allowed: Allowed) -> Outcome:
    """Whether a patch applies takes no hidden test to know."""
    return result.outcome if allowed.tests or result.outcome is Outcome.NOT_APPLIED else Outcome.NOT_RUN


def _evidence(result: Result, allowed: Allowed) -> Evidence | None:
    if (evidence := result.evidence) is None:
        return None
    task, verification = evidence.task, evidence.verification
    if not allowed.reference:
        task = task.replace(reference=None)
    if not allowed.tests:
        task = task.without_tests()
        verification = verification and Verification(
            outcome=_outcome(result, allowed), files=verification.files, project_files=verification.project_files
        )
    return Evidence(task, evidence.patch, verification)


def _merit(candidate: Candidate, allowed: Allowed) -> tuple[bool, bool, bool, float, str]:
    """The patch's hash breaks ties, so that neither names nor the order of the input can."""
    score, patch = candidate.score, candidate.result.patch
    passed = _outcome(candidate.result, allowed) is Outcome.PASSED
    # Agreement is a guess at a right fix, so it counts for nothing once the tests show one.
    bonus = 0.0 if passed and candidate.result.resolved else AGREEMENT_WEIGHT * (candidate.agreement or 0)
    value = round((score.value or 0) / 100 + bonus, 9)
    return score.value is not None, not score.cap, passed, value, patch.sha256 if patch else ""
