"""Looking after a run without doing any of its work."""

import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from patchjudge.judge.aggregate import verdict_for
from patchjudge.pipeline.backlog import Backlog
from patchjudge.records.attempt import AttemptId
from patchjudge.records.errors import InputError
from patchjudge.records.evidence import what_ran
from patchjudge.records.score import Score, Verdict
from patchjudge.store import Run
from patchjudge.store.results import SpecialKey
from patchjudge.store.writer import Writer


@dataclass
class Unfinished:
    """Attempts, counted by the stage where they stand."""

    retryable: Counter[str] = field(default_factory=Counter)
    out_of_tries: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)


def unfinished(run: Run) -> Unfinished:
    backlog, left = Backlog(run), Unfinished()
    for id, stage in backlog.waiting().items():
        (left.out_of_tries if backlog.out_of_tries(id) else left.retryable)[stage] += 1
        if (failure := run.result(id).failure) and failure.retryable:
            left.causes[failure.message] += 1
    return left


def override(
    folder: str | Path,
    id: AttemptId,
    value: float,
    *,
    author: str,
    reason: str,
    verdict: Verdict | None = None,
    judge: str | None = None,
) -> Score:
    """Put a person's score in place of a judge's or a custom scorer's, which stays in the history."""
    if not (author.strip() and reason.strip()):
        raise InputError("An override needs an author and a reason.")
    with Writer.reopen(folder) as run:
        name = judge or run.judge
        custom = name in run.custom_scores.names
        run.find([id.instance_id], id.agent, id.attempt)
        if not custom and name not in run.judges:
            raise InputError(f"{folder} has no scores by {name}. Its judges: {', '.join(run.judges)}.")
        if not (math.isfinite(value) if custom else 0 <= value <= 100):
            raise InputError(f"{value} is not a score: a MergeScore is from 0 to 100.")
        score = Score(judge=name, value=value, author=author, explanation=reason)
        if not custom:
            earlier = run.result(id, name).score or score
            kept = {"version": earlier.version, "findings": earlier.findings, "p_resolved": earlier.p_resolved}
            score = score.replace(verdict=verdict or verdict_for(value, ()), usage=earlier.usage, **kept)
            score = score.replace(what_ran=what_ran(run.result(id).verification))
        run.save_score(run.custom_scores if custom else run.scores, id, SpecialKey.OVERRIDDEN, score)
    return score


def free_checkpoints(folder: str | Path) -> int:
    """Remove the checkpoints that no `resume` needs, and return their bytes."""
    with Writer.reopen(folder) as run:
        return free_finished(run)


def free_finished(run: Writer) -> int:
    return sum(map(run.free_checkpoints, run.planned.keys() - Backlog(run).waiting().keys()))
