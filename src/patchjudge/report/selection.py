"""Chooses the best patch for each task, by its score and by how much it agrees with the other patches.

Saved scores saw the reference and the hidden tests, so every candidate is judged again without them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from patchjudge import diff
from patchjudge.judge.driver import Driver, OnHalt, ScoreRequest, create_judge
from patchjudge.judge.model.cache import cached_calls
from patchjudge.judge.sketch import Sketch
from patchjudge.records.attempt import AttemptId
from patchjudge.records.base import Blob, digest
from patchjudge.records.evidence import Evidence, in_brief, in_total
from patchjudge.records.run import Result, prediction_row
from patchjudge.records.score import Score
from patchjudge.records.settings import Settings
from patchjudge.records.verification import Outcome, Verification
from patchjudge.report import formatting
from patchjudge.report.agent_stats import UNSCORED
from patchjudge.report.statistics import RATE, Values, estimate, pass_at_k
from patchjudge.report.summary import Scope, wanted_tasks
from patchjudge.rules.context import PatchContext
from patchjudge.sandbox.cache import cache_root
from patchjudge.store import Run

AGREEMENT_WEIGHT = 4.0
"""Against the whole range of the MergeScore. On published patches, anything from 2 to 10 chooses about as well."""
_BATCH_SIZE = 2000
"""Candidates in memory at a time, unless one task has more."""
_JudgedInput = tuple[str, Blob | None, Outcome]
Features = frozenset[Hashable]
_NEARBY_LINES = 10


@dataclass(frozen=True, slots=True)
class AllowedEvidence:
    """What may inform the choice, beyond the issue, the patches and the files that they touch."""

    reference: bool = False
    tests: bool = False
    """The hidden tests, their outcomes and the checks that follow from them."""
    agreement: bool = True


@dataclass(frozen=True, slots=True)
class ScoredAttempt:
    """A candidate for its task, with its new score and its agreement with the others."""

    result: Result
    score: Score
    agreement: float | None


@dataclass(frozen=True, slots=True)
class Choice:
    """One task's chosen attempt, and all the candidates."""

    best: ScoredAttempt
    candidates: Sequence[ScoredAttempt]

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


def select(
    runs: Sequence[Run], settings: Settings, allowed: AllowedEvidence, agents: Collection[str] = ()
) -> Iterator[Choice]:
    """One choice for each task, among the attempts of `agents`, or of all. Bad arguments raise at once."""
    batches = _batches(runs, wanted_tasks(runs, Scope(agents)))
    judge = create_judge(settings, cached_calls(settings, cache_root(settings)))
    return _choices(batches, Driver(judge, OnHalt.DEFER), allowed)


def agreement(patches: Sequence[Features]) -> list[float]:
    """How much each patch has in common with the others, from 0 to 1. Right fixes resemble each other more often.

    Similarity alone favours a patch that does only the part that all do, so coverage counts as much.
    """
    return [
        (similarity + coverage) / 2
        for similarity, coverage in zip(_mean_similarity(patches), _coverage(patches), strict=True)
    ]


@dataclass(slots=True)
class SelectionStats:
    """How good a selection was, from outcomes that are looked at only after each choice is made."""

    allowed: AllowedEvidence
    chosen: list[Values] = field(default_factory=list)
    offered: list[Values] = field(default_factory=list)
    evidence: dict[str, None] = field(default_factory=dict)
    verdicts: Counter[str] = field(default_factory=Counter)
    steps: Counter[tuple[str, str]] = field(default_factory=Counter)
    unscored: int = 0
    """Candidates that the judge failed on."""

    def add(self, choice: Choice) -> None:
        self.chosen.append([choice.best.result.resolved])
        self.offered.append([candidate.result.resolved for candidate in choice.candidates])
        self.evidence |= dict.fromkeys(choice.evidence_used)
        self.verdicts[choice.best.score.verdict or UNSCORED] += 1
        self.steps.update((step.name, step.state) for step in choice.best.score.what_ran)
        self.unscored += sum(candidate.score.failure is not None for candidate in choice.candidates)

    def lines(self) -> Iterator[str]:
        candidates = sum(map(len, self.offered))
        tasks = formatting.plural(len(self.chosen), "task")
        yield f"Chose among {formatting.plural(candidates, 'candidate')} for {tasks}."
        yield f"Evidence used: {', '.join(self.evidence) or 'none'}."
        answers = {"reference": self.allowed.reference, "hidden tests and their outcomes": self.allowed.tests}
        if withheld := [name for name, allowed in answers.items() if not allowed]:
            yield f"Withheld: {'; '.join(withheld)}."
        yield f"Verdicts of those chosen, on that evidence: {formatting.states(self.verdicts) or 'none'}."
        yield in_total(self.steps)
        if self.unscored:
            yield f"The judge failed on {formatting.plural(self.unscored, 'candidate')}, which ranked last."
        if (chosen := estimate(self.chosen, RATE)).known:
            best = [[True if True in task else None if None in task else False] for task in self.offered]
            rates = {"selected": chosen, "random": pass_at_k(self.offered, 1), "oracle": estimate(best, RATE)}
            yield f"Resolved, of {formatting.plural(chosen.planned, 'task')} (bounds, where outcomes are missing):"
            yield from (f"  {name:<9} {formatting.span(rate.bounds, RATE)}" for name, rate in rates.items())
            yield from self._gain()

    def _gain(self) -> Iterator[str]:
        gains = []
        for (chosen,), offered in zip(self.chosen, self.offered, strict=True):
            known = [outcome for outcome in offered if outcome is not None]
            gains += [] if chosen is None else [[100 * (chosen - sum(known) / len(known))]]
        gain = estimate(gains)
        if gain.observed and (interval := gain.interval):
            mean, low, high = (f"{points:+z.1f}" for points in (gain.observed.mean, *interval))
            yield f"Gain over random: {mean} points (95% interval {low} to {high})."


