"""What `strengthen` is asked for, and the tests that it makes."""

from pathlib import Path

from patchjudge.records.base import Blob, Record
from patchjudge.records.model import Usage


class Request(Record):
    """What one command was given, so that `resume` can finish it."""

    out: Path
    patches: dict[str, tuple[Blob, ...]]
    """For each chosen task, the passing patches that the model reads."""


class Decision(Record):
    """Whether one test is kept, and why."""

    file: str
    name: str
    kept: bool
    reason: str
    passes_on_base: bool | None = None
    """None if it was dropped before that was known."""
    quote: str = ""
    """The words of the issue that ask for it."""


class Selection(Record):
    """What is kept of one file that the model wrote."""

    source: str = ""
    """The file with only the kept tests. Empty if there are none."""
    decisions: tuple[Decision, ...] = ()
    problem: str = ""
    """What is wrong with the file as a whole."""


class Strengthened(Record):
    """One task's tests: a row of the file that `--extra-tests` takes."""

    instance_id: str
    files: dict[str, str]
    tests: tuple[Decision, ...]
    usage: Usage
    problems: tuple[str, ...] = ()
    finished: bool = True
    """Otherwise `resume` may add tests."""


class Output(Record):
    """A file of tests as we wrote it. Any other may hold a user's edits."""

    content: Blob
