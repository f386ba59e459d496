"""What a project says about how its pull requests are reviewed."""

from typing import Literal

from pydantic import Field

from patchjudge.records.base import Record


class ProjectSettings(Record):
    """They are read from the base commit, so that a pull request cannot choose its own."""

    test: str | None = Field(default=None, pattern=r"\S")
    """The command that runs the tests."""
    exclude: tuple[str, ...] = ()
    """Paths that the rules do not read, written as in a `.gitignore` at the top of the repository."""
    rules: dict[str, Literal["off", "minor", "major", "blocker"]] = Field(default_factory=dict)
    """By rule id: the severity of its findings, or that it makes none."""

    def __hash__(self) -> int:
        """A task holds these, and reports use tasks as keys."""
        return hash((self.test, self.exclude, frozenset(self.rules.items())))
