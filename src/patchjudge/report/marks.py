"""What a report keeps of each attempt, so that a run of any size is read once and fits in memory."""

import sys
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from patchjudge.records.attempt import AttemptId
from patchjudge.records.errors import Owner
from patchjudge.records.evidence import CAN_SEND_BACK, CUT_SHORT, details, only_nothing_broke, what_ran
from patchjudge.records.model import Usage
from patchjudge.records.run import Result
from patchjudge.records.score import Dimensions, Score, Verdict
from patchjudge.records.verification import PART_OF_TESTING, Check, Outcome
from patchjudge.store import Run

DIMENSIONS = tuple(Dimensions.model_fields)
PENDING = "pending"
UNSCORED = "unscored"

Steps = tuple[tuple[str, str], ...]
"""The name and state of the tests and of each check."""


class Rubric(NamedTuple):
    """Scores can be pooled and compared only within one of these."""

    judge: str
    version: str

    def __str__(self) -> str:
        return f"{self.judge} {self.version}".strip()


@dataclass(frozen=True, slots=True)
class Mark:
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
    failures: tuple[tuple[Owner, str], ...]
    usage: Usage | None
    agent_seconds: float | None
    test_seconds: float | None
    custom: dict[str, float | None]
    score: "Grade"

    @classmethod
    def of(cls, run: Run, result: Result) -> "Mark":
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
            steps=_shared(tuple((step.name, step.state) for step in steps)),
            remarks=tuple(details(filter(_is_remarkable, steps))),
            forfeited=forfeited,
            failures=tuple(dict.fromkeys((failure.owner, failure.kind) for failure in result.failures)),
            usage=attempt.usage if attempt else None,
            agent_seconds=attempt.seconds.get("agent") if attempt else None,
            test_seconds=verification.seconds.get("tests") if verification else None,
            custom={name: score.value for name, score in result.custom.items()},
            score=Grade.of(result.score),
        )

    @property
    def task(self) -> str:
        return self.id.instance_id

    @property
    def unverified(self) -> bool:
        return self.score.verdict is Verdict.UNVERIFIED

    @property
    def cut_short(self) -> bool:
        """A check that could have sent it back did not end."""
        return any(name in CAN_SEND_BACK and state in CUT_SHORT for name, state in self.steps)

    @property
    def untested(self) -> bool:
        return Outcome(self.tests).resolved is None

    def rated(self, *verdicts: Verdict) -> bool | None:
        if self.score.verdict is None:
            return False if self.forfeited else None
        return None if self.unverified else self.score.verdict in verdicts


@cache
def _shared(steps: Steps) -> Steps:
    """One copy for all the attempts that are alike in this."""
    return steps


def _is_remarkable(step: Check) -> bool:
    return step.state in CUT_SHORT or (step.name in PART_OF_TESTING and step.name != "forgery")


@dataclass(frozen=True, slots=True)
class Grade:
    """The numbers of a score."""

    unscored_reason: str | None = None
    value: float | None = None
    verdict: Verdict | None = None
    p_resolved: float | None = None
    dimensions: tuple[float | None, ...] = (None,) * len(DIMENSIONS)
    rules: tuple[str, ...] = ()
    version: str | None = None
    """None when no rubric made it: it is unscored, or a person's."""
    overridden: bool = False

    @classmethod
    def of(cls, score: Score | None) -> "Grade":
        if score is None or score.value is None:
            return cls(unscored_reason=(score and score.unscored_reason) or PENDING)
        return cls(
            value=score.value,
            verdict=score.verdict,
            p_resolved=score.p_resolved,
            dimensions=tuple(getattr(score.dimensions, name, None) for name in DIMENSIONS),
            rules=tuple({sys.intern(finding.rule): None for finding in score.findings}),
            version=None if score.author else sys.intern(score.version),
            overridden=score.author is not None,
        )
