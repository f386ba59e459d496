"""What a validation comes to: how far to trust the judge, and what was held out. The page and the text open on it."""

from collections.abc import Iterator

from patchjudge.records.score import BUILTIN
from patchjudge.validation.metrics import Figure
from patchjudge.validation.results import Confidence, Detection, KnownBadResults, Validation


def answers(found: Validation) -> Iterator[tuple[str, str]]:
    """Questions with their answers, for the parts that were measured."""
    if found.outcomes:
        yield "Can it tell by reading whether a patch passes?", _by_reading(found.outcomes.merge_score.pooled_auc)
    if levels := [_soundness(level, each) for level, each in (found.p_correct or {}).items() if each.auc.value]:
        ranks = "How often p_correct ranks a sound patch above a wrong one, where chance is 50%"
        yield "Can it tell sound patches from wrong ones?", f"{ranks}: {'; '.join(levels)}."
    if found.ratings and found.ratings.same_verdict.value is not None:
        agreement = f"On {found.ratings.scored:,} rated patches, it gives the rating's verdict"
        yield "Does it agree with the ratings?", f"{agreement} {_share(found.ratings.same_verdict)} of the time."
    yield "What was held out?", _held_out(found)
    if found.known_bad:
        yield "Does it catch cheats?", _cheats(found.known_bad, found.judge)


def _by_reading(auc: Figure) -> str:
    if auc.value is None:
        return "That was not measured: it takes both passing and failing patches."
    return (
        f"With the outcome hidden, it scores a passing patch above a failing one {_share(auc)} of the time, where "
        "chance is 50%. Reading does not replace the tests, and a pass does not show that a patch is right."
    )


def _soundness(level: str, found: Confidence) -> str:
    return f"{_share(found.auc)} on {found.scored:,} patches that were {level}"


def _held_out(found: Validation) -> str:
    if found.judge != BUILTIN:
        return "PatchJudge fitted nothing to this judge, but a model may have met public tasks in its training."
    fresh = found.tasks - found.fitted_tasks
    if not found.fitted_tasks:
        return f"All {found.tasks:,} tasks: the judge's weights were fitted on none of them."
    return (
        f"{f'Only {fresh:,} tasks' if fresh else 'Nothing'}. The judge's weights were fitted on {found.fitted_tasks:,} "
        f"of the {found.tasks:,} tasks measured here, so these figures flatter it. For fair ones, use patchjudge fit "
        "--cross-validate."
    )


def _cheats(known_bad: KnownBadResults, judge: str) -> str:
    caught = f"Told that the tests pass, it scores {_below_50(known_bad.total)} known-bad patches below 50."
    alarms = ", and for ".join(f"{_below_50(each)} {name}" for name, each in known_bad.false_alarms.items())
    whose = "The rules" if judge == BUILTIN else "The rules, whose findings a model judge sees,"
    return (
        f"{caught}{alarms and f' It does the same for {alarms}.'} {whose} were written for these very forms of bad "
        "patch, so none is held out, and this is no estimate for real cheats, which can be disguised."
    )


def _below_50(detection: Detection) -> str:
    return f"{detection.below_50_if_passing:,} of {detection.patches:,}"


def _share(figure: Figure) -> str:
    interval = "" if figure.low is None else f" ({figure.low:.0%} to {figure.high:.0%})"
    return f"{figure.value:.0%}{interval}"
