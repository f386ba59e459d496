"""Reading bytes as the patch that they plainly are."""

import re

from patchjudge.diff import binary
from patchjudge.diff.colours import without_colours
from patchjudge.diff.composing import compose
from patchjudge.diff.hunks import Damaged
from patchjudge.diff.model import Diff
from patchjudge.diff.sections import Section, read_hunks, render, scan
from patchjudge.diff.text import difference, is_text
from patchjudge.records.verification import MAX_SAVED_FILE

MAX_BYTES = 64 * 2**20
MAX_LINES = 1_000_000
_LINES_PER_COMPARISON = 500
"""The least that one counts for, since each starts Git."""

_FIRST_MARK = re.compile(r"^(?P<indent>[ \t]*+)(?:diff --git |\+\+\+ ).*", re.MULTILINE)
_FLUSH_MARK = re.compile(r"^(?:diff --git |@@ -)", re.MULTILINE)
_UNPADDED = re.compile(r"[^ \n]\n")
_LOOKALIKES = {
    "\0": "it holds NUL bytes, so it is binary or UTF-16; save it as UTF-8",
    "*** Begin Patch": "it is in the apply_patch format, not a unified diff",
    "<<<<<<< SEARCH": "it is a search-and-replace block, not a unified diff",
    "\n***************": "it is a context diff, not a unified diff; make it with `git diff` or `diff -u`",
    "\\n@@ -": "its line breaks are written as `\\n`",
    "@@ -": "no hunk follows a `---` and a `+++` line that name its file",
    "diff --git ": "it names a file but holds no change",
}


def parse(patch: bytes) -> Diff:
    """The patch's change, with each file once. What cannot be read comes back as `not_a_patch`, with the reason."""
    try:
        sections = compose(_with_text_for_binary(read_sections(patch)))
    except Damaged as error:
        return Diff("not_a_patch", problem=str(error))
    return Diff("patch" if sections else "empty", tuple(section.describe() for section in sections))


def clean(patch: bytes) -> bytes:
    """The change that `parse` saw, in a form that `git apply` reads. A sound patch, or none at all, is unchanged."""
    try:
        return render(compose(read_sections(patch)))
    except Damaged:
        return patch


def read_sections(patch: bytes) -> list[Section]:
    """As they are written. Raises Damaged."""
    if len(patch) > MAX_BYTES or patch.count(b"\n") > MAX_LINES:
        raise Damaged(f"it is over the limit of {MAX_BYTES >> 20} MiB or {MAX_LINES:,} lines")
    text = patch.decode("utf-8-sig", "surrogateescape")
    if not text or text.isspace():
        return []
    sections = [section for section in scan(_unwrap(without_colours(text))) if section.is_a_change]
    if not sections:
        raise Damaged(next((why for mark, why in _LOOKALIKES.items() if mark in text), "it holds no unified diff"))
    return sections


def _with_text_for_binary(sections: list[Section]) -> list[Section]:
    """Git writes a binary hunk for any file that an attribute marks so, and we do for text that is not UTF-8."""
    read, size, lines = [], 0, 0
    for section in sections:
        header, hunks = section.header, None
        # A small hunk can unpack to a large file, so the patch's limits hold for what is unpacked too.
        if header.found["binary"] and size < MAX_BYTES and lines < MAX_LINES:
            try:
                files = binary.contents(header.found["binary"], *header.names)
            except ValueError:
                files, size = None, size + MAX_SAVED_FILE
            if files and all(map(is_text, files)):
                hunks = difference(*files)
                lines += max((hunks or "").count("\n"), _LINES_PER_COMPARISON)
            size += sum(map(len, files or ()))
        read.append(section.with_hunks(read_hunks(hunks)) if hunks else section)
    return read


def _unwrap(text: str) -> str:
    """Undo what saving or quoting did to every line. Headers tell: Git never indents or pads them, nor adds a CR."""
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if not text.endswith("\n"):
        text += "\n"
    mark = _FIRST_MARK.search(text)
    if mark and mark[0].endswith("\r"):
        text = text.replace("\r\n", "\n")
    if mark and mark[0].rstrip("\r").endswith(" ") and not _UNPADDED.search(text):
        text = text.replace(" \n", "\n")
    if mark and mark["indent"] and not _FLUSH_MARK.search(text):
        text = "\n".join(line.removeprefix(mark["indent"]) for line in text.split("\n"))
    return "\n" * text.count("\n", 0, len(text) - len(text.lstrip())) + text.lstrip()
