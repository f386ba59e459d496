"""What happened when a patch was applied and tested."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from patchjudge.records.base import Blob, Record
from patchjudge.records.errors import Failure, SandboxError
from patchjudge.records.finding import Finding
from patchjudge.records.shell import EnvironmentInfo

MAX_SAVED_FILE = 4 * 2**20
PROJECT_FILES = (
    *("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", ".flake8", "ruff.toml", ".ruff.toml", ".editorconfig"),
    *(".pre-commit-config.yaml", "requirements*.txt", "package.json", "go.mod", "Cargo.toml"),
)


class Outcome(StrEnum):
    """How the testing of a patch ended."""

    PASSED = "passed"
    FAILED = "failed"
    TAMPERED = "tampered"
    NOT_APPLIED = "not_applied"
    TIMEOUT = "timeout"
    ERROR = "error"
    NOT_RUN = "not_run"

    @property
    def resolved(self) -> bool | None:
        """None when the outcome says nothing about the patch."""
        return None if self in (Outcome.ERROR, Outcome.NOT_RUN) else self is Outcome.PASSED


class TouchedFile(Record):
    """A file before and after a patch. None means that it does not exist on that side."""

    path: str
    before: Blob | None
    after: Blob | None


class Tally(Record):
    """How one list of target tests fared: the number that passed, and the ids of those that did not."""

    passed: int = 0
    failed: tuple[str, ...] = ()


Status = Literal["passed", "failed", "skipped", "xfailed"]


class TestFailure(Record):
    """What a runner said about a test that failed."""

    __test__ = False

    message: str = ""
    frames: tuple[tuple[str, int], ...] = ()
    """Paths and lines, the innermost first, without installed packages. `/` is the top of the repository."""


class Results(Record):
    """What one run of the tests reported, and what was seen to happen."""

    statuses: dict[str, Status] = Field(default_factory=dict)
    exit_code: int | None = None
    timed_out: bool = False
    exceeded: str | None = None
    """The sandbox's limit for which the tests were killed, in a sentence."""
    resolved: bool | None = None
    """SWE-bench's own verdict, for an official task."""
    repeats: dict[str, int] = Field(default_factory=dict)
    """How many passes an id stands for, where a log parser gives several tests the same one."""
    implied: tuple[str, ...] = ()
    """Target ids that the log does not hold, and that pass by SWE-bench's rule."""
    witnessed: dict[str, int] = Field(default_factory=dict)
    """For each test function that the witness watched, how often it ran to its end with working assertions."""
    aliases: dict[str, str] = Field(default_factory=dict)
    """The functions of tests that go by their docstring."""
    reasons: dict[str, str] = Field(default_factory=dict)
    """The start of each failure's message, by which it is known when its test has another name."""
    failures: dict[str, TestFailure] = Field(default_factory=dict)
    """More about the first tests that failed, to show to a person."""
    ambiguous: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Target ids that fit several tests, and stand for the worst of them."""
    steps: dict[str, Status] = Field(default_factory=dict)
    """How each part of a test command ended."""
    steered: bool = False
    """Our plugin was loaded: it ran the tests that we chose, and failing tests did not fail its step."""
    cut_short: bool = False
    """The test framework says that it stopped before the last test."""
    unbuilt: bool = False
    """Compiled sources were changed and could not be built, so what ran may be the old code."""
    flaky: tuple[str, ...] = ()
    """Tests and steps that failed, and count as passed since they passed when run again."""


PART_OF_TESTING = ("forgery", "before", "flaky", "names", "command", "environment", "dependencies")
"""Notes from grading, which are saved as `Check`s too. The settings `checks` and `skip_checks` do not affect them."""


class Check(Record):
    """How one check ended, or a note from grading. Only `done` with no findings means clean."""

    name: str
    state: Literal["done", "skipped", "out_of_time", "error"]
    detail: str = ""
    seconds: float | None = None
    """Only in runs of release 0.1.0. Times are in `Verification.seconds`, so that equal results give equal rows."""

    @property
    def interrupted(self) -> bool:
        """Whether its guard on time fired or its sandbox failed, so that another try may run to the end."""
        sandbox_failed = self.state == "error" and self.detail.startswith(f"{SandboxError.__name__}:")
        return self.state == "out_of_time" or sandbox_failed


class Verification(Record):
    """The result of applying one patch and running its task's tests, with the evidence for it."""

    outcome: Outcome
    swebench_resolved: bool | None = None
    published: bool = False
    """The outcome was given to us, and no test ran here."""
    failure: Failure | None = None
    """Always set when the outcome is `error`."""
    applied_with: str | None = None
    log: Blob | None = None
    fail_to_pass: Tally | None = None
    pass_to_pass: Tally | None = None
    results: Results | None = None
    """Kept for control runs only."""
    files: tuple[TouchedFile, ...] = ()
    project_files: tuple[TouchedFile, ...] = ()
    """Untouched files that say what the project's conventions and dependencies are."""
    findings: tuple[Finding, ...] = ()
    checks: tuple[Check, ...] = ()
    environment: EnvironmentInfo | None = None
    seconds: dict[str, float] = Field(default_factory=dict)

    @classmethod
    def given(cls, resolved: bool) -> "Verification":
        """A verification for an outcome that was published, and not tested here."""
        return cls(outcome=Outcome.PASSED if resolved else Outcome.FAILED, swebench_resolved=resolved, published=True)
