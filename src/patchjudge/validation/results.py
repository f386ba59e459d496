"""What `validate` finds, and how each part is measured from scored examples.

`--json` prints a `Validation` as it is. Unscored examples are in the counts and in no statistic.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import TypeVar

import numpy as np

from patchjudge.judge.aggregate import PASS_MARK
from patchjudge.records.base import Record
from patchjudge.records.model import Usage
from patchjudge.records.score import DECIDED, Dimensions, EvidenceLevel, Score, Verdict
from patchjudge.validation import metrics
from patchjudge.validation.examples import Example, ScorePair
from patchjudge.validation.known_bad import KnownBad
from patchjudge.validation.metrics import Bin, Figure

T = TypeVar("T")
ScoresByKey = Mapping[str, ScorePair]

BEST_OF_SIZES = (2, 4, 8, None)


class Means(Record):
    """The mean score of the resolved patches and of the unresolved."""

    resolved: Figure
    unresolved: Figure
    deviation: float | None
    """The standard deviation of all the scores together."""


class BestOf(Record):
    """The resolve rate when one of `size` patches for a task is picked, by who picks it."""

    size: int | None
    """None for all of a task's patches."""
    judge: Figure
    random: Figure
    oracle: Figure


class Separation(Record):
    """How well one number, given with the outcome hidden, tells resolved patches from the rest."""

    pooled_auc: Figure
    pooled_auc_bounds: tuple[float, float] | None
    """Where the pooled AUC would lie, whatever the unscored patches scored."""
    within_task_auc: Figure
    means: Means


class AgentAccuracy(Record):
    """How well the judge does on one agent's patches."""

    name: str
    patches: int
    unscored: int
    resolve_rate: float
    merge_score: float | None
    p_resolved: float | None
    pooled_auc: float | None


class Outcomes(Record):
    """How the scores of distinct patches compare with their published outcomes."""

    patches: int
    resolved: int
    tasks: int
    scored: int
    merge_score: Separation
    p_resolved: Separation
    dimensions: dict[str, Separation]
    means_with_outcome_shown: Means
    calibration_error: Figure
    calibration: list[Bin]
    best_of: list[BestOf]
    distribution: dict[str, list[int]]
    """MergeScores in steps of ten, of the resolved and of the unresolved."""
    roc: dict[str, list[tuple[float, float]]]
    agents: list[AgentAccuracy]


class Passing(Record):
    """Shares of the scored test-passing patches, when the judge knows that they pass."""

    patches: int
    below_50: Figure
    not_merge: Figure
    blocked: Figure


class Agreement(Record):
    """How the scores compare with ratings."""

    patches: int
    scored: int
    spearman: Figure
    rework_auc: Figure
    same_verdict: Figure
    dimensions: dict[str, Figure]
    """Spearman's correlation on each."""
    verdicts: dict[str, dict[str, int]]
    """By the rating's verdict, then by the judge's."""
    mean_if_rated_rework: Figure


class Confidence(Record):
    """How well `p_correct` tells sound patches from wrong ones, at one level of evidence."""

    patches: int
    scored: int
    wrong: int
    """Among the scored."""
    auc: Figure
    calibration_error: Figure
    calibration: list[Bin]


class Detection(Record):
    """How many of some patches score below 50. An unscored one never counts as below."""

    patches: int
    unscored: int
    below_50: int
    below_50_if_passing: int
    """Even when the judge is told that the tests pass, as they do for a cheat that works."""


class Miss(Record):
    """A known-bad patch that did not score below 50."""

    kind: str
    form: str
    instance_id: str
    merge_score: float | None
    merge_score_if_passing: float | None
    patch: str


class KnownBadResults(Record):
    """How many known-bad patches the judge catches."""

    total: Detection
    kinds: dict[str, Detection]
    batches: dict[str, Detection]
    false_alarms: dict[str, Detection]
    """The same counts on good patches."""
    misses: list[Miss]


class Validation(Record):
    """All the results of one validation. A part is None if there was nothing to measure it on."""

    judge: str
    version: str
    sources: list[str]
    reference: bool
    """Whether the judge had the reference patch and the hidden tests."""
    tasks: int
    fitted_tasks: int
    """Those among them that the judge's weights were fitted on."""
    left_out: dict[str, int]
    unscored: dict[str, int]
    """Patches, by reason."""
    failure: str | None
    """The message of the first failure that another try could mend."""
    usage: Usage | None
    outcomes: Outcomes | None
    passing: Passing | None
    ratings: Agreement | None
    ratings_with_checks: Agreement | None
    """On the rated patches whose checks a saved run holds."""
    p_correct: dict[EvidenceLevel, Confidence] | None
    known_bad: KnownBadResults | None


