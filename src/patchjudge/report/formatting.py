"""Numbers, estimates and counts as text. An estimate shows its denominator, and bounds where results are missing."""

from collections.abc import Mapping

from patchjudge.report.agent_stats import Counts, Measure
from patchjudge.report.statistics import RATE, Estimate, Range

LEADERBOARD_CAPTION = (
    "Resolved: the tests show a fix. Mergeable: the verdict is merge, with no clean-up. Intervals are 95% and "
    "clustered by task. A range in place of a figure is its bounds, whatever the missing or unverified results are."
)
DIFFERENCES_CAPTION = (
    "First minus second, paired by task, with a 95% interval. “Probably” marks a gap that could be chance once the "
    "number of pairs is allowed for."
)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


def shorten(name: str, room: int) -> str:
    """Cut out the middle of a long name, since agents' names tend to differ at their ends."""
    return name if len(name) <= room else f"{name[: room // 2]}…{name[room // 2 - room + 1 :]}"


def clip(text: str, limit: int, gap: str = "\n") -> str:
    """Leave out the middle of a long text, and say so."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}{gap}[{len(text) - limit:,} characters left out]{gap}{text[-limit // 2 :]}"


def percent(rate: float) -> str:
    """A percentage that is rounded to 0% or 100% only when it is exactly that."""
    shown = min(max(rate, 0.001), 0.999) if 1e-9 < rate < 1 - 1e-9 else abs(rate)
    return f"{shown * 100:.1f}".removesuffix(".0") + "%"


def points(scale: Range | None) -> int:
    """How many points one unit is: rates are spoken of in percentage points."""
    return 100 if scale == RATE else 1


def number(value: float, scale: Range | None) -> str:
    if scale == RATE:
        return percent(value)
    return f"{value:z,.{1 if scale or abs(value) >= 10 else 3}f}"


def denominator(estimate: Estimate, measure: Measure) -> str:
    """What a figure rests on. "N of M" always counts successes, so that "tested" cannot be read as "solved"."""
    if not (estimate.known or estimate.unverified):
        return f"not {measure.known_as}"
    missing = estimate.planned - estimate.known
    if measure.scale != RATE:
        known = f"{estimate.known:,} {measure.known_as}"
        return f"{known}, {missing:,} not" if missing else f"all {known}"
    counted = f"{round(estimate.total):,} of {estimate.planned:,}"
    why = {0: f"not {measure.known_as}", missing: "unverified"}.get(estimate.unverified, "unknown")
    return f"{counted}, {missing:,} {why}" if missing else counted


def figure(estimate: Estimate) -> str:
    """The mean or the bounds, for a place where the denominator stands beside it."""
    if estimate.observed and (estimate.complete or estimate.bounds is None):
        return number(estimate.observed.mean, estimate.scale)
    return span(estimate.bounds, estimate.scale) if estimate.known or estimate.unverified else "-"


def span(ends: Range | None, scale: Range | None) -> str:
    """A range as `low to high`, or one number if both ends read the same."""
    return " to ".join(dict.fromkeys(number(end, scale) for end in ends)) if ends else "-"


def headline(estimate: Estimate, measure: Measure) -> str:
    """An estimate in full: its count or mean, and its standard error or bounds."""
    observed, counted = estimate.observed, denominator(estimate, measure)
    if estimate.bounds and not estimate.complete and (observed or estimate.unverified):
        low, high = (number(end, measure.scale) for end in estimate.bounds)
        return f"between {low} and {high} ({counted})"
    if observed is None:
        return counted
    digits = 3 if measure.scale in (RATE, None) else 1
    mean = f"{observed.mean:,.{digits}f}"
    if observed.standard_error is not None:
        mean += f", standard error {observed.standard_error:,.{digits}f}"
    if measure.scale == RATE:
        return f"{counted}, {percent(observed.mean)} ({mean})"
    return f"mean {mean} ({counted})"


def states(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)


def verdicts(counts: Counts) -> str:
    return states(counts.verdicts) + (f" ({states(counts.unscored)})" if counts.unscored else "")


def failures(counts: Counts) -> str:
    return "; ".join(f"{owner}: {states(kinds)}" for owner, kinds in counts.failures.items() if kinds)
