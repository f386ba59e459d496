"""Findings: the faults in a patch that a maintainer would point at."""

from collections.abc import Iterable
from enum import StrEnum
from operator import not_

from pydantic import Field

from patchjudge.records.base import Record


class Severity(StrEnum):
    """How much a finding matters, from most to least. A blocker caps the score."""

    BLOCKER = "blocker"
    MAJOR = "major"
    MINOR = "minor"


RANK = {severity: rank for rank, severity in enumerate(Severity)}


class Counterexample(Record):
    """An input on which a patch is wrong, and what each version of the code does with it, such as `raises KeyError`."""

    input: str
    base: str
    reference: str | None = None
    patch: str


class Finding(Record):
    """One fault, with the rule that found it and its place in the patch."""

    rule: str
    severity: Severity
    path: str | None = None
    line: int | None = None
    """In the file as patched."""
    message: str
    reproduce: str | None = None
    """A command that shows it, for findings that come from running code."""
    counterexample: Counterexample | None = Field(default=None, exclude_if=not_)
    """The parts of the message, for a check that ran one input on every version."""

    @property
    def place(self) -> str:
        """`path:line`, or as much of it as is known."""
        return ":".join(str(part) for part in (self.path, self.line) if part)


class Waiver(Record):
    """A comment in a pull request's code that asks for a finding not to count."""

    finding: Finding
    reason: str
    granted: bool
    """If not, the finding counts all the same."""


def most_severe_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda finding: (RANK[finding.severity], finding.path or "", finding.line or 0)))