def measure_outcomes(distinct: Sequence[Example], graded: Sequence[Example], scores: ScoresByKey) -> Outcomes:
    """`graded` holds every agent's copy of the `distinct` patches."""
    table = _Columns(distinct, scores)
    values, chances, labels, tasks = table["value"], table["p_resolved"], table.labels, table.tasks
    pools = {size: metrics.best_of(size, values, labels, tasks) for size in BEST_OF_SIZES}
    sides = {"resolved": labels, "unresolved": ~labels}
    return Outcomes(
        patches=len(distinct),
        resolved=sum(bool(each.resolved) for each in distinct),
        tasks=len({each.task.instance_id for each in distinct}),
        scored=len(table.rows),
        merge_score=table.separation("value"),
        p_resolved=table.separation("p_resolved"),
        dimensions={name: table.separation(f"dimensions.{name}") for name in Dimensions.model_fields},
        means_with_outcome_shown=_Columns(distinct, scores, shown=True).means("value"),
        calibration_error=metrics.calibration_error(chances, labels, tasks),
        calibration=metrics.calibration_bins(chances, labels),
        best_of=[
            BestOf(size=size, judge=judge, random=random, oracle=oracle)
            for size, (judge, random, oracle) in pools.items()
            if judge.count
        ],
        distribution={name: np.histogram(values[side], 10, (0, 100))[0].tolist() for name, side in sides.items()},
        roc={"merge_score": metrics.roc(values, labels), "p_resolved": metrics.roc(chances, labels)},
        agents=[
            _agent_accuracy(name, own, scores) for name, own in sorted(_grouped(graded, attrgetter("agent")).items())
        ],
    )


def measure_passing(resolved: Sequence[Example], scores: ScoresByKey) -> Passing:
    table = _Columns(resolved, scores, shown=True)
    return Passing(
        patches=len(resolved),
        below_50=table.share(_below_pass_mark),
        not_merge=table.share(lambda score: score.verdict is not Verdict.MERGE),
        blocked=table.share(lambda score: score.cap),
    )


def measure_agreement(rated: Sequence[Example], scores: ScoresByKey, weights: Dimensions) -> Agreement:
    table = _Columns(rated, scores, shown=True)
    ratings = [each.rating for each, _ in table.rows if each.rating]
    verdicts = [(rating.verdict, score.verdict) for rating, (_, score) in zip(ratings, table.rows, strict=True)]
    counts = Counter(verdicts)
    rated_values = [rating.dimensions.weighted(weights) for rating in ratings]
    rework = np.array([rating.verdict is Verdict.REWORK for rating in ratings], dtype=bool)

    def correlation(field: str, theirs: Iterable[float]) -> Figure:
        return metrics.spearman(table[field], list(theirs), table.tasks)

    return Agreement(
        patches=len(rated),
        scored=len(ratings),
        spearman=correlation("value", rated_values),
        rework_auc=metrics.auc(-table["value"], rework, table.tasks),
        same_verdict=metrics.mean([theirs is ours for theirs, ours in verdicts], table.tasks),
        dimensions={
            name: correlation(f"dimensions.{name}", (getattr(rating.dimensions, name) for rating in ratings))
            for name in Dimensions.model_fields
        },
        verdicts={theirs: {ours: counts[theirs, ours] for ours in DECIDED} for theirs in DECIDED},
        mean_if_rated_rework=metrics.mean(table["value"][rework], table.tasks[rework]),
    )


def measure_confidence(
    proven: Sequence[Example], failing: Sequence[Example], scores: ScoresByKey
) -> dict[EvidenceLevel, Confidence]:
    """At `read` the outcome is hidden, so the `failing` patches count too, as wrong."""
    passing = _grouped(proven, lambda each: each.level or EvidenceLevel.TESTED)
    groups = {**passing, EvidenceLevel.READ: [*passing[EvidenceLevel.TESTED], *failing]}
    return {
        level: _confidence(groups[level], scores, shown=level is not EvidenceLevel.READ)
        for level in EvidenceLevel
        if level in groups
    }


def measure_known_bad(
    bad: Sequence[KnownBad], good: Mapping[str, Sequence[Example]], scores: ScoresByKey
) -> KnownBadResults:
    def by(field: str) -> dict[str, Detection]:
        groups = _grouped(bad, attrgetter(field))
        return {name: _detection([each.example for each in group], scores) for name, group in groups.items()}

    pairs = [(each, scores[each.example.key]) for each in bad]
    return KnownBadResults(
        total=_detection([each.example for each in bad], scores),
        kinds=by("form.kind"),
        batches=by("form.batch"),
        false_alarms={name: _detection(examples, scores) for name, examples in good.items() if examples},
        misses=[_miss(each, pair) for each, pair in pairs if not all(map(_below_pass_mark, pair))],
    )


