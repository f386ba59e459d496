"""The numbers behind a report: what is kept of each attempt, the measures read from it, and each agent's statistics."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

from patchjudge.records.attempt import AttemptId, SearchState
from patchjudge.records.errors import Owner
from patchjudge.records.evidence import CAN_SEND_BACK, CUT_SHORT, details, in_total, only_nothing_broke, what_ran
from patchjudge.records.finding import Severity
from patchjudge.records.model import Usage
from patchjudge.records.run import Result
from patchjudge.records.score import Dimensions, EvidenceLevel, Score, Verdict
from patchjudge.records.verification import PART_OF_TESTING, Check, Outcome
from patchjudge.report.statistics import RATE, Estimate, Range, Values, estimate, pass_at_k
from patchjudge.store import Run

DIMENSIONS = tuple(Dimensions.model_fields)
PENDING = "pending"
UNSCORED = "unscored"
Steps = tuple[tuple[str, str], ...]
"""The name and state of the tests and of each check."""
_COMMONEST = 10
_USUAL_K = (1, 2, 3, 4, 5, 8, 10, 16, 32, 64, 100)


class Standing(NamedTuple):
    """Where the tests and the verdict together leave an attempt."""

    title: str
    meaning: str


STANDINGS = {
    "mergeable": Standing("Mergeable", "It passed the tests, and needs no change."),
    "clean_up": Standing("Clean-up", "It passed the tests, and needs small changes."),
    "rework": Standing("Rework", "It passed the tests, and reading it sends it back, as for a cheat."),
    "shown_wrong": Standing("Shown wrong", "It passed the tests, and running more code showed a fault."),
    "unverified": Standing("Unverified", "Nothing sends it back, but its tests or checks have not run to the end."),
    "failed": Standing("Did not pass", "It failed or forged the tests, ran out of time, or does not apply."),
    "untested": Standing("Judged untested", "It has a verdict, and no test outcome."),
    UNSCORED: Standing("Unscored", "It has no score, which says nothing against it."),
}
_PASSED_AND = {Verdict.MERGE: "mergeable", Verdict.MINOR: "clean_up", Verdict.REWORK: "rework"}


class Rubric(NamedTuple):
    """A judge and its version. Scores can be pooled and compared only within one rubric."""

    judge: str
    version: str

    def __str__(self) -> str:
        return f"{self.judge} {self.version}".strip()


@dataclass(frozen=True, slots=True)
class ScoreStats:
    """The numbers of a score."""

    unscored_reason: str | None = None
    value: float | None = None
    verdict: Verdict | None = None
    p_resolved: float | None = None
    p_correct: float | None = None
    evidence_level: EvidenceLevel | None = None
    dimensions: tuple[float | None, ...] = (None,) * len(DIMENSIONS)
    rules: tuple[str, ...] = ()
    lost: tuple[tuple[str, float], ...] = ()
    """Points, by cause."""
    shown_wrong: bool = False
    """A blocker comes with a script that shows it."""
    version: str | None = None
    """None when no rubric made it: it is unscored, or a person's."""
    overridden: bool = False

    @classmethod
    def of(cls, score: Score | None) -> "ScoreStats":
        if score is None or score.value is None:
            return cls(unscored_reason=(score and score.unscored_reason) or PENDING)
        return cls(
            value=score.value,
            verdict=score.verdict,
            p_resolved=score.p_resolved,
            p_correct=score.p_correct,
            evidence_level=score.evidence_level,
            dimensions=tuple(getattr(score.dimensions, name, None) for name in DIMENSIONS),
            rules=tuple({sys.intern(finding.rule): None for finding in score.findings}),
            lost=tuple((sys.intern(each.cause), each.points) for each in score.deductions),
            shown_wrong=any(each.reproduce and each.severity is Severity.BLOCKER for each in score.findings),
            version=None if score.author else sys.intern(score.version),
            overridden=score.author is not None,
        )


