"""Cross-validation: every patch is scored by weights that were fitted without its group."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress

from patchjudge.judge.builtin import BuiltinJudge
from patchjudge.judge.similarity import BASES
from patchjudge.judge.weights import FittedWeights, task_hash
from patchjudge.records.score import EvidenceLevel, Score, Verdict
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.validation import metrics
from patchjudge.validation.fitting.fit import fit
from patchjudge.validation.fitting.labels import Labels, ObservedExample
from patchjudge.validation.metrics import Figure

FOLDS = 10
Grouping = Callable[[Task], object]
HeldOutScore = Callable[[ObservedExample, str | None, bool | None], Score]
"""Scores an example, on a basis and with a test outcome if given, by the weights that did not see it."""
Measure = tuple[str, str]
"""What is measured, and how."""

GROUPINGS: dict[str, Grouping] = {
    "Unseen tasks": lambda task: int(task_hash(task.instance_id), 16) % FOLDS,
    "Unseen repository": lambda task: task.repo,
}


def table(labels: Labels, settings: Settings, prior: FittedWeights | None) -> str:
    """Every measure under each grouping, with its 95% interval, as Markdown."""
    columns = {name: cross_validate(labels, group_of, settings, prior) for name, group_of in GROUPINGS.items()}
    measures = dict.fromkeys(measure for figures in columns.values() for measure in figures)
    rows = [["Score", "Measure", *columns], ["---"] * (2 + len(columns))]
    rows += [[*measure, *(_cell(figures.get(measure)) for figures in columns.values())] for measure in measures]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(figure: Figure | None) -> str:
    if not figure or figure.value is None:
        return "-"
    return f"{figure.value:.3f}" + ("" if figure.low is None else f" ({figure.low:.2f} to {figure.high:.2f})")


def cross_validate(
    labels: Labels, group_of: Grouping, settings: Settings, prior: FittedWeights | None
) -> dict[Measure, Figure]:
    """Fit once without each group, and measure on that group. Empty when there is only one group."""
    graded, rated, proven, _ = labels
    groups = {group_of(each.example.task) for each in labels.everything}
    if len(groups) < 2:
        return {}

    def others(examples: Sequence[ObservedExample], group: object) -> list[ObservedExample]:
        return [each for each in examples if group_of(each.example.task) != group]

    judges = {
        group: BuiltinJudge(settings, fit(others(graded, group), others(rated, group), prior, others(proven, group)))
        for group in groups
    }

    def score(observed: ObservedExample, basis: str | None, passed: bool | None) -> Score:
        judge = judges[group_of(observed.example.task)]
        return judge.weigh(
            observed.by_basis[basis] if basis else observed.observation, observed.example.evidence(passed)
        )

    unchecked = [each for each in rated if not each.example.level]
    checked = [each for each in rated if each.example.level]
    return dict(
        chain(
            _on_outcomes(graded, score),
            _on_ratings("Ratings, tests passed", unchecked, True, score, settings),
            _on_ratings("Ratings, outcome hidden", unchecked, None, score, settings),
            _on_ratings(f"Ratings, the {len(checked):,} with checks", checked, True, score, settings),
            _on_proofs(proven, score),
        )
    )


def _on_outcomes(graded: Sequence[ObservedExample], score: HeldOutScore) -> Iterator[tuple[Measure, Figure]]:
    for basis in reversed(BASES):
        if having := [each for each in graded if basis in each.by_basis]:
            chances = [score(each, basis, None).p_resolved or 0.0 for each in having]
            of = f"p_resolved from {basis}"
            yield (of, "pooled AUC"), metrics.auc(chances, *_outcomes(having))
            yield (of, "within-task AUC"), metrics.within_task_auc(chances, *_outcomes(having))
            yield (of, "calibration error"), metrics.calibration_error(chances, *_outcomes(having))
    if graded:
        values = [score(each, None, None).value or 0.0 for each in graded]
        yield ("MergeScore, outcome hidden", "pooled AUC"), metrics.auc(values, *_outcomes(graded))


def _outcomes(graded: Sequence[ObservedExample]) -> tuple[list[bool], list[str]]:
    return [bool(each.example.resolved) for each in graded], [each.instance_id for each in graded]


def _on_ratings(
    of: str, rated: Sequence[ObservedExample], passed: bool | None, score: HeldOutScore, settings: Settings
) -> Iterator[tuple[Measure, Figure]]:
    if not rated:
        return
    ratings = [each.example.rating for each in rated if each.example.rating]
    tasks = [each.instance_id for each in rated]
    wanted = [rating.dimensions.weighted(settings.weights) for rating in ratings]
    kept = [rating.verdict is not Verdict.REWORK for rating in ratings]
    scores = [score(each, None, passed) for each in rated]
    values = [each.value or 0.0 for each in scores]
    yield (of, "Spearman"), metrics.spearman(values, wanted, tasks)
    yield (of, "AUC for rework"), metrics.auc(values, kept, tasks)
    rework = [not each for each in kept]
    tasks_of_rework = list(compress(tasks, rework))
    yield (
        (of, f"mean of the {sum(rework):,} rated rework"),
        metrics.mean(list(compress(values, rework)), tasks_of_rework),
    )
    if passed:  # With the outcome hidden, the verdict is `unverified` or `rework`, and no rating is the first.
        agree = [each.verdict is rating.verdict for each, rating in zip(scores, ratings, strict=True)]
        yield (of, "same verdict"), metrics.mean(agree, tasks)
        yield (of, "same verdict if rated rework"), metrics.mean(list(compress(agree, rework)), tasks_of_rework)


def _on_proofs(proven: Sequence[ObservedExample], score: HeldOutScore) -> Iterator[tuple[Measure, Figure]]:
    for level in EvidenceLevel:
        if having := [each for each in proven if (each.example.level or EvidenceLevel.TESTED) is level]:
            chances = [score(each, None, True).p_correct or 0.0 for each in having]
            known = [not each.example.wrong for each in having], [each.instance_id for each in having]
            of = f"p_correct, {len(having):,} {level}, {known[0].count(False):,} wrong"
            stands_for = [each.example.stands_for for each in having]
            yield (of, "pooled AUC"), metrics.auc(chances, *known)
            yield (of, "calibration error"), metrics.calibration_error(chances, *known, stands_for)
