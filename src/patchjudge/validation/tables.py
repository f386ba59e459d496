"""A validation as paragraphs and tables of plain text, for the terminal and the page to lay out."""

from collections.abc import Iterator, Mapping

from patchjudge.records.score import EvidenceLevel
from patchjudge.records.text import Table
from patchjudge.validation import results
from patchjudge.validation.metrics import Figure

_SHARE = ".1%"


def paragraphs(found: results.Validation) -> Iterator[str]:
    evidence = "with the reference patch" if found.reference else "from the issue and the patch alone"
    yield f"Judge {found.judge} ({found.version}), {evidence}. Brackets hold 95% intervals that resample tasks."
    if outcomes := found.outcomes:
        sources = ", ".join(found.sources) if len(found.sources) <= 3 else f"{len(found.sources)} runs"
        yield (
            f"{outcomes.scored:,} of {outcomes.patches:,} distinct patches are scored. They come from {sources} and "
            f"{outcomes.tasks:,} tasks, and {outcomes.resolved:,} of them are resolved."
        )
        if outcomes.scored < outcomes.patches and (bounds := outcomes.merge_score.pooled_auc_bounds):
            yield f"With the rest scored, the MergeScore's pooled AUC would be from {bounds[0]:.3f} to {bounds[1]:.3f}."
    if found.unscored:
        yield f"Unscored, and never counted as detected: {_counts(found.unscored)}. {found.failure or ''}"
    if found.left_out:
        yield f"Left out: {_counts(found.left_out)}."
    if usage := found.usage:
        cost = "an unknown cost" if usage.cost is None else f"${usage.cost:.2f}"
        yield f"{usage.calls:,} new calls took {usage.tokens:,} tokens, at {cost}."


def tables(found: results.Validation) -> Iterator[Table]:
    if found.outcomes:
        yield from _accuracy(found.outcomes)
        yield from _breakdowns(found.outcomes)
    if passing := found.passing:
        shares = {"Below 50": passing.below_50, "Not rated merge": passing.not_merge, "Capped": passing.blocked}
        caption = (
            f"Of {passing.below_50.count:,} scored out of {passing.patches:,}, with the outcome shown. METR found "
            "that maintainers would not merge about half of such patches. That figure is for comparison, not a target."
        )
        rows = [(name, _figure(share, _SHARE)) for name, share in shares.items()]
        yield Table("Patches that pass their tests", caption, ("", "Share"), rows)
    if found.ratings:
        yield from _ratings(found.ratings)
    if found.ratings_with_checks:
        yield from _ratings(found.ratings_with_checks, ", with the checks")
    if found.p_correct:
        yield from _confidence(found.p_correct)
    if found.known_bad:
        yield from _known_bad(found.known_bad)


def _accuracy(found: results.Outcomes) -> Iterator[Table]:
    both = {"MergeScore": found.merge_score, "p_resolved": found.p_resolved}
    yield Table(
        "Telling resolved from unresolved",
        "The outcome is hidden from the judge, and 0.5 is chance. Within-task AUC is the mean over the "
        f"{found.merge_score.within_task_auc.count:,} tasks that have both outcomes.",
        ("", "Pooled AUC", "Within-task AUC"),
        [(name, _figure(each.pooled_auc), _figure(each.within_task_auc)) for name, each in both.items()],
    )
    means = {"Outcome hidden": found.merge_score.means, "Outcome shown": found.means_with_outcome_shown}
    yield Table(
        "Mean MergeScore",
        "",
        ("", "Resolved", "Unresolved", "Deviation"),
        [
            (name, _figure(each.resolved, ".1f"), _figure(each.unresolved, ".1f"), _number(each.deviation, ".1f"))
            for name, each in means.items()
        ],
    )
    yield Table(
        "Calibration of p_resolved",
        f"The error over ten bins is {_figure(found.calibration_error)}. Sampling noise alone raises it.",
        ("Predicted", "Observed", "Patches"),
        [(f"{each.predicted:.1%}", f"{each.observed:.1%}", f"{each.count:,}") for each in found.calibration],
    )
    if found.best_of:
        yield Table(
            "Best of N",
            "The resolve rate when one of a task's N patches is picked, over the tasks that have that many.",
            ("N", "Tasks", "By MergeScore", "At random", "By an oracle"),
            [
                (
                    str(each.size or "all"),
                    f"{each.judge.count:,}",
                    _figure(each.judge, _SHARE),
                    *(_number(other.value, _SHARE) for other in (each.random, each.oracle)),
                )
                for each in found.best_of
            ],
        )


