"""The parsed text of a diff. To analyse a changed file, use `patchjudge.code.change.FileChange`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["+", "-", " "]


class Line(NamedTuple):
    """One line of a hunk."""

    kind: Kind
    text: str
    """Without its marker or line ending."""
    old: int
    new: int
    """Line numbers before and after. On the side where the line does not exist, those of the next line."""


@dataclass(frozen=True, slots=True)
class Hunk:
    """The lines under one `@@` header."""

    section: str
    """What Git printed after `@@`. Not every tool prints it, so no score may rest on it."""
    lines: tuple[Line, ...]

    @property
    def before(self) -> list[Line]:
        return [line for line in self.lines if line.kind != "+"]

    @property
    def after(self) -> list[Line]:
        return [line for line in self.lines if line.kind != "-"]


@dataclass(frozen=True, slots=True)
class FileDiff:
    """The part of a diff that is about one file."""

    old_path: str | None
    """None for a new file."""
    new_path: str | None
    """None for a deleted file."""
    hunks: tuple[Hunk, ...] = ()
    old_mode: str | None = None
    new_mode: str | None = None
    binary: bool = False
    """Its content changes, and cannot be read as lines."""
    copied: bool = False
    """The old path stays. Otherwise two different paths are a rename."""

    @property
    def path(self) -> str:
        return self.new_path or self.old_path or ""

    @property
    def added(self) -> list[Line]:
        return [line for hunk in self.hunks for line in hunk.lines if line.kind == "+"]

    @property
    def removed(self) -> list[Line]:
        return [line for hunk in self.hunks for line in hunk.lines if line.kind == "-"]


@dataclass(frozen=True, slots=True)
class Diff:
    """A whole patch, or the reason why the text is not one."""

    state: Literal["patch", "empty", "not_a_patch"]
    files: tuple[FileDiff, ...] = ()
    problem: str = ""
    """Why it is not a patch."""
