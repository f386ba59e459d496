"""What a patch does to one file: the one model that the rules, the similarity features and the executed checks share.

A diff whole gives the added and removed lines, and their `edits`. Once a patch has been applied, the whole file is
known too, which gives `before`, `after`, `tree` and `hunks`.
"""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from patchjudge.code import paths, python, trees
from patchjudge.code.changed_lines import Code, Run
from patchjudge.code.lexer import CodeLine
from patchjudge.code.paths import Language, Role
from patchjudge.diff.contents import decode
from patchjudge.diff.model import FileDiff, Line
from patchjudge.diff.parser import hunks_between
from patchjudge.records.base import Blob
from patchjudge.records.verification import TouchedFile

_MAX_LINES_COMPARED = 5000


class Edit(NamedTuple):
    """Lines that take the place of others. Either list can be empty."""

    removed: list[CodeLine]
    added: list[CodeLine]
    line: int
    """Where it begins in the file as patched."""
    resumes: int
    """The old number of the first line after it."""


@dataclass(frozen=True, slots=True)
class ScopedHunk:
    """Lines that differ between two versions of a Python file, and the definitions that they are in."""

    old: range
    new: range
    """Indices into `FileChange.before` and `FileChange.after`."""
    scopes: frozenset[str]
    """Names such as `Class.method`. Code outside any definition has the empty name."""


@dataclass(eq=False)
class FileChange:
    """What a patch does to one file. Make one with `read` or `compare`."""

    diff: FileDiff
    path: str
    role: Role
    language: Language | None
    added: Code
    removed: Code
    touched: TouchedFile | None
    """The whole file before and after, if the patch was applied."""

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
        """Each run of removed lines, paired with the run of added lines that replaces it."""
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

    @cached_property
    def before(self) -> list[bytes]:
        """The lines of the whole file before the patch, with their endings. Empty if it is new or not available."""
        return _lines(self.touched.before if self.touched else None)

    @cached_property
    def after(self) -> list[bytes]:
        """The same for the file as patched."""
        return _lines(self.touched.after if self.touched else None)

    @cached_property
    def old_tree(self) -> list[ast.stmt]:
        """The statements of `before`, or none if it does not parse as Python."""
        return python.statements(b"".join(self.before))

    @cached_property
    def tree(self) -> list[ast.stmt]:
        """The statements of `after`, or none if it does not parse as Python."""
        return python.statements(b"".join(self.after))

    @cached_property
    def hunks(self) -> list[ScopedHunk]:
        """Where the whole Python file differs in more than comments and blank lines, however the diff was written."""
        old_scopes, new_scopes = _scope_by_line(self.old_tree), _scope_by_line(self.tree)
        hunks = []
        for old, new in _differences(self.before, self.after):
            scopes = {old_scopes.get(index, "") for index in old if _is_code(self.before[index])}
            scopes |= {new_scopes.get(index, "") for index in new if _is_code(self.after[index])}
            if scopes:
                hunks.append(ScopedHunk(old, new, frozenset(scopes)))
        return hunks

    @property
    def scopes(self) -> set[str]:
        """The definitions that the patch changes."""
        return {scope for hunk in self.hunks for scope in hunk.scopes}

    def without(self, hunks: Iterable[ScopedHunk]) -> bytes:
        """The file as patched, with these hunks undone."""
        lines = self.after.copy()
        for hunk in sorted(hunks, key=lambda hunk: -hunk.new.start):
            lines[hunk.new.start : hunk.new.stop] = self.before[hunk.old.start : hunk.old.stop]
        return b"".join(lines)


def read(diff: FileDiff, touched: TouchedFile | None = None) -> FileChange:
    """The change that a diff describes, with the whole file if the patch was applied."""
    added, removed = diff.added, diff.removed
    new_runs, after = _runs(added, "new", text(touched.after if touched else None), whole=diff.old_path is None)
    old_runs, before = _runs(removed, "old", text(touched.before if touched else None), whole=diff.new_path is None)
    language = paths.language(diff.path)
    return FileChange(
        diff=diff,
        path=diff.path,
        role=paths.role(diff.path, new=diff.old_path is None),
        language=language,
        added=Code(new_runs, old_runs, language, after),
        removed=Code(old_runs, new_runs, language, before),
        touched=touched,
    )


def compare(touched: TouchedFile) -> FileChange:
    """The change between two versions of a file, with no patch to describe it."""
    before, after = (blob.read() if blob else b"" for blob in (touched.before, touched.after))
    old_path, new_path = (touched.path if blob else None for blob in (touched.before, touched.after))
    return read(FileDiff(old_path, new_path, hunks_between(before, after)), touched)


def python_changes(files: Iterable[TouchedFile]) -> list[FileChange]:
    """The changes to the Python source files that exist after the patch."""
    return [
        compare(file)
        for file in files
        if file.after and file.path.endswith(".py") and paths.role(file.path, new=not file.before) is Role.SOURCE
    ]


def text(blob: Blob | None) -> str | None:
    """A saved file's text, with plain line feeds and no byte order mark."""
    return None if blob is None else re.sub(r"\r+\n", "\n", decode(blob.read()).removeprefix("\ufeff"))


def _by_unchanged_lines(side: Code) -> dict[int, list[CodeLine]]:
    """Runs by how many unchanged lines precede them, which is the same on both sides of an edit."""
    runs, changed = {}, 0
    for raw, run in zip(side.raw, side.runs, strict=True):
        runs[max(raw.first - 1 - changed, 0)] = run
        changed += len(run)
    return runs


def _runs(lines: list[Line], side: str, file: str | None, *, whole: bool) -> tuple[list[Run], str | None]:
    """The runs of one side, and the whole file if they can be found in it. With `whole`, the lines are the file."""
    if whole:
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
    """The runs where they really are in the file. A patch can apply some lines away from where its hunks say."""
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


def _lines(blob: Blob | None) -> list[bytes]:
    return blob.read().splitlines(keepends=True) if blob else []


def _scope_by_line(body: list[ast.stmt]) -> dict[int, str]:
    """The innermost definition around each line, by the line's index."""
    scopes: dict[int, str] = {}
    for name, node in trees.definitions(body):
        scopes |= dict.fromkeys(range(trees.first_line(node) - 1, trees.span(node)[1]), name)
    return scopes


def _is_code(line: bytes) -> bool:
    return line.strip()[:1] not in (b"", b"#")


def _differences(before: list[bytes], after: list[bytes]) -> Iterator[tuple[range, range]]:
    """The ranges of lines that differ, before and after."""
    start = shared_start(before, after)
    end = shared_start(before[start:][::-1], after[start:][::-1])
    old, new = before[start : len(before) - end], after[start : len(after) - end]
    # The comparison is quadratic at worst.
    if min(len(old), len(new)) > _MAX_LINES_COMPARED:
        yield range(start, start + len(old)), range(start, start + len(new))
        return
    for kind, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            yield range(start + old_from, start + old_to), range(start + new_from, start + new_to)


def shared_start(one: Sequence[object], other: Sequence[object]) -> int:
    """How many items, from the first, are the same in both."""
    unequal = (index for index, (left, right) in enumerate(zip(one, other, strict=False)) if left != right)
    return next(unequal, min(len(one), len(other)))
