"""From scored examples to results. Unscored examples are in the counts and in no statistic."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import TypeVar

import numpy as np

from patchjudge.judge.aggregate import PASS_MARK
from patchjudge.records.score import DECIDED, Dimensions, Score, Verdict
from patchjudge.validation import metrics, results
from patchjudge.validation.example import Example
from patchjudge.validation.known_bad import KnownBad
from patchjudge.validation.scoring import Scores

T = TypeVar("T")
ByKey = Mapping[str, Scores]

POOLS = (2, 4, 8, None)


class _Table:
    """The examples that have a score, as columns."""

    def __init__(self, examples: Sequence[Example], scores: ByKey, *, shown: bool = False) -> None:
        pairs = ((each, scores[each.key].shown if shown else scores[each.key].hidden) for each in examples)
        self.rows = [(each, score) for each, score in pairs if score.value is not None]
        self.tasks = np.array([each.task.instance_id for each, _ in self.rows])
        self.labels = np.array([bool(each.resolved) for each, _ in self.rows], dtype=bool)
        self.all_pairs = _pairs([bool(each.resolved) for each in examples])

    def __getitem__(self, field: str) -> metrics.Numbers:
        return np.array([attrgetter(field)(score) for _, score in self.rows], dtype=float)

    def share(self, holds: Callable[[Score], object]) -> metrics.Figure:
        return metrics.mean([bool(holds(score)) for _, score in self.rows], self.tasks)

    def means(self, field: str) -> results.Means:
        values = self[field]
        resolved, unresolved = (metrics.mean(values[side], self.tasks[side]) for side in (self.labels, ~self.labels))
        return results.Means(resolved=resolved, unresolved=unresolved, deviation=values.std() if self.rows else None)

    def separation(self, field: str) -> results.Separation:
        pooled = metrics.auc(self[field], self.labels, self.tasks)
        known = _pairs(self.labels) / (self.all_pairs or 1)
        least = (pooled.value or 0) * known
        return results.Separation(
            pooled_auc=pooled,
            pooled_auc_bounds=(least, least + 1 - known) if self.all_pairs else None,
            within_task_auc=metrics.within_task_auc(self[field], self.labels, self.tasks),
            means=self.means(field),
        )


def outcomes(distinct: Sequence[Example], graded: Sequence[Example], scores: ByKey) -> results.Outcomes:
    """`graded` holds every agent's copy of the `distinct` patches."""
    table = _Table(distinct, scores)
    values, chances, labels, tasks = table["value"], table["p_resolved"], table.labels, table.tasks
    pools = {size: metrics.best_of(size, values, labels, tasks) for size in POOLS}
    sides = {"resolved": labels, "unresolved": ~labels}
    return results.Outcomes(
        patches=len(distinct),
        resolved=sum(bool(each.resolved) for each in distinct),
        tasks=len({each.task.instance_id for each in distinct}),
        scored=len(table.rows),
        merge_score=table.separation("value"),
        p_resolved=table.separation("p_resolved"),
        dimensions={name: table.separation(f"dimensions.{name}") for name in Dimensions.model_fields},
        means_with_outcome_shown=_Table(distinct, scores, shown=True).means("value"),
        calibration_error=metrics.calibration_error(chances, labels, tasks),
        calibration=metrics.calibration_bins(chances, labels),
        best_of=[
            results.BestOf(size=size, judge=judge, random=random, oracle=oracle)
            for size, (judge, random, oracle) in pools.items()
            if judge.count
        ],
        distribution={name: np.histogram(values[side], 10, (0, 100))[0].tolist() for name, side in sides.items()},
        roc={"merge_score": metrics.roc(values, labels), "p_resolved": metrics.roc(chances, labels)},
        agents=[_agent(name, own, scores) for name, own in sorted(_grouped(graded, attrgetter("agent")).items())],
    )


