"""Parsing bytes as a patch, after undoing what terminals, editors and quoting did to them."""

import re

from patchjudge.diff.compose import compose
from patchjudge.diff.contents import binary_contents, git_diff, is_text
from patchjudge.diff.model import Diff, Hunk
from patchjudge.diff.sections import MalformedPatch, Section, read_hunks, render, scan
from patchjudge.records.verification import MAX_SAVED_FILE

MAX_BYTES = 64 * 2**20
MAX_LINES = 1_000_000
_LINES_PER_COMPARISON = 500
"""The least that comparing two files counts towards `MAX_LINES`, since each comparison starts Git."""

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

_COLOUR = r"\x1b\[[\d;:]*+[mK]"
_RESET = r"\x1b\[0?0?(?:;0)?m"
_GIT_RESET = "\x1b[m"
_ANY_COLOUR = re.compile(_COLOUR)
_COLOURED_HEADER = re.compile(rf"^(?:{_COLOUR})++(?:diff |--- |@@ -)", re.MULTILINE)
_MARKED_LINE = re.compile(rf"(?P<colour>(?:{_COLOUR})*+)(?P<mark>[-+ ])(?P<rest>.*)")
_INDENT = re.compile(rf"(?:[ \t]|{_COLOUR}[ \t\r]++\x1b\[m)*+")
_LAST_SPACE = re.compile(rf"(?<=\x1b\[m){_COLOUR}([ \t\r]++)\x1b\[m\Z")
_LAST_RESET = re.compile(rf"{_RESET}(?=\t?\r*+\Z)")
"""After it Git may leave a CR, and the tab that follows a file name with spaces."""


def parse(patch: bytes) -> Diff:
    """The patch's change, with each file once. What cannot be read comes back as `not_a_patch`, with the reason."""
    try:
        sections = compose(_with_text_for_binary(read_sections(patch)))
    except MalformedPatch as error:
        return Diff("not_a_patch", problem=str(error))
    return Diff("patch" if sections else "empty", tuple(section.parse() for section in sections))


def clean(patch: bytes) -> bytes:
    """The change that `parse` saw, in a form that `git apply` reads. A sound patch, or none at all, is unchanged."""
    try:
        return render(compose(read_sections(patch)))
    except MalformedPatch:
        return patch


def hunks_between(before: bytes, after: bytes) -> tuple[Hunk, ...]:
    """The hunks of Git's diff of two versions of a file. There are none if the versions are not text."""
    return tuple(hunk.parse() for hunk in read_hunks(git_diff(before, after) or ""))


def read_sections(patch: bytes) -> list[Section]:
    """The sections as they are written, perhaps several for one file. Raises MalformedPatch."""
    if len(patch) > MAX_BYTES or patch.count(b"\n") > MAX_LINES:
        raise MalformedPatch(f"it is over the limit of {MAX_BYTES >> 20} MiB or {MAX_LINES:,} lines")
    text = patch.decode("utf-8-sig", "surrogateescape")
    if not text or text.isspace():
        return []
    sections = [section for section in scan(_unwrap(_without_colours(text))) if section.is_a_change]
    if not sections:
        raise MalformedPatch(
            next((why for mark, why in _LOOKALIKES.items() if mark in text), "it holds no unified diff")
        )
    return sections


def _with_text_for_binary(sections: list[Section]) -> list[Section]:
    """Turn binary hunks that hold text into text hunks.

    Git writes a binary hunk for any file that an attribute marks as binary, and we do for text that is not UTF-8.
    """
    read, size, lines = [], 0, 0
    for section in sections:
        header, hunks = section.header, None
        # A small hunk can unpack to a large file, so the patch's limits hold for what is unpacked too.
        if header.match["binary"] and size < MAX_BYTES and lines < MAX_LINES:
            try:
                files = binary_contents(header.match["binary"], *header.object_names)
            except ValueError:
                files, size = None, size + MAX_SAVED_FILE
            if files and all(map(is_text, files)):
                hunks = git_diff(*files)
                lines += max((hunks or "").count("\n"), _LINES_PER_COMPARISON)
            size += sum(map(len, files or ()))
        read.append(section.with_hunks(read_hunks(hunks)) if hunks else section)
    return read


def _unwrap(text: str) -> str:
    """Undo the indent, padding or CR that saving or quoting added to every line. Git adds none to a header."""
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


def _without_colours(text: str) -> str:
    """The diff as it would be with no colours. Escape codes that belong to the files' own lines stay.

    A line of a file always follows a `+`, a `-` or a space, so only colouring can put a code before a header.
    """
    if "\x1b" not in text or not (header := _COLOURED_HEADER.search(text)):
        return text
    first = text[header.end() :].partition("\n")[0]
    if first.endswith("\r"):
        text = text.replace("\r\n", "\n")
    return "\n".join(_uncoloured(line, by_git=_GIT_RESET in first) for line in text.split("\n"))


def _uncoloured(line: str, *, by_git: bool) -> str:
    found = _MARKED_LINE.fullmatch(line)
    if not found:
        return _ANY_COLOUR.sub("", line)
    colour, mark, rest = found.groups()
    if by_git and rest.startswith(_GIT_RESET):
        return mark + _checked_for_whitespace(rest.removeprefix(_GIT_RESET), colour)
    # Git ends even an uncoloured line with its reset, and other tools leave such a line alone.
    if colour or by_git:
        rest = _LAST_RESET.sub("", rest)
    return mark + rest


def _checked_for_whitespace(line: str, colour: str) -> str:
    """Git colours the indent, the text and the space at the end of such a line separately."""
    found = _INDENT.match(line)
    indent = found[0] if found else ""
    text, space = line[len(indent) :], ""
    if last := _LAST_SPACE.search(text):
        text, space = text[: last.start()], last[1]
    return _ANY_COLOUR.sub("", indent) + text.removeprefix(colour).removesuffix(_GIT_RESET) + space