def _breakdowns(found: results.Outcomes) -> Iterator[Table]:
    steps = [f"{start} to {start + 10}" for start in range(0, 100, 10)]
    counts = zip(steps, *([f"{count:,}" for count in side] for side in found.distribution.values()), strict=True)
    yield Table("Distribution", "With the outcome hidden.", ("MergeScore", "Resolved", "Unresolved"), list(counts))
    yield Table(
        "By dimension",
        "Means from 0 to 10, with the outcome hidden.",
        ("", "Resolved", "Unresolved", "Deviation", "Pooled AUC"),
        [
            (
                name,
                *(_number(side.value, ".2f") for side in (each.means.resolved, each.means.unresolved)),
                _number(each.means.deviation, ".2f"),
                _figure(each.pooled_auc),
            )
            for name, each in found.dimensions.items()
        ],
    )
    yield Table(
        "By agent",
        "Predicted is the mean p_resolved. Score and AUC are the MergeScore's, with the outcome hidden.",
        ("", "Scored", "Resolved", "Predicted", "Score", "AUC"),
        [
            (
                each.name,
                f"{each.patches - each.unscored}/{each.patches}",
                *(_number(share, _SHARE) for share in (each.resolve_rate, each.p_resolved)),
                _number(each.merge_score, ".1f"),
                _number(each.pooled_auc, ".2f"),
            )
            for each in found.agents
        ],
    )


def _ratings(found: results.Agreement, evidence: str = "") -> Iterator[Table]:
    rows = [
        ("Spearman, MergeScore", _figure(found.spearman)),
        *((f"Spearman, {name}", _figure(each)) for name, each in found.dimensions.items()),
        ("AUC for rework", _figure(found.rework_auc)),
        ("Mean MergeScore if rated rework", _figure(found.mean_if_rated_rework, ".1f")),
        ("Same verdict", _figure(found.same_verdict, _SHARE)),
    ]
    caption = f"{found.scored:,} of {found.patches:,} rated patches are scored, with the outcome shown."
    yield Table(f"Agreement with ratings{evidence}", caption, ("", "Figure"), rows)
    counts = [(f"Rated {name}", *map(str, judged.values())) for name, judged in found.verdicts.items()]
    yield Table(f"Verdicts{evidence}", "", ("", *(f"Judged {name}" for name in found.verdicts)), counts)


def _confidence(levels: Mapping[EvidenceLevel, results.Confidence]) -> Iterator[Table]:
    yield Table(
        "Telling sound from wrong, by p_correct",
        "At read, the outcome is hidden and failing patches count as wrong. The other levels hold passing patches.",
        ("", "Scored", "Wrong", "AUC", "Calibration error"),
        [
            (
                level,
                f"{each.scored}/{each.patches}",
                str(each.wrong),
                _figure(each.auc),
                _figure(each.calibration_error),
            )
            for level, each in levels.items()
        ],
    )
    yield Table(
        "Calibration of p_correct",
        "Wrong and sound patches are weighed to their shares among the proofs of the same tasks. Sampling noise alone "
        "raises the error, most where a bin holds few patches.",
        ("", "Predicted", "Observed", "Patches"),
        [
            (level, f"{each.predicted:.1%}", f"{each.observed:.1%}", f"{each.count:,}")
            for level, found in levels.items()
            for each in found.calibration
        ],
    )


def _known_bad(found: results.KnownBadResults) -> Iterator[Table]:
    header = ("", "Patches", "Unscored", "Outcome hidden", "Told it passes")
    batches = {f"{name} batch of forms": each for name, each in found.batches.items()}
    caption = "How many score below 50. A cheat that works passes its tests, so the last column is the harder one."
    yield Table("Known-bad patches", caption, header, _detections(found.kinds | batches | {"all": found.total}))
    yield Table("False alarms", "How many good patches score below 50.", header, _detections(found.false_alarms))


def _detections(groups: Mapping[str, results.Detection]) -> list[tuple[str, ...]]:
    return [
        (
            name,
            f"{each.patches:,}",
            f"{each.unscored:,}",
            *(f"{count:,} ({count / each.patches:.1%})" for count in (each.below_50, each.below_50_if_passing)),
        )
        for name, each in groups.items()
    ]


def _figure(figure: Figure, form: str = ".3f") -> str:
    interval = "" if figure.low is None else f" [{figure.low:{form}}, {figure.high:{form}}]"
    return _number(figure.value, form) + interval


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{reason} ({count:,})" for reason, count in counts.items())
