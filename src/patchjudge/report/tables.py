"""The report's tables as plain cells, which the terminal, Markdown and the page each lay out."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from patchjudge.records.text import Table
from patchjudge.records.verification import Outcome
from patchjudge.report import formatting
from patchjudge.report.agent_stats import (
    COST,
    DIMENSIONS,
    MERGEABLE,
    P_RESOLVED,
    RESOLVED,
    SPENDING,
    STANDINGS,
    AgentStats,
    Counts,
    Measure,
    dimension,
)
from patchjudge.report.answer_searches import search_tables
from patchjudge.report.statistics import Estimate
from patchjudge.report.summary import Summary

AFTER_TESTS_CAPTION = (
    "A patch that passed the tests is shown wrong by running more code, is sent back for rework by reading it, needs a "
    "clean-up, or is mergeable. Unverified patches are on neither side."
)
_AFTER_TESTS = ("shown_wrong", "rework", "clean_up", "mergeable", "unverified")


def tables(summary: Summary) -> Iterator[Table]:
    """All that follows the leaderboard. A table with nothing known is left out."""
    agents = summary.agents
    if not agents:
        return
    yield from _after_tests(agents)
    yield from _dimensions(agents)
    yield from _at_k(agents, RESOLVED, "pass@k", "is resolved")
    yield from _at_k(agents, MERGEABLE, "merge@k", "is mergeable")
    yield from scorer_tables(agents)
    yield from _means(agents, "Cost and time", _spent(agents), SPENDING)
    if any(not stats[RESOLVED].known for stats in agents):
        yield from _means(agents, "Without tests", "The judge's estimate of the resolve rate.", [P_RESOLVED])
    yield _states(agents, "Patches", lambda counts: counts.patches)
    yield _states(agents, "Tests", lambda counts: counts.tests)
    ran = Counts.of(summary.attempts).what_ran
    yield _states(agents, "Verdicts", lambda counts: counts.verdicts, ran)
    yield from search_tables(agents)
    yield from _failures(agents)


def findings(summary: Summary) -> Iterator[Table]:
    for rubric, ranked in summary.rankings.items():
        counts = Counts.of([attempt for stats in ranked for attempt in stats.attempts])
        rows = [[rule, f"{count:,}", formatting.percent(count / counts.scored)] for rule, count in counts.commonest]
        if rows:
            caption = f"Among {formatting.plural(counts.scored, 'attempt')} scored by {rubric.judge}."
            yield Table("Commonest findings", caption, ["Rule", "Attempts", "Share"], rows)


def scorer_tables(agents: Sequence[AgentStats]) -> Iterator[Table]:
    return _means(agents, "Custom scorers", "", {m.name: m for each in agents for m in each.scorers}.values())


def after_tests(stats: AgentStats) -> dict[str, int | None]:
    """How many patches passed, and what became of them. A count is None if nothing ran that could show it."""
    passed, standings = stats.counts.tests[Outcome.PASSED], stats.counts.standings
    counts: dict[str, int | None] = {"passed": passed, **{name: standings[name] for name in _AFTER_TESTS}}
    if all(attempt.untested for attempt in stats.attempts):
        return dict.fromkeys(counts) | {"unverified": standings["unverified"]}
    if passed and not standings["shown_wrong"] and not any(attempt.checked for attempt in stats.attempts):
        counts["shown_wrong"] = None
    return counts


def _after_tests(agents: Sequence[AgentStats]) -> Iterator[Table]:
    if any(stats.counts.tests[Outcome.PASSED] for stats in agents):
        rows = [
            [stats.name, *("-" if count is None else f"{count:,}" for count in after_tests(stats).values())]
            for stats in agents
        ]
        header = ["Agent", "Passed", "Wrong", *(STANDINGS[name].title for name in _AFTER_TESTS[1:])]
        caption = f"{AFTER_TESTS_CAPTION} A dash means that nothing ran that could show it."
        yield Table("After the tests", caption, header, rows)


def _dimensions(agents: Sequence[AgentStats]) -> Iterator[Table]:
    measures = [dimension(name) for name in DIMENSIONS]

    def row(stats: AgentStats) -> list[str]:
        samples = [stats[measure].observed for measure in measures]
        first = stats[measures[0]]
        means = [f"{sample.mean:.1f}" if sample else "-" for sample in samples]
        return [stats.name, *means, f"{first.known:,} of {first.planned:,}"]

    if any(stats[measures[0]].known for stats in agents):
        header = ["Agent", "Correct", "Complete", "Quality", "Safe", "Ready", "Scored"]
        caption = "Correctness, completeness, code quality, non-regression risk and merge-readiness, where 10 is best."
        yield Table("Dimensions", caption, header, [row(stats) for stats in agents])


def _at_k(agents: Sequence[AgentStats], measure: Measure, title: str, event: str) -> Iterator[Table]:
    rows = [
        [stats.name, str(k), formatting.figure(each), formatting.span(each.interval, each.scale), f"{each.planned:,}"]
        for stats in agents
        for k, each in stats.at_k(measure).items()
    ]
    if rows:
        caption = f"The chance that at least one of k attempts {event}, over the tasks that have k attempts."
        yield Table(title, caption, ["Agent", "k", title, "95% interval", "Tasks"], rows)


def _means(agents: Sequence[AgentStats], title: str, caption: str, measures: Iterable[Measure]) -> Iterator[Table]:
    rows = [
        [stats.name, measure.title, *_mean(stats[measure])]
        for measure in measures
        for stats in agents
        if stats[measure].known
    ]
    if rows:
        yield Table(title, caption, ["Agent", "Measure", "Mean", "95% interval", "Known"], rows)


def _mean(estimate: Estimate) -> list[str]:
    return [
        formatting.figure(estimate),
        formatting.span(estimate.interval, None),
        f"{estimate.known:,} of {estimate.planned:,}",
    ]


def _spent(agents: Sequence[AgentStats]) -> str:
    costs = [stats[COST] for stats in agents]
    known, planned = sum(cost.known for cost in costs), sum(cost.planned for cost in costs)
    total = f"${sum(cost.total for cost in costs):,.2f} in all, known" if known else "Cost is known"
    return f"Per attempt. {total} for {known:,} of {formatting.plural(planned, 'attempt')}."


def _states(
    agents: Sequence[AgentStats], title: str, read: Callable[[Counts], dict[str, int]], caption: str = ""
) -> Table:
    tallies = [read(stats.counts) for stats in agents]
    states = [state for state in tallies[0] if any(tally[state] for tally in tallies)]
    rows = [
        [stats.name, *(f"{tally[state]:,}" for state in states), f"{stats.counts.planned:,}"]
        for stats, tally in zip(agents, tallies, strict=True)
    ]
    return Table(title, caption, ["Agent", *states, "Planned"], rows)


def _failures(agents: Sequence[AgentStats]) -> Iterator[Table]:
    failed = [
        [stats.name, owner, kind, f"{count:,}"]
        for stats in agents
        for owner, kinds in stats.counts.failures.items()
        for kind, count in kinds.items()
    ]
    if failed:
        caption = "Only the agent's own count against it. The rest leave a result missing."
        yield Table("Failures", caption, ["Agent", "Owner", "Kind", "Attempts"], failed)
    unscored = [
        [stats.name, reason, f"{count:,}"] for stats in agents for reason, count in stats.counts.unscored.items()
    ]
    if unscored:
        yield Table("Unscored", "", ["Agent", "Reason", "Attempts"], unscored)