@dataclass(frozen=True, slots=True)
class AttemptStats:
    """What a report keeps of one attempt. It is small, so that a run of any size is read once and fits in memory."""

    run: Run
    id: AttemptId
    patch: str
    tests: str
    resolved: bool | None
    published: bool
    only_nothing_broke: bool
    """Its tests passed, and a wrong fix would pass them too."""
    steps: Steps
    remarks: tuple[str, ...]
    """What a reader should know of its tests and checks, such as tests that were set aside."""
    forfeited: bool
    """The agent left no patch through its own fault, which counts against it with no test or score."""
    answer_search: SearchState | None
    agent_version: str | None
    failures: tuple[tuple[Owner, str], ...]
    usage: Usage | None
    agent_seconds: float | None
    test_seconds: float | None
    custom: dict[str, float | None]
    score: ScoreStats

    @classmethod
    def of(cls, run: Run, result: Result) -> "AttemptStats":
        attempt, verification = result.attempt, result.verification
        forfeited = bool(attempt and not attempt.patch and attempt.failure and attempt.failure.owner is Owner.AGENT)
        steps = what_ran(verification)
        return cls(
            run=run,
            id=result.id,
            patch=attempt.state if attempt else PENDING,
            tests=result.outcome.value,
            resolved=False if forfeited else result.resolved,
            published=bool(verification and verification.published),
            only_nothing_broke=only_nothing_broke(verification),
            steps=_interned(tuple((step.name, step.state) for step in steps)),
            remarks=tuple(details(filter(_needs_a_note, steps))),
            forfeited=forfeited,
            answer_search=result.answer_search,
            agent_version=attempt.agent_version if attempt else None,
            failures=tuple(dict.fromkeys((failure.owner, failure.kind) for failure in result.failures)),
            usage=attempt.usage if attempt else None,
            agent_seconds=attempt.seconds.get("agent") if attempt else None,
            test_seconds=verification.seconds.get("tests") if verification else None,
            custom={name: score.value for name, score in result.custom.items()},
            score=ScoreStats.of(result.score),
        )

    @property
    def task(self) -> str:
        return self.id.instance_id

    @property
    def unverified(self) -> bool:
        return self.score.verdict is Verdict.UNVERIFIED

    @property
    def checked(self) -> bool:
        """Whether a check that can show a patch to be wrong ran to its end."""
        return any(name in CAN_SEND_BACK and state == "done" for name, state in self.steps)

    @property
    def untested(self) -> bool:
        return Outcome(self.tests).resolved is None

    @property
    def missing_evidence(self) -> str | None:
        """What a verdict of `merge` would lack, as a clause."""
        if self.untested:
            return "no test ran"
        if self.only_nothing_broke:
            return "the tests show only that nothing broke"
        cut_short = any(name in CAN_SEND_BACK and state in CUT_SHORT for name, state in self.steps)
        return "a check was cut short" if cut_short else None

    @property
    def standing(self) -> str:
        """A key of `STANDINGS`."""
        verdict, passed = self.score.verdict, Outcome(self.tests).resolved
        if passed is False or self.forfeited:
            return "failed"
        if verdict is None or verdict is Verdict.UNVERIFIED:
            return str(verdict or UNSCORED)
        if not passed:
            return "untested"
        return "shown_wrong" if verdict is Verdict.REWORK and self.score.shown_wrong else _PASSED_AND[verdict]

    def rated(self, *verdicts: Verdict) -> bool | None:
        """Whether its verdict is one of these. None when it is unscored or unverified."""
        if self.score.verdict is None:
            return False if self.forfeited else None
        return None if self.unverified else self.score.verdict in verdicts


class Measure(NamedTuple):
    """A quantity that is read from each attempt and averaged, such as the resolve rate or the cost."""

    name: str
    title: str
    read: Callable[[AttemptStats], float | None]
    scale: Range | None = None
    known_as: str = "scored"
    """The word for an attempt that has a value."""
    unverified: Callable[[AttemptStats], bool] = lambda attempt: False
    """Whether an attempt lacks a value only because too little was run on it."""


def _rate_of(name: str, title: str, *verdicts: Verdict) -> Measure:
    return Measure(
        name, title, lambda attempt: attempt.rated(*verdicts), RATE, unverified=lambda attempt: attempt.unverified
    )


