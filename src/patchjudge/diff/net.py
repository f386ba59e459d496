"""The change that a patch really makes to its task's starting tree, which is what is scored and shown."""

from collections import Counter
from dataclasses import replace
from itertools import groupby

from patchjudge.diff.hunks import split_lines
from patchjudge.diff.image_edits import without_image_edits
from patchjudge.diff.model import Diff, FileDiff
from patchjudge.diff.reading import parse
from patchjudge.diff.sections import read_hunks
from patchjudge.diff.text import decode, difference
from patchjudge.records.evidence import Evidence
from patchjudge.records.verification import TouchedFile


def net_change(evidence: Evidence) -> Diff:
    """The parsed patch, corrected by the whole files where it was applied, and without the image's own edits."""
    diff = parse(evidence.patch)
    if diff.state != "patch":
        return diff
    touched = {file.path: file for file in evidence.verification.files} if evidence.verification else {}
    files = []
    for _, sections in groupby(diff.files, key=lambda file: file.path):
        files += _as_applied(list(sections), touched)
    files = without_image_edits(files, evidence.task)
    return Diff("patch" if files else "empty", tuple(files))


def _as_applied(sections: list[FileDiff], touched: dict[str, TouchedFile]) -> list[FileDiff]:
    """One file's change. The hunks stand if they tell what happened, and else the two whole files are compared."""
    first, last = sections[0], sections[-1]
    old, new = touched.get(first.old_path or first.path), touched.get(last.path)
    if old is None or new is None:
        return sections
    file = replace(first, new_path=last.new_path, new_mode=last.new_mode)
    moves = bool(file.old_path and file.new_path and (file.old_path, file.old_mode) != (file.new_path, file.new_mode))
    if old.before == new.after:
        return [replace(file, hunks=(), binary=False)] if moves else []
    before, after = (blob.read() if blob else b"" for blob in (old.before, new.after))
    if len(sections) == 1 and not first.binary and _describes(first, before, after):
        return sections
    if not (hunks := difference(before, after)):
        return sections
    return [replace(file, hunks=tuple(hunk.parse() for hunk in read_hunks(hunks)), binary=False)]


def _describes(file: FileDiff, before: bytes, after: bytes) -> bool:
    """Whether the lines that the file lost and gained are those of the hunks, wherever these applied."""
    expected = Counter(_lines(before))
    expected.subtract(line.text.rstrip("\r") for line in file.removed)
    expected.update(line.text.rstrip("\r") for line in file.added)
    return expected == Counter(_lines(after))


def _lines(data: bytes) -> list[str]:
    return [line.rstrip("\r\n") for line in split_lines(decode(data))]
