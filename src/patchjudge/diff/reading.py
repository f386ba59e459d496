"""Reading bytes as the patch that they plainly are."""

import re
from dataclasses import dataclass, field

from patchjudge.diff.headers import HEADER, Header
from patchjudge.diff.hunks import Damaged, HunkText, read_hunk
from patchjudge.diff.model import Diff

MAX_BYTES = 64 * 2**20
MAX_LINES = 1_000_000

_START = re.compile(rf"^(?:(?P<hunk>@@)|{HEADER})", re.MULTILINE)
_FIRST_MARK = re.compile(r"^(?P<indent>[ \t]*+)(?:diff --git |\+\+\+ ).*", re.MULTILINE)
_FLUSH_MARK = re.compile(r"^(?:diff --git |@@ -)", re.MULTILINE)
_LOOKALIKES = {
    "\0": "it holds NUL bytes, so it is binary or UTF-16; save it as UTF-8",
    "*** Begin Patch": "it is in the apply_patch format, not a unified diff",
    "<<<<<<< SEARCH": "it is a search-and-replace block, not a unified diff",
    "\n***************": "it is a context diff, not a unified diff; make it with `git diff` or `diff -u`",
    "\\n@@ -": "its line breaks are written as `\\n`",
    "@@ -": "no hunk follows a `---` and a `+++` line that name its file",
    "diff --git ": "it names a file but holds no change",
}


@dataclass(slots=True)
class _File:
    header: Header
    hunks: list[HunkText] = field(default_factory=list)

    def add(self, hunk: HunkText) -> None:
        if self.header.found["binary"] or (self.hunks and self.hunks[-1].ends_like_a_header):
            raise Damaged(f"the hunk `{hunk.ranges}` needs a `---` and a `+++` line right above it to name its file")
        self.hunks.append(hunk)

    def render(self, previous: "_File | None") -> str:
        # With no hunk between them, two headers would read as one.
        git_line = previous is not None and not previous.hunks
        header = self.header.render(has_hunks=bool(self.hunks), git_line=git_line)
        return header + "".join(hunk.render() for hunk in self.hunks)


def parse(patch: bytes) -> Diff:
    """Never raises: what cannot be read comes back as `not_a_patch`, with the reason."""
    try:
        files = _read(patch, errors="replace")
    except Damaged as error:
        return Diff("not_a_patch", problem=str(error))
    described = tuple(file.header.describe(tuple(hunk.parse() for hunk in file.hunks)) for file in files)
    return Diff("patch" if files else "empty", described)


def clean(patch: bytes) -> bytes:
    """Exactly what `parse` saw, in a form that `git apply` reads. A sound patch, or no patch at all, is unchanged."""
    try:
        files = _read(patch, errors="surrogateescape")
    except Damaged:
        return patch
    return "".join(map(_File.render, files, [None, *files])).encode(errors="surrogateescape")


def _read(patch: bytes, errors: str) -> list[_File]:
    if len(patch) > MAX_BYTES or patch.count(b"\n") > MAX_LINES:
        raise Damaged(f"it is over the limit of {MAX_BYTES >> 20} MiB or {MAX_LINES:,} lines")
    text = patch.decode("utf-8-sig", errors)
    if not text or text.isspace():
        return []
    files = [file for file in _scan(_unwrap(text)) if file.hunks or file.header.is_a_change]
    if not files:
        raise Damaged(next((why for mark, why in _LOOKALIKES.items() if mark in text), "it holds no unified diff"))
    return files


def _unwrap(text: str) -> str:
    """Undo what saving or quoting did to every line. Headers tell: Git never indents them or ends them with CR."""
    if not text.endswith("\n"):
        text += "\n"
    mark = _FIRST_MARK.search(text)
    if mark and mark[0].endswith("\r"):
        text = text.replace("\r\n", "\n")
    if mark and mark["indent"] and not _FLUSH_MARK.search(text):
        text = "\n".join(line.removeprefix(mark["indent"]) for line in text.split("\n"))
    return "\n" * text.count("\n", 0, len(text) - len(text.lstrip())) + text.lstrip()


def _scan(text: str) -> list[_File]:
    """Whatever lies between headers and hunks (prose, fences, mail) is passed over, as Git does."""
    files: list[_File] = []
    position = 0
    while start := _START.search(text, position):
        position = start.end()
        if not start["hunk"]:
            files.append(_File(Header.of(start)))
        elif files:
            hunk, position = read_hunk(text, start.start())
            files[-1].add(hunk)
    return files
