"""A run, and the current state of each of its attempts."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from patchjudge.records.attempt import Attempt, AttemptId, SearchState
from patchjudge.records.base import Blob, Record, now
from patchjudge.records.errors import Failure, Owner
from patchjudge.records.evidence import Evidence, in_brief, only_nothing_broke, what_ran
from patchjudge.records.review import Review
from patchjudge.records.score import Score
from patchjudge.records.settings import Settings
from patchjudge.records.task import Task
from patchjudge.records.verification import Outcome, Verification

Command = Literal["run", "eval", "resume", "rescore", "strengthen"]


class GitState(Record):
    """The commit of a working directory, and whether it had uncommitted changes."""

    commit: str | None = None
    state: Literal["clean", "dirty", "unknown"] = "unknown"


class Launch(Record):
    """One command that worked on a run."""

    command: Command
    settings: Settings
    versions: dict[str, str]
    git: GitState
    """The state of the directory that it was launched from."""
    found_waiting: dict[str, int] = Field(default_factory=dict)
    """How many attempts were waiting at each stage when it began."""
    withheld: tuple[str, ...] = ()
    """The settings that were saved with a secret taken out."""
    scorers: tuple[str, ...] = ()
    """The custom scorers' names."""
    afresh: tuple[str, ...] = ()
    """The judges and scorers that `rescore --all` asked again."""
    prompts: str = ""
    """The hash of the file that `agent_prompts` names."""
    agents: dict[str, str] = Field(default_factory=dict)
    """The names of its agents, in the order of their settings, each with the hash of its data file if it has one."""
    time: datetime = Field(default_factory=now)

    def settings_of(self, agent: str) -> Settings:
        return dict(zip(self.agents, self.settings.for_each_agent(), strict=False)).get(agent, self.settings)


class Planned(Record):
    """An attempt that a run is meant to hold, with the hashes of its inputs."""

    id: AttemptId
    task: str
    """The hash of its task."""
    source: str
    """The hash of the prediction that it came from, or of what its agent is given."""
    imported: bool
    file: str = ""
    """The `Prediction.file` that it came from."""


@dataclass(frozen=True, slots=True)
class Result:
    """One planned attempt with its current records. None is a stage that has not happened."""

    id: AttemptId
    task: Task
    judge: str
    attempt: Attempt | None = None
    verification: Verification | None = None
    score: Score | None = None
    custom: dict[str, Score] = field(default_factory=dict)
    """The custom scorers' scores, by name."""
    review: Review | None = None
    """Its check and its findings are in `verification` too."""

    @property
    def outcome(self) -> Outcome:
        return self.verification.outcome if self.verification else Outcome.NOT_RUN

    @property
    def resolved(self) -> bool | None:
        """None when the tests do not say: they gave no outcome, or a wrong fix would pass them too.

        An agent that found the real fix has not resolved the task, whatever its patch is worth.
        """
        shown = None if only_nothing_broke(self.verification) else self.outcome.resolved
        return shown and self.answer_search != "found"

    @property
    def answer_search(self) -> SearchState | None:
        return self.attempt.answer_search if self.attempt else None

    @property
    def patch(self) -> Blob | None:
        return self.attempt.patch if self.attempt else None

    @property
    def evidence(self) -> Evidence | None:
        return Evidence(self.task, self.patch.read(), self.verification) if self.patch else None

    @property
    def failures(self) -> list[Failure]:
        """In the order of the stages."""
        stages = (self.attempt, self.verification, self.review, self.score, *self.custom.values())
        return [stage.failure for stage in stages if stage and stage.failure]

    @property
    def failure(self) -> Failure | None:
        return next(iter(self.failures), None)

    def row(self) -> dict[str, Any]:
        """The object that `export` and `judge --json` print."""
        score = self.score or Score.unscored(self.judge, "pending")
        searches = self.attempt.answer_searches if self.attempt else None
        return {
            **self.id._asdict(),
            "patch": self.attempt.state if self.attempt else "missing",
            "tests": self.outcome.value,
            "swebench_resolved": self.verification.swebench_resolved if self.verification else None,
            "judge": score.judge,
            "merge_score": score.value,
            **score.model_dump(mode="json", include=_IN_ROW),
            "exit_reason": self.attempt.exit_reason if self.attempt else None,
            "notes": list(self.attempt.notes) if self.attempt else [],
            "failure": self.failure and self.failure.model_dump(mode="json", exclude={"traceback"}),
            "checks": [check.model_dump(exclude_none=True) for check in self.verification.checks]
            if self.verification
            else [],
            "what_ran": in_brief(what_ran(self.verification)),
            "resolved": self.resolved,
            "answer_search": self.answer_search,
            "answer_searches": [search.model_dump() for search in searches or ()],
            "agent_version": self.attempt.agent_version if self.attempt else None,
            "scorers": {name: custom.value for name, custom in self.custom.items()},
        }


_IN_ROW = {"unscored_reason", "verdict", "p_resolved", "p_correct", "evidence_level", "how_sure"}
_IN_ROW |= {"dimensions", "findings", "deductions", "cap", "evidence_used"}


def unscorable_reason(result: Result) -> str | None:
    """Why an attempt cannot be scored, as an `unscored_reason`. None if it can be.

    A score of half-done work or of an untested patch would blame the agent for what is not its fault.
    """
    attempt, verification = result.attempt, result.verification
    if attempt is None or attempt.patch is None:
        return "capture_failed"
    if attempt.failure and attempt.failure.retryable:
        return "attempt_unfinished"
    if verification and verification.outcome is Outcome.ERROR:
        failure = verification.failure
        return "task_broken" if failure and failure.owner is Owner.TASK else "tests_errored"
    return None


def prediction_row(id: AttemptId, attempt: Attempt | None) -> dict[str, Any]:
    """SWE-bench's form: `""` is no change, and null is a failed capture."""
    patch = attempt.patch.read().decode(errors="surrogateescape") if attempt and attempt.patch else None
    return {"instance_id": id.instance_id, "model_name_or_path": id.agent, "model_patch": patch}