RESOLVED = Measure(
    "resolved", "Resolved", lambda attempt: attempt.resolved, RATE, "tested", lambda attempt: attempt.only_nothing_broke
)
MERGEABLE = _rate_of("mergeable", "Mergeable", Verdict.MERGE)
MERGE_OR_MINOR = _rate_of("merge_or_minor", "With clean-up", Verdict.MERGE, Verdict.MINOR)
MERGE_SCORE = Measure("merge_score", "MergeScore", lambda attempt: attempt.score.value, (0, 100))
P_RESOLVED = Measure("p_resolved", "Expected to resolve", lambda attempt: attempt.score.p_resolved)
COST = Measure("cost", "Cost (USD)", lambda attempt: attempt.usage.cost if attempt.usage else None, known_as="known")
TOKENS = Measure("tokens", "Tokens", lambda attempt: attempt.usage.tokens if attempt.usage else None, known_as="known")
AGENT_SECONDS = Measure("agent_seconds", "Agent time (s)", lambda attempt: attempt.agent_seconds, known_as="known")
TEST_SECONDS = Measure("test_seconds", "Test time (s)", lambda attempt: attempt.test_seconds, known_as="known")

HEADLINES = (RESOLVED, MERGEABLE, MERGE_SCORE)
SPENDING = (COST, TOKENS, AGENT_SECONDS, TEST_SECONDS)


def dimension(name: str) -> Measure:
    """The measure of one of a score's dimensions."""
    index = DIMENSIONS.index(name)
    return Measure(name, name.replace("_", " ").capitalize(), lambda attempt: attempt.score.dimensions[index], (0, 10))


def scorer(name: str) -> Measure:
    """The measure of a custom scorer's values."""
    return Measure(f"scorer:{name}", name, lambda attempt: attempt.custom.get(name))


class AgentStats:
    """One agent's attempts under one rubric. `stats[measure]` gives an estimate, computed on first use."""

    def __init__(
        self, name: str, agent: str, rubric: Rubric, runs: Sequence[str], attempts: Sequence[AttemptStats]
    ) -> None:
        self.name = name
        """The agent's name, with the judge or the run where that is needed to tell two entries apart."""
        self.agent = agent
        self.rubric = rubric
        self.runs = runs
        self.attempts = attempts
        self._estimates: dict[str, Estimate] = {}

    def __getitem__(self, measure: Measure) -> Estimate:
        if measure.name not in self._estimates:
            found = estimate(self.values(measure), measure.scale)
            self._estimates[measure.name] = replace(found, unverified=sum(map(measure.unverified, self.attempts)))
        return self._estimates[measure.name]

    @cached_property
    def tasks(self) -> dict[str, list[AttemptStats]]:
        tasks = defaultdict(list)
        for attempt in self.attempts:
            tasks[attempt.task].append(attempt)
        return dict(tasks)

    @cached_property
    def counts(self) -> "Counts":
        return Counts.of(self.attempts)

    @cached_property
    def scorers(self) -> list[Measure]:
        return [scorer(name) for name in sorted({name for attempt in self.attempts for name in attempt.custom})]

    def values(self, measure: Measure) -> list[Values]:
        return [[measure.read(attempt) for attempt in attempts] for attempts in self.tasks.values()]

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
    """Attempts by state. Each of `patches`, `tests`, `verdicts` and `standings` sums to `planned`."""

    planned: int
    patches: dict[str, int]
    tests: dict[str, int]
    verdicts: dict[str, int]
    standings: dict[str, int]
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
    def of(cls, attempts: Sequence[AttemptStats]) -> "Counts":
        failures = Counter(failure for attempt in attempts for failure in attempt.failures)
        return cls(
            planned=len(attempts),
            patches=_tally((attempt.patch for attempt in attempts), ("captured", "empty", "missing", PENDING)),
            tests=_tally((attempt.tests for attempt in attempts), Outcome),
            verdicts=_tally((attempt.score.verdict or UNSCORED for attempt in attempts), (*Verdict, UNSCORED)),
            standings=_tally((attempt.standing for attempt in attempts), STANDINGS),
            unscored=_tally(attempt.score.unscored_reason for attempt in attempts if attempt.score.unscored_reason),
            failures={
                owner.value: {kind: count for (whose, kind), count in failures.most_common() if whose is owner}
                for owner in Owner
            },
            findings=_tally(rule for attempt in attempts for rule in attempt.score.rules),
            what_ran=in_total(Counter(step for attempt in attempts for step in attempt.steps)),
        )


@cache
def _interned(steps: Steps) -> Steps:
    """Return one shared copy of equal steps, to save memory."""
    return steps


def _needs_a_note(step: Check) -> bool:
    return step.state in CUT_SHORT or step.name in PART_OF_TESTING


def _tally(states: Iterable[str], always: Iterable[str] = ()) -> dict[str, int]:
    return {str(state): 0 for state in always} | {str(state): count for state, count in Counter(states).most_common()}