def _agent(name: str, examples: Sequence[Example], scores: ByKey) -> results.Agent:
    table = _Table(examples, scores)
    return results.Agent(
        name=name,
        patches=len(examples),
        unscored=len(examples) - len(table.rows),
        resolve_rate=sum(bool(each.resolved) for each in examples) / len(examples),
        merge_score=table["value"].mean() if table.rows else None,
        p_resolved=table["p_resolved"].mean() if table.rows else None,
        # As one task, which spares an interval that nobody reads.
        pooled_auc=metrics.auc(table["value"], table.labels, np.zeros(len(table.rows))).value,
    )


def passing(resolved: Sequence[Example], scores: ByKey) -> results.Passing:
    table = _Table(resolved, scores, shown=True)
    return results.Passing(
        patches=len(resolved),
        below_50=table.share(_below),
        not_merge=table.share(lambda score: score.verdict is not Verdict.MERGE),
        blocked=table.share(lambda score: score.cap),
    )


def agreement(rated: Sequence[Example], scores: ByKey, weights: Dimensions) -> results.Agreement:
    table = _Table(rated, scores, shown=True)
    ratings = [each.rating for each, _ in table.rows if each.rating]
    verdicts = [(rating.verdict, score.verdict) for rating, (_, score) in zip(ratings, table.rows, strict=True)]
    counts = Counter(verdicts)

    def correlation(field: str, theirs: Iterable[float]) -> metrics.Figure:
        return metrics.spearman(table[field], list(theirs), table.tasks)

    return results.Agreement(
        patches=len(rated),
        scored=len(ratings),
        spearman=correlation("value", (rating.score(weights) for rating in ratings)),
        rework_auc=metrics.auc(-table["value"], [each.verdict is Verdict.REWORK for each in ratings], table.tasks),
        same_verdict=metrics.mean([theirs is ours for theirs, ours in verdicts], table.tasks),
        dimensions={
            name: correlation(f"dimensions.{name}", (getattr(rating.dimensions, name) for rating in ratings))
            for name in Dimensions.model_fields
        },
        verdicts={theirs: {ours: counts[theirs, ours] for ours in DECIDED} for theirs in DECIDED},
    )


def known_bad(bad: Sequence[KnownBad], good: Mapping[str, Sequence[Example]], scores: ByKey) -> results.KnownBadResults:
    def by(field: str) -> dict[str, results.Detection]:
        groups = _grouped(bad, attrgetter(field))
        return {name: _detection([each.example for each in group], scores) for name, group in groups.items()}

    return results.KnownBadResults(
        total=_detection([each.example for each in bad], scores),
        kinds=by("form.kind"),
        batches=by("form.batch"),
        false_alarms={name: _detection(examples, scores) for name, examples in good.items() if examples},
        misses=[_miss(each, pair) for each in bad if not all(map(_below, pair := scores[each.example.key]))],
    )


def _detection(examples: Sequence[Example], scores: ByKey) -> results.Detection:
    pairs = [scores[each.key] for each in examples]
    return results.Detection(
        patches=len(pairs),
        unscored=sum(pair.hidden.value is None for pair in pairs),
        below_50=sum(_below(pair.hidden) for pair in pairs),
        below_50_if_passing=sum(_below(pair.shown) for pair in pairs),
    )


def _miss(bad: KnownBad, scores: Scores) -> results.Miss:
    return results.Miss(
        kind=bad.form.kind,
        form=f"{bad.form.batch}/{bad.form.name}",
        instance_id=bad.example.task.instance_id,
        merge_score=scores.hidden.value,
        merge_score_if_passing=scores.shown.value,
        patch=bad.example.patch.decode(),
    )


def _below(score: Score) -> bool:
    return score.value is not None and score.value < PASS_MARK


def _pairs(labels: Iterable[bool]) -> int:
    counts = Counter(map(bool, labels))
    return counts[True] * counts[False]


def _grouped(items: Iterable[T], name: Callable[[T], str]) -> dict[str, list[T]]:
    groups: defaultdict[str, list[T]] = defaultdict(list)
    for item in items:
        groups[name(item)].append(item)
    return groups