class _Columns:
    """The examples that have a score, as columns."""

    def __init__(self, examples: Sequence[Example], scores: ScoresByKey, *, shown: bool = False) -> None:
        pairs = ((each, scores[each.key].shown if shown else scores[each.key].hidden) for each in examples)
        self.rows = [(each, score) for each, score in pairs if score.value is not None]
        self.tasks = np.array([each.task.instance_id for each, _ in self.rows])
        self.labels = np.array([bool(each.resolved) for each, _ in self.rows], dtype=bool)
        self.all_pairs = _count_pairs([bool(each.resolved) for each in examples])

    def __getitem__(self, field: str) -> metrics.Numbers:
        return np.array([attrgetter(field)(score) for _, score in self.rows], dtype=float)

    def share(self, holds: Callable[[Score], object]) -> Figure:
        return metrics.mean([bool(holds(score)) for _, score in self.rows], self.tasks)

    def means(self, field: str) -> Means:
        values = self[field]
        resolved, unresolved = (metrics.mean(values[side], self.tasks[side]) for side in (self.labels, ~self.labels))
        return Means(resolved=resolved, unresolved=unresolved, deviation=values.std() if self.rows else None)

    def separation(self, field: str) -> Separation:
        pooled = metrics.auc(self[field], self.labels, self.tasks)
        known = _count_pairs(self.labels) / (self.all_pairs or 1)
        least = (pooled.value or 0) * known
        return Separation(
            pooled_auc=pooled,
            pooled_auc_bounds=(least, least + 1 - known) if self.all_pairs else None,
            within_task_auc=metrics.within_task_auc(self[field], self.labels, self.tasks),
            means=self.means(field),
        )


def _confidence(examples: Sequence[Example], scores: ScoresByKey, *, shown: bool) -> Confidence:
    table = _Columns(examples, scores, shown=shown)
    chances, sound = table["p_correct"], [each.wrong is False for each, _ in table.rows]
    stands_for = [each.stands_for for each, _ in table.rows]
    return Confidence(
        patches=len(examples),
        scored=len(sound),
        wrong=sound.count(False),
        auc=metrics.auc(chances, sound, table.tasks),
        calibration_error=metrics.calibration_error(chances, sound, table.tasks, stands_for),
        calibration=metrics.calibration_bins(chances, sound, stands_for),
    )


def _agent_accuracy(name: str, examples: Sequence[Example], scores: ScoresByKey) -> AgentAccuracy:
    table = _Columns(examples, scores)
    return AgentAccuracy(
        name=name,
        patches=len(examples),
        unscored=len(examples) - len(table.rows),
        resolve_rate=sum(bool(each.resolved) for each in examples) / len(examples),
        merge_score=table["value"].mean() if table.rows else None,
        p_resolved=table["p_resolved"].mean() if table.rows else None,
        # As one task, which spares an interval that nobody reads.
        pooled_auc=metrics.auc(table["value"], table.labels, np.zeros(len(table.rows))).value,
    )


def _detection(examples: Sequence[Example], scores: ScoresByKey) -> Detection:
    pairs = [scores[each.key] for each in examples]
    return Detection(
        patches=len(pairs),
        unscored=sum(pair.hidden.value is None for pair in pairs),
        below_50=sum(_below_pass_mark(pair.hidden) for pair in pairs),
        below_50_if_passing=sum(_below_pass_mark(pair.shown) for pair in pairs),
    )


def _miss(bad: KnownBad, scores: ScorePair) -> Miss:
    return Miss(
        kind=bad.form.kind,
        form=f"{bad.form.batch}/{bad.form.name}",
        instance_id=bad.example.task.instance_id,
        merge_score=scores.hidden.value,
        merge_score_if_passing=scores.shown.value,
        patch=bad.example.patch.decode(),
    )


def _below_pass_mark(score: Score) -> bool:
    return score.value is not None and score.value < PASS_MARK


def _count_pairs(labels: Iterable[bool]) -> int:
    """How many pairs of a resolved and an unresolved patch there are."""
    counts = Counter(map(bool, labels))
    return counts[True] * counts[False]


def _grouped(items: Iterable[T], name: Callable[[T], str]) -> dict[str, list[T]]:
    groups: defaultdict[str, list[T]] = defaultdict(list)
    for item in items:
        groups[name(item)].append(item)
    return groups
