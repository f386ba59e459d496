"""What a patch does to one file."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from patchjudge.code import paths
from patchjudge.code.code import Code, Run
from patchjudge.code.lines import CodeLine
from patchjudge.code.paths import Language, Role
from patchjudge.diff.model import FileDiff, Line
from patchjudge.diff.text import decode
from patchjudge.records.base import Blob
from patchjudge.records.verification import TouchedFile


class Edit(NamedTuple):
    """Lines that take the place of others. Either list can be empty."""

    removed: list[CodeLine]
    added: list[CodeLine]
    line: int
    """Where it begins in the file as patched."""
    resumes: int
    """The old number of the first line after it."""


@dataclass(eq=False)
class FileChange:
    diff: FileDiff
    path: str
    role: Role
    language: Language | None
    added: Code
    removed: Code

    @property
    def new(self) -> bool:
        return self.diff.old_path is None

    @property
    def deleted(self) -> bool:
        return self.diff.new_path is None

    @property
    def python(self) -> bool:
        return self.language is Language.PYTHON

    @cached_property
    def edits(self) -> list[Edit]:
        removed, added = _by_unchanged_lines(self.removed), _by_unchanged_lines(self.added)
        edits, gone, come = [], 0, 0
        for kept in sorted(removed.keys() | added.keys()):
            old, new = removed.get(kept, []), added.get(kept, [])
            gone += len(old)
            edits.append(Edit(old, new, kept + come + 1, kept + gone + 1))
            come += len(new)
        return edits

    @property
    def first_line(self) -> int | None:
        return self.edits[0].line if self.edits and not self.deleted else None

    def edit_of(self, number: int) -> Edit:
        """The edit that adds this line."""
        return self.edits[max(bisect_right(self.edits, number, key=lambda edit: edit.line) - 1, 0)]

    def place(self, old: int) -> int | None:
        """Where a removed line was, in the file as patched."""
        at = bisect_right(self.edits, old, key=lambda edit: edit.resumes)
        return None if self.deleted else self.edits[min(at, len(self.edits) - 1)].line


def _by_unchanged_lines(side: Code) -> dict[int, list[CodeLine]]:
    """Runs by how many unchanged lines precede them, which is the same on both sides of an edit."""
    runs, changed = {}, 0
    for raw, run in zip(side.raw, side.runs, strict=True):
        runs[max(raw.first - 1 - changed, 0)] = run
        changed += len(run)
    return runs


def read(diff: FileDiff, touched: TouchedFile | None = None) -> FileChange:
    added, removed = diff.added, diff.removed
    new_runs, after = _runs(added, "new", text(touched.after if touched else None), alone=diff.old_path is None)
    old_runs, before = _runs(removed, "old", text(touched.before if touched else None), alone=diff.new_path is None)
    language = paths.language(diff.path)
    return FileChange(
        diff=diff,
        path=diff.path,
        role=paths.role(diff.path, new=diff.old_path is None),
        language=language,
        added=Code(new_runs, old_runs, language, after),
        removed=Code(old_runs, new_runs, language, before),
    )


def text(blob: Blob | None) -> str | None:
    return None if blob is None else re.sub(r"\r+\n", "\n", decode(blob.read()).removeprefix("\ufeff"))


def _runs(lines: list[Line], side: str, file: str | None, *, alone: bool) -> tuple[list[Run], str | None]:
    """The runs, and the whole file if they can be found in it."""
    if alone:
        texts = [line.text for line in lines]
        texts[:1] = [first.removeprefix("\ufeff") for first in texts[:1]]
        return [Run(1, texts)] if texts else [], "\n".join(texts)
    runs: list[Run] = []
    expected = -1
    for line in lines:
        number = line.new if side == "new" else line.old
        if number != expected:
            runs.append(Run(number, []))
        runs[-1].texts.append(line.text)
        expected = number + 1
    located = None if file is None else _locate(runs, file.split("\n"))
    return (runs, None) if located is None else (located, file)


def _locate(runs: list[Run], file: list[str], reach: int = 500) -> list[Run] | None:
    """A patch can apply some lines away from where its hunks say."""
    located, shift = [], 0
    for run in runs:
        for step in range(2 * reach):
            start = run.first - 1 + shift + (step + 1) // 2 * (-1) ** step
            if (
                0 <= start < len(file)
                and file[start] == run.texts[0]
                and file[start : start + len(run.texts)] == run.texts
            ):
                break
        else:
            return None
        shift = start + 1 - run.first
        located.append(Run(start + 1, run.texts))
    return located