def _choices(batches: Iterator[list[list[Result]]], driver: Driver, allowed: AllowedEvidence) -> Iterator[Choice]:
    with closing(driver):
        for tasks in batches:
            distinct = {_judged_input(result, allowed): result for results in tasks for result in results}
            seen = {key: each for key, result in distinct.items() if (each := _allowed_evidence(result, allowed))}
            requests = (ScoreRequest(each, digest(each.task.instance_id, each.patch)) for each in seen.values())
            scores = dict(zip(seen, driver.score_batch(requests), strict=True))
            features = {key: _features_of(evidence) for key, evidence in seen.items() if allowed.agreement}
            for results in tasks:
                usable = [result for result in results if result.patch]
                keys = [_judged_input(result, allowed) for result in usable]
                shares: Sequence[float | None] = [None] * len(keys)
                if features and len(keys) > 1:
                    shares = agreement([features[key] for key in keys])
                candidates = list(map(ScoredAttempt, usable, (scores[key] for key in keys), shares))
                if not candidates:
                    candidates = [ScoredAttempt(results[0], Score.unscored(driver.judge.name, "capture_failed"), None)]
                yield Choice(max(candidates, key=lambda candidate: _rank_key(candidate, allowed)), candidates)


def _batches(runs: Sequence[Run], agents: Collection[str]) -> Iterator[list[list[Result]]]:
    tasks: dict[str, list[tuple[Run, AttemptId]]] = defaultdict(list)
    for run in runs:
        for id in run.plan:
            if id.agent in agents:
                tasks[id.instance_id].append((run, id))
    batch, size = [], 0
    for attempts in tasks.values():
        batch.append([run.result(id) for run, id in attempts])
        if (size := size + len(attempts)) >= _BATCH_SIZE:
            yield batch
            batch, size = [], 0
    yield batch


def _judged_input(result: Result, allowed: AllowedEvidence) -> _JudgedInput:
    """Candidates that are equal in this are judged once."""
    return result.id.instance_id, result.patch, _allowed_outcome(result, allowed)


def _allowed_outcome(result: Result, allowed: AllowedEvidence) -> Outcome:
    """Whether a patch applies takes no hidden test to know."""
    return result.outcome if allowed.tests or result.outcome is Outcome.NOT_APPLIED else Outcome.NOT_RUN


def _allowed_evidence(result: Result, allowed: AllowedEvidence) -> Evidence | None:
    if (evidence := result.evidence) is None:
        return None
    task, verification = evidence.task, evidence.verification
    if not allowed.reference:
        task = task.replace(reference=None)
    if not allowed.tests:
        task = task.without_tests()
        verification = verification and Verification(
            outcome=_allowed_outcome(result, allowed),
            files=verification.files,
            project_files=verification.project_files,
        )
    return Evidence(task, evidence.patch, verification)


def _rank_key(candidate: ScoredAttempt, allowed: AllowedEvidence) -> tuple[bool, bool, bool, float, str]:
    """The patch's hash breaks ties, so that neither names nor the order of the input can."""
    score, patch = candidate.score, candidate.result.patch
    passed = _allowed_outcome(candidate.result, allowed) is Outcome.PASSED
    # Agreement is a guess at a right fix, so it counts for nothing once the tests show one.
    bonus = 0.0 if passed and candidate.result.resolved else AGREEMENT_WEIGHT * (candidate.agreement or 0)
    value = round((score.value or 0) / 100 + bonus, 9)
    return score.value is not None, not score.cap, passed, value, patch.sha256 if patch else ""


def _features_of(evidence: Evidence) -> Features:
    """What the fix does, whatever its layout, comments and names for new variables, and whatever else came with it."""
    source = PatchContext(evidence, diff.net_change(evidence)).source
    sketch = Sketch([change for change in source if not change.new] or source)
    # Two overlapping grids, so that nearby edits share a cell wherever they fall.
    places = {
        (site.path, half, (site.first + half * _NEARBY_LINES) // (2 * _NEARBY_LINES))
        for site in sketch.sites
        for half in (0, 1)
    }
    kinds: tuple[Iterable[Hashable], ...] = (sketch.gained, sketch.lost, sketch.removed_lines, places)
    return frozenset((kind, feature) for kind, found in enumerate(kinds) for feature in found)


def _mean_similarity(patches: Sequence[Features]) -> Iterator[float]:
    """The mean cosine similarity to the others. Summing the vectors first keeps it linear."""
    total: dict[Hashable, float] = defaultdict(float)
    for patch in patches:
        for feature in patch:
            total[feature] += 1 / math.sqrt(len(patch))
    for patch in patches:
        with_itself = math.fsum(total[feature] for feature in patch) / math.sqrt(len(patch) or 1)
        yield max(with_itself - 1, 0) / max(len(patches) - 1, 1)


def _coverage(patches: Sequence[Features]) -> Iterator[float]:
    """The share of the common features that each patch has. A feature weighs more the more patches have it."""
    counts = Counter(feature for patch in patches for feature in patch)
    whole = sum((count - 1) ** 2 for count in counts.values()) or 1
    return (sum((counts[feature] - 1) ** 2 for feature in patch) / whole for patch in patches)
