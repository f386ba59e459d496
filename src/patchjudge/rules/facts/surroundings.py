"""The unchanged lines around an edit, from the whole file or from the task's own patches, never from its hunk."""

from collections.abc import Iterable, Iterator

from patchjudge.code.change import Edit, FileChange
from patchjudge.rules.context import PatchContext

_REACH = 40


def above(subject: PatchContext, change: FileChange, edit: Edit) -> Iterator[str]:
    """Nearest first, for as long as they are known."""
    start = edit.resumes - len(edit.removed)
    return _unchanged(subject, change, edit, range(start - 1, max(start - _REACH, 0), -1))


def below(subject: PatchContext, change: FileChange, edit: Edit) -> Iterator[str]:
    return _unchanged(subject, change, edit, range(edit.resumes, edit.resumes + _REACH))


def _unchanged(subject: PatchContext, change: FileChange, edit: Edit, numbers: Iterable[int]) -> Iterator[str]:
    old, shown = change.removed, subject.brief.base_lines.get(change.path, {})
    # Patches that were made from different versions of a file number its lines differently.
    if old.file is None and any(shown.get(line.number) != line.text for line in edit.removed):
        return
    for number in numbers:
        text = line.text if (line := old.line(number)) else shown.get(number)
        if text is None or number in old.at:
            return
        yield text


def indent(text: str) -> int:
    return len(text) - len(text.lstrip())
