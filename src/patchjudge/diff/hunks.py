"""Where a hunk ends, when its header cannot be trusted to say."""

import re
from dataclasses import dataclass

from patchjudge.diff.model import Hunk, Line
from patchjudge.diff.text import readable

_CONTEXT = 3
_HEADER = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@(.*)\n")
_NEXT_FILE = r"--- .*\n\+\+\+ .*\n@@"
_MARKED = re.compile(rf"(?:(?!{_NEXT_FILE})[-+ \\].*\n|\r?\n)*+")
_UNTIL_NEXT_PART = re.compile(rf"(?:(?!{_NEXT_FILE}|@@|diff |```|~~~).*\n)*+")
_TWO_NAMES = re.compile(r"--- .*\n\+\+\+ .*\n")
_CHANGE = re.compile(r"^[-+]", re.MULTILINE)


Marked = tuple[str, str]
"""A line's `+`, `-` or space, and the line exactly as the file has it, with its ending."""


class Damaged(Exception):
    """Any reading of the text would be a guess. The message says why."""


@dataclass(frozen=True, slots=True)
class HunkText:
    header: re.Match[str]
    lines: list[str]

    @property
    def ranges(self) -> str:
        return self.header.string[self.header.start() : self.header.start(5)]

    @property
    def ends_like_a_header(self) -> bool:
        """A hunk that has context ends with context when another follows, so there these lines may name a file."""
        return _are_two_names(self.lines[-2:]) and any(line[0] == " " for line in self.lines)

    def parse(self) -> Hunk:
        old, new = self.first_lines()
        lines = []
        for line in self.lines:
            mark, text = line[0], readable(line[1:].removesuffix("\r"))
            if mark == " ":
                lines.append(Line(" ", text, old, new))
                old += 1
                new += 1
            elif mark == "+":
                lines.append(Line("+", text, old, new))
                new += 1
            elif mark == "-":
                lines.append(Line("-", text, old, new))
                old += 1
        return Hunk(readable(self.header[5].strip()), tuple(lines))

    @property
    def marked(self) -> list[Marked]:
        marked: list[Marked] = []
        for line in self.lines:
            if line[0] != "\\":
                marked.append((line[0], line[1:] + "\n"))
            elif marked:
                marked[-1] = marked[-1][0], marked[-1][1].removesuffix("\n")
        return marked

    def render(self) -> str:
        header = self.header[0]
        if (counts := _count(self.lines)) != _promised(self.header):
            old, new = (f"{first - (not size)},{size}" for first, size in zip(self.first_lines(), counts, strict=True))
            header = f"@@ -{old} +{new} @@{self.header[5]}\n"
        return header + "".join(line + "\n" for line in self.lines)

    def first_lines(self) -> tuple[int, int]:
        """A header numbers an empty side by the line before it."""
        old_count, new_count = _promised(self.header)
        return max(int(self.header[1]) + (not old_count), 1), max(int(self.header[3]) + (not new_count), 1)


def write_hunk(old: int, new: int, marked: list[Marked]) -> HunkText:
    """The hunk of these lines, which start at those line numbers."""
    old_count, new_count = _count([mark for mark, _ in marked])
    text = f"@@ -{old - (not old_count)},{old_count} +{new - (not new_count)},{new_count} @@\n"
    lines = []
    for mark, line in marked:
        lines.append(mark + line.removesuffix("\n"))
        if not line.endswith("\n"):
            lines.append("\\ No newline at end of file")
    header = _HEADER.match(text)
    assert header
    return HunkText(header, lines)


def split_lines(text: str) -> list[str]:
    """With their endings. For Git, only a line feed ends a line."""
    return re.findall(r".*\n|.+", text)


