"""One agent's results."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from patchjudge.records.errors import Owner
from patchjudge.records.evidence import in_total
from patchjudge.records.score import Verdict
from patchjudge.records.verification import Outcome
from patchjudge.report.marks import DIMENSIONS, PENDING, UNSCORED, Mark, Rubric
from patchjudge.report.statistics import RATE, Estimate, Range, Values, estimate, pass_at_k


class Measure(NamedTuple):
    name: str
    title: str
    read: Callable[[Mark], float | None]
    scale: Range | None = None
    known_as: str = "scored"
    """The word for an attempt that has a value."""
    unverified: Callable[[Mark], bool] = lambda mark: False
    """Whether an attempt lacks a value only because too little was run on it."""


def _rate_of(name: str, title: str, *verdicts: Verdict) -> Measure:
    return Measure(name, title, lambda mark: mark.rated(*verdicts), RATE, unverified=lambda mark: mark.unverified)


RESOLVED = Measure(
    "resolved", "Resolved", lambda mark: mark.resolved, RATE, "tested", lambda mark: mark.only_nothing_broke
)
MERGEABLE = _rate_of("mergeable", "Mergeable", Verdict.MERGE)
MERGE_OR_MINOR = _rate_of("merge_or_minor", "With clean-up", Verdict.MERGE, Verdict.MINOR)
MERGE_SCORE = Measure("merge_score", "MergeScore", lambda mark: mark.score.value, (0, 100))
P_RESOLVED = Measure("p_resolved", "Expected to resolve", lambda mark: mark.score.p_resolved)
COST = Measure("cost", "Cost (USD)", lambda mark: mark.usage.cost if mark.usage else None, known_as="known")
TOKENS = Measure("tokens", "Tokens", lambda mark: mark.usage.tokens if mark.usage else None, known_as="known")
AGENT_SECONDS = Measure("agent_seconds", "Agent time (s)", lambda mark: mark.agent_seconds, known_as="known")
TEST_SECONDS = Measure("test_seconds", "Test time (s)", lambda mark: mark.test_seconds, known_as="known")

HEADLINES = (RESOLVED, MERGEABLE, MERGE_SCORE)
SPENDING = (COST, TOKENS, AGENT_SECONDS, TEST_SECONDS)

_COMMONEST = 10
_USUAL_K = (1, 2, 3, 4, 5, 8, 10, 16, 32, 64, 100)


def dimension(name: str) -> Measure:
    index = DIMENSIONS.index(name)
    return Measure(name, name.replace("_", " ").capitalize(), lambda mark: mark.score.dimensions[index], (0, 10))


def scorer(name: str) -> Measure:
    return Measure(f"scorer:{name}", name, lambda mark: mark.custom.get(name))


class Standing:
    """Estimates are made when asked for, and kept."""

    def __init__(self, name: str, agent: str, rubric: Rubric, runs: Sequence[str], marks: Sequence[Mark]) -> None:
        self.name = name
        """The agent's, with the judge or the run where that is needed to tell two standings apart."""
        self.agent = agent
        self.rubric = rubric
        self.runs = runs
        self.marks = marks
        self._estimates: dict[str, Estimate] = {}

    def __getitem__(self, measure: Measure) -> Estimate:
        if measure.name not in self._estimates:
            found = estimate(self.values(measure), measure.scale)
            self._estimates[measure.name] = replace(found, unverified=sum(map(measure.unverified, self.marks)))
        return self._estimates[measure.name]

    @cached_property
    def tasks(self) -> dict[str, list[Mark]]:
        tasks = defaultdict(list)
        for mark in self.marks:
            tasks[mark.task].append(mark)
        return dict(tasks)

    @cached_property
    def counts(self) -> "Counts":
        return Counts.of(self.marks)

    @cached_property
    def scorers(self) -> list[Measure]:
        return [scorer(name) for name in sorted({name for mark in self.marks for name in mark.custom})]

    def values(self, measure: Measure) -> list[Values]:
        return [[measure.read(mark) for mark in marks] for marks in self.tasks.values()]

    def at_k(self, measure: Measure) -> dict[int, Estimate]:
        """pass@k by k. Empty unless attempts were repeated."""
        most = max(map(len, self.tasks.values()))
        if most == 1 or not self[measure].known:
            return {}
        values = self.values(measure)
        estimates = {k: pass_at_k(values, k) for k in (*_USUAL_K, most) if k <= most}
        if self[measure].unverified:
            return {k: replace(each, unverified=each.planned - each.known) for k, each in estimates.items()}
        return estimates


@dataclass(frozen=True, slots=True)
class Counts:
    """Attempts by state. Each of `patches`, `tests` and `verdicts` sums to `planned`."""

    planned: int
    patches: dict[str, int]
    tests: dict[str, int]
    verdicts: dict[str, int]
    unscored: dict[str, int]
    """By reason."""
    failures: dict[str, dict[str, int]]
    """By owner, then kind."""
    findings: dict[str, int]
    """Attempts that have each rule's finding, the commonest first."""
    what_ran: str
    """For how many attempts the tests and each check ran, were skipped or were cut short."""

    @property
    def scored(self) -> int:
        return self.planned - sum(self.unscored.values())

    @property
    def commonest(self) -> list[tuple[str, int]]:
        return list(self.findings.items())[:_COMMONEST]

    @classmethod
    def of(cls, marks: Sequence[Mark]) -> "Counts":
        failures = Counter(failure for mark in marks for failure in mark.failures)
        return cls(
            planned=len(marks),
            patches=_tally((mark.patch for mark in marks), ("captured", "empty", "missing", PENDING)),
            tests=_tally((mark.tests for mark in marks), Outcome),
            verdicts=_tally((mark.score.verdict or UNSCORED for mark in marks), (*Verdict, UNSCORED)),
            unscored=_tally(mark.score.unscored_reason for mark in marks if mark.score.unscored_reason),
            failures={
                owner.value: {kind: count for (whose, kind), count in failures.most_common() if whose is owner}
                for owner in Owner
            },
            findings=_tally(rule for mark in marks for rule in mark.score.rules),
            what_ran=in_total(Counter(step for mark in marks for step in mark.steps)),
        )


def _tally(states: Iterable[str], always: Iterable[str] = ()) -> dict[str, int]:
    return {str(state): 0 for state in always} | {str(state): count for state, count in Counter(states).most_common()}