def read_hunk(text: str, start: int) -> tuple[HunkText, int]:
    """The hunk whose `@@` is at `start`, and where to go on reading."""
    header = _HEADER.match(text, start)
    if not header:
        raise Damaged(f"line {_line_at(text, start)} is not a hunk header like `@@ -1,3 +1,4 @@`")
    lines, end = _lines(_MARKED, text, header.end())
    if _count(lines) != _promised(header):
        lines, end = _mend(text, header, lines, end)
        if not any(line[0] in "+-" for line in lines):
            raise Damaged(f"the hunk at line {_line_at(text, start)} ends before its first change")
    return HunkText(header, lines), end


def _mend(text: str, header: re.Match[str], lines: list[str], end: int) -> tuple[list[str], int]:
    promised = _promised(header)
    if (size := _fit(lines, promised)) is not None:
        return (_without_blank_end(lines) if _goes_on(lines[size:]) else lines[:size]), end

    old, new = _count(lines)
    lacking = promised[0] - old, promised[1] - new
    # With no context, removing `-- x` and adding `++ y` looks like the next file's header.
    if lacking == (1, 1) and all(line[0] != " " for line in lines) and _TWO_NAMES.match(text, end):
        names, end = _lines(_TWO_NAMES, text, end)
        return lines + names, end
    if min(lacking) >= 0:
        rest, rest_end = _lines(_UNTIL_NEXT_PART, text, end)
        if _CHANGE.search(text, end, rest_end):
            # Context lines that lost their space. Stopping at the first would apply a part of the hunk.
            if (size := _fit(lines + rest, promised)) is None:
                raise Damaged(f"line {_line_at(text, end)} is inside a hunk but starts with none of `+`, `-` or space")
            if any(line[0] in "+-" for line in (lines + rest)[len(lines) : size]):
                return (lines + rest)[:size], rest_end
        if lacking[0] == lacking[1] and _was_trimmed(lines, lacking[0]) and not text.startswith("@@", end):
            return lines + [" "] * lacking[0], end
    return _without_blank_end(lines), end


def _was_trimmed(lines: list[str], lacking: int) -> bool:
    """Whether the lacking lines fit as the blank end of the context, which trimming whitespace takes away."""
    marks = "".join(line[0] for line in lines)
    leading, trailing = len(marks) - len(marks.lstrip(" ")), len(marks) - len(marks.rstrip(" "))
    return trailing + lacking <= max(_CONTEXT, leading) and not marks.endswith("\\")


def _goes_on(extra: list[str]) -> bool:
    """Whether lines past the header's count belong to the hunk, and not to a mail signature or a list in prose."""
    if not extra or extra[0].rstrip() in ("--", "---") or _are_two_names(extra[:2]):
        return False
    return not extra[0].isspace() or any(line[0] == "+" for line in extra)


def _are_two_names(lines: list[str]) -> bool:
    return bool(_TWO_NAMES.match("\n".join(lines) + "\n"))


def _fit(lines: list[str], promised: tuple[int, int]) -> int | None:
    """How many of the lines make up exactly the promised counts."""
    old, new = promised
    for index, line in enumerate(lines):
        if line[0] != "\\":
            if old == new == 0:
                return index
            old -= line[0] != "+"
            new -= line[0] != "-"
    return len(lines) if old == new == 0 else None


def _without_blank_end(lines: list[str]) -> list[str]:
    """Blank lines after a miscounted hunk may be mere spacing. One stays if it is all the context there is."""
    size = len(lines)
    while size > 1 and lines[size - 1].isspace() and lines[size - 2][0] in " \\":
        size -= 1
    return lines[:size]


def _lines(pattern: re.Pattern[str], text: str, start: int) -> tuple[list[str], int]:
    """The lines that `pattern` takes at `start`, with a space put back on those that have no mark, and their end."""
    found = pattern.match(text, start)
    end = found.end() if found else start
    return [line if line and line[0] in "+- \\" else " " + line for line in text[start:end].split("\n")[:-1]], end


def _count(lines: list[str]) -> tuple[int, int]:
    marks = "".join([line[0] for line in lines])
    context = marks.count(" ")
    return context + marks.count("-"), context + marks.count("+")


def _promised(header: re.Match[str]) -> tuple[int, int]:
    return int(header[2] or 1), int(header[4] or 1)


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
