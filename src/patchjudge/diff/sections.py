"""A patch as it is written: a section for each file, made of a header and hunks.

Models and mail programs damage patches, so the reader repairs what has only one possible meaning, such as a hunk's
wrong line counts, and raises `MalformedPatch` for the rest. Sections can be written out again for `git apply`.
"""

import posixpath
import re
from dataclasses import dataclass, field

from patchjudge.diff.contents import readable
from patchjudge.diff.model import FileDiff, Hunk, Line

_EXTENDED_KEY = (
    r"old mode|new mode|new file mode|deleted file mode|(?:rename|copy) (?:from|to)|(?:dis)?similarity index|index"
)
_BINARY = r"Binary files .*\n|GIT binary patch\n(?:(?:literal|delta) \d+\n(?:[A-Za-z]\S{5,}\n)*+\n?){1,2}"
_FILE_HEADER = (
    r"(?=diff --git |--- .*\n\+\+\+ )"
    rf"(?:diff --git (?P<names>.*)\n(?P<extended>(?:(?:{_EXTENDED_KEY}) .*\n)*+)(?P<binary>{_BINARY})?)?"
    r"(?(binary)|(?:--- (?P<old>.*)\n\+\+\+ (?P<new>.*)\n)?)"
)
_EXTENDED_LINE = re.compile(rf"({_EXTENDED_KEY}) (.*)\n")
_START = re.compile(rf"^(?:(?P<hunk>@@)|{_FILE_HEADER})", re.MULTILINE)

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"')
_STAMP = re.compile(r"\t| \d{4}-\d\d-\d\d \d\d:\d\d")
_EPOCH = re.compile(r"\s(?:1970-01-01 00:00:00(?:\.0+)?(?: \+0000)?)$")
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_ESCAPES = {b"a": b"\a", b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}
_NULL = "/dev/null"

CONTEXT = 3
"""How many unchanged lines Git shows on each side of a change."""
_HUNK_HEADER = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@(.*)\n")
_NEXT_FILE = r"--- .*\n\+\+\+ .*\n@@"
_MARKED = re.compile(rf"(?:(?!{_NEXT_FILE})[-+ \\].*\n|\r?\n)*+")
_UNTIL_NEXT_PART = re.compile(rf"(?:(?!{_NEXT_FILE}|@@|diff |```|~~~).*\n)*+")
_TWO_NAMES = re.compile(r"--- .*\n\+\+\+ .*\n")
_CHANGE = re.compile(r"^[-+]", re.MULTILINE)

MarkedLine = tuple[str, str]
"""A line's `+`, `-` or space, and the line exactly as the file has it, with its ending."""


class MalformedPatch(Exception):
    """The text cannot be read as a patch without guessing. The message says why."""


@dataclass(frozen=True, slots=True)
class Header:
    """The lines that say which file a section changes, and how."""

    match: re.Match[str]
    """The header as written."""
    extended: dict[str, str]
    """Git's extended header lines, by their first words."""
    old_path: str | None
    new_path: str | None

    @classmethod
    def of(cls, match: re.Match[str]) -> "Header":
        extended = dict(_EXTENDED_LINE.findall(match["extended"] or ""))
        old, new = _paths(match)
        for verb in ("rename", "copy"):
            if f"{verb} from" in extended and f"{verb} to" in extended:
                return cls(match, extended, _unquote(extended[f"{verb} from"]), _unquote(extended[f"{verb} to"]))
        if old and new:
            # Two names with no rename are a file and its backup, such as `x.orig` and `x`.
            old = new = old if new.startswith(old) else new
        if "new file mode" in extended:
            return cls(match, extended, None, new or old)
        if "deleted file mode" in extended:
            return cls(match, extended, old or new, None)
        return cls(match, extended, old, new)

    @classmethod
    def write(
        cls, paths: tuple[str | None, str | None], modes: tuple[str | None, str | None], index: str, *, copied: bool
    ) -> "Header":
        """The header that Git would write. Each pair is before and after, and `index` is `old..new` or empty."""
        (old, new), (old_mode, new_mode) = paths, modes
        lines = [f"diff --git {_quote(f'a/{old or new}')} {_quote(f'b/{new or old}')}"]
        if not old:
            lines.append(f"new file mode {new_mode or '100644'}")
        elif not new:
            lines.append(f"deleted file mode {old_mode or '100644'}")
        elif old_mode and new_mode and old_mode != new_mode:
            lines += [f"old mode {old_mode}", f"new mode {new_mode}"]
        elif old_mode and index:
            index += f" {old_mode}"
        if old and new and old != new:
            verb = "copy" if copied else "rename"
            lines += [f"{verb} from {_quote(old)}", f"{verb} to {_quote(new)}"]
        if index:
            lines.append(f"index {index}")
        match = re.match(_FILE_HEADER, "\n".join(lines) + "\n")
        assert match
        return cls(match, dict(_EXTENDED_LINE.findall(match["extended"])), old, new)

    @property
    def object_names(self) -> tuple[str, str]:
        """Git's object names for the file before and after, or empty strings."""
        old, _, new = self.extended.get("index", "").partition(" ")[0].partition("..")
        return old, new

    @property
    def modes(self) -> tuple[str | None, str | None]:
        kept = self.extended.get("index", "").partition(" ")[2].strip() or None
        old = self.extended.get("old mode") or self.extended.get("deleted file mode") or (self.old_path and kept)
        new = self.extended.get("new mode") or self.extended.get("new file mode") or (self.new_path and kept)
        return old and readable(old), new and readable(new)

    @property
    def copied(self) -> bool:
        return "copy from" in self.extended

    @property
    def is_a_change(self) -> bool:
        """Whether it changes the file even with no hunk, as a rename does."""
        return bool(self.match["binary"] or self.extended.keys() - {"index"})

    def parse(self, hunks: tuple[Hunk, ...]) -> FileDiff:
        # Tools other than Git write a new file as a change to an empty one.
        created = not self.extended and self.new_path and len(hunks) == 1 and _fills_an_empty_file(hunks[0])
        old_path = None if created else self.old_path
        old_mode, new_mode = self.modes
        return FileDiff(
            _printable_path(old_path),
            _printable_path(self.new_path),
            hunks,
            old_mode=old_mode,
            new_mode=new_mode,
            binary=bool(self.match["binary"]),
            copied=self.copied,
        )

    def render(self, *, has_hunks: bool, git_line: bool) -> str:
        """The header as written if Git reads it the way we do, and otherwise as Git would write it."""
        binary = self.match["binary"] or ""
        if binary.startswith("GIT") and not binary.endswith("\n\n"):
            binary += "\n"
        old, new = f"a/{self.old_path or self.new_path}", f"b/{self.new_path or self.old_path}"
        text = ""
        if (names := self.match["names"]) is not None or git_line:
            names = names if _split(names or "") == (old, new) else f"{_quote(old)} {_quote(new)}"
            text = f"diff --git {names}\n{self._missing_extended_line()}{self.match['extended'] or ''}{binary}"
        if has_hunks:
            text += _name_line("---", self.match["old"], old if self.old_path else _NULL)
            text += _name_line("+++", self.match["new"], new if self.new_path else _NULL)
        return text

    def _missing_extended_line(self) -> str:
        if self.old_path and self.new_path:
            return ""
        key = "deleted file mode" if self.old_path else "new file mode"
        return "" if key in self.extended else f"{key} 100644\n"


@dataclass(frozen=True, slots=True)
class HunkText:
    """One hunk as written: its `@@` line, and its lines with their marks."""

    header: re.Match[str]
    lines: list[str]

    @property
    def ranges(self) -> str:
        return self.header.string[self.header.start() : self.header.start(5)]

    @property
    def ends_like_a_header(self) -> bool:
        """Whether its last two lines may be the `---` and `+++` lines of the next file.

        A hunk that has context would end with context if another hunk of the same file followed.
        """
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
    def marked(self) -> list[MarkedLine]:
        marked: list[MarkedLine] = []
        for line in self.lines:
            if line[0] != "\\":
                marked.append((line[0], line[1:] + "\n"))
            elif marked:
                marked[-1] = marked[-1][0], marked[-1][1].removesuffix("\n")
        return marked

    def render(self) -> str:
        header = self.header[0]
        if (counts := _count(self.lines)) != _stated_counts(self.header):
            old, new = (f"{first - (not size)},{size}" for first, size in zip(self.first_lines(), counts, strict=True))
            header = f"@@ -{old} +{new} @@{self.header[5]}\n"
        return header + "".join(line + "\n" for line in self.lines)

    def first_lines(self) -> tuple[int, int]:
        """Its first line numbers, before and after. A header numbers an empty side by the line before it."""
        old_count, new_count = _stated_counts(self.header)
        return max(int(self.header[1]) + (not old_count), 1), max(int(self.header[3]) + (not new_count), 1)


@dataclass(slots=True, eq=False)
class Section:
    """The part of a patch that is about one file: a header and its hunks."""

    header: Header
    hunks: list[HunkText] = field(default_factory=list)

    @property
    def is_a_change(self) -> bool:
        return bool(self.hunks) or self.header.is_a_change

    def add(self, hunk: HunkText) -> None:
        if self.header.match["binary"] or (self.hunks and self.hunks[-1].ends_like_a_header):
            raise MalformedPatch(
                f"the hunk `{hunk.ranges}` needs a `---` and a `+++` line right above it to name its file"
            )
        self.hunks.append(hunk)

    def with_hunks(self, hunks: list[HunkText]) -> "Section":
        """A copy with these hunks in place of its own, whether those are text or binary."""
        header = self.header
        index = "..".join(header.object_names) if all(header.object_names) else ""
        return Section(
            Header.write((header.old_path, header.new_path), header.modes, index, copied=header.copied), hunks
        )

    def parse(self) -> FileDiff:
        return self.header.parse(tuple(hunk.parse() for hunk in self.hunks))

    def render(self, previous: "Section | None" = None) -> str:
        # With no hunk between them, two headers would read as one.
        git_line = previous is not None and not previous.hunks
        header = self.header.render(has_hunks=bool(self.hunks), git_line=git_line)
        return header + "".join(hunk.render() for hunk in self.hunks)


def scan(text: str) -> list[Section]:
    """The sections of a text. As in Git, what lies between them (prose, code fences, mail) is skipped."""
    sections: list[Section] = []
    position = 0
    while start := _START.search(text, position):
        position = start.end()
        if not start["hunk"]:
            sections.append(Section(Header.of(start)))
        elif sections:
            hunk, position = read_hunk(text, start.start())
            sections[-1].add(hunk)
    return sections


def read_hunks(text: str) -> list[HunkText]:
    """The hunks of a text that holds valid hunks and nothing else."""
    hunks, position = [], 0
    while position < len(text):
        hunk, position = read_hunk(text, position)
        hunks.append(hunk)
    return hunks


def render(sections: list[Section]) -> bytes:
    """The sections as a patch that `git apply` reads."""
    return "".join(map(Section.render, sections, [None, *sections])).encode(errors="surrogateescape")


def write_hunk(old: int, new: int, marked: list[MarkedLine]) -> HunkText:
    """The hunk of these lines, which start at those line numbers."""
    old_count, new_count = _count([mark for mark, _ in marked])
    text = f"@@ -{old - (not old_count)},{old_count} +{new - (not new_count)},{new_count} @@\n"
    lines = []
    for mark, line in marked:
        lines.append(mark + line.removesuffix("\n"))
        if not line.endswith("\n"):
            lines.append("\\ No newline at end of file")
    header = _HUNK_HEADER.match(text)
    assert header
    return HunkText(header, lines)


def split_lines(text: str) -> list[str]:
    """The lines with their endings. For Git, only a line feed ends a line."""
    return re.findall(r".*\n|.+", text)


def read_hunk(text: str, start: int) -> tuple[HunkText, int]:
    """The hunk whose `@@` is at `start`, and where to go on reading."""
    header = _HUNK_HEADER.match(text, start)
    if not header:
        raise MalformedPatch(f"line {_line_at(text, start)} is not a hunk header like `@@ -1,3 +1,4 @@`")
    lines, end = _take_lines(_MARKED, text, header.end())
    if _count(lines) != _stated_counts(header):
        lines, end = _repair(text, header, lines, end)
        if not any(line[0] in "+-" for line in lines):
            raise MalformedPatch(f"the hunk at line {_line_at(text, start)} ends before its first change")
    return HunkText(header, lines), end


# File names


def _printable_path(path: str | None) -> str | None:
    """A name that is not UTF-8 must still fit in a JSON record."""
    return path and path.encode(errors="surrogateescape").decode(errors="replace")


def _fills_an_empty_file(hunk: Hunk) -> bool:
    return bool(hunk.lines) and all(line.kind == "+" and line.old == 1 for line in hunk.lines)


def _paths(match: re.Match[str]) -> tuple[str | None, str | None]:
    """Both paths from the root of the repository."""
    in_git_line = _split(match["names"] or "")
    old, new = in_git_line if match["old"] is None else (_name(match["old"]), _name(match["new"]))
    left, right = in_git_line if _NULL in (old, new) and match["names"] else (old, new)
    # `diff -N` dates a file that does not exist to 1970.
    old, new = (_NULL if _EPOCH.search(match[side] or "") else name for side, name in (("old", old), ("new", new)))
    (left_top, _, left_rest), (right_top, _, right_rest) = left.partition("/"), right.partition("/")
    prefixed = left_top != right_top and bool(left_rest) and left_rest == right_rest
    # A patch with no prefixes may be about a folder that is really called `a`, and then Git's line names it twice.
    unprefixed = bool(match["names"]) and in_git_line[0] == in_git_line[1]

    def path(name: str) -> str | None:
        if name == _NULL:
            return None
        strip = prefixed or (name.startswith(("a/", "b/")) and not unprefixed)
        return posixpath.normpath(name.partition("/")[2] if strip else name)

    return (path(old), path(new)) if (old, new) != (_NULL, _NULL) else (_NULL, _NULL)


def _split(names: str) -> tuple[str, str]:
    """The two names on a `diff --git` line, where spaces are not quoted."""
    if first := _QUOTED.match(names):
        return _unquote(first[0]), _unquote(names[first.end() + 1 :])
    middle = len(names) // 2
    left, right = names[:middle], names[middle + 1 :]
    if names[middle : middle + 1] == " " and (left == right or left[1:] == right[1:]):
        return left, right
    cut = next((at for mark in (' "', " b/", " ") if (at := names.find(mark)) >= 0), len(names))
    return names[:cut], _unquote(names[cut + 1 :] or names)


def _name(written: str) -> str:
    """The name on a `---` or `+++` line."""
    if quoted := _QUOTED.match(written):
        return _unquote(quoted[0])
    name, *stamp = _STAMP.split(written, maxsplit=1)
    return name if stamp else name.strip()


def _name_line(mark: str, written: str | None, name: str) -> str:
    return f"{mark} {written if written is not None and _name(written) == name else _quote(name)}\n"


def _unquote(name: str) -> str:
    if not _QUOTED.fullmatch(name):
        return name
    raw = name[1:-1].encode(errors="surrogateescape")
    raw = _ESCAPE.sub(lambda e: bytes([int(e[1], 8)]) if len(e[1]) == 3 else _ESCAPES.get(e[1], e[1]), raw)
    return raw.decode(errors="surrogateescape")


def _quote(name: str) -> str:
    if not re.search(r"[^!#-\[\]-~]", name):
        return name
    raw = name.encode(errors="surrogateescape")
    return '"' + re.sub(rb"[^ !#-\[\]-~]", lambda byte: b"\\%03o" % byte[0][0], raw).decode() + '"'


# Where a hunk ends, when its header cannot be trusted to say


def _repair(text: str, header: re.Match[str], lines: list[str], end: int) -> tuple[list[str], int]:
    """The hunk's lines and their end, when they do not add up to the counts in its header."""
    stated = _stated_counts(header)
    if (size := _fit(lines, stated)) is not None:
        return (_without_blank_end(lines) if _continues_hunk(lines[size:]) else lines[:size]), end

    old, new = _count(lines)
    lacking = stated[0] - old, stated[1] - new
    # With no context, removing `-- x` and adding `++ y` looks like the next file's header.
    if lacking == (1, 1) and all(line[0] != " " for line in lines) and _TWO_NAMES.match(text, end):
        names, end = _take_lines(_TWO_NAMES, text, end)
        return lines + names, end
    if min(lacking) >= 0:
        rest, rest_end = _take_lines(_UNTIL_NEXT_PART, text, end)
        if _CHANGE.search(text, end, rest_end):
            # Context lines that lost their space. Stopping at the first would apply a part of the hunk.
            if (size := _fit(lines + rest, stated)) is None:
                raise MalformedPatch(
                    f"line {_line_at(text, end)} is inside a hunk but starts with none of `+`, `-` or space"
                )
            if any(line[0] in "+-" for line in (lines + rest)[len(lines) : size]):
                return (lines + rest)[:size], rest_end
        if lacking[0] == lacking[1] and _was_trimmed(lines, lacking[0]) and not text.startswith("@@", end):
            return lines + [" "] * lacking[0], end
    return _without_blank_end(lines), end


def _was_trimmed(lines: list[str], lacking: int) -> bool:
    """Whether the missing lines could be blank context at the end, lost when whitespace was trimmed."""
    marks = "".join(line[0] for line in lines)
    leading, trailing = len(marks) - len(marks.lstrip(" ")), len(marks) - len(marks.rstrip(" "))
    return trailing + lacking <= max(CONTEXT, leading) and not marks.endswith("\\")


def _continues_hunk(extra: list[str]) -> bool:
    """Whether lines past the header's count belong to the hunk, and not to a mail signature or a list in prose."""
    if not extra or extra[0].rstrip() in ("--", "---") or _are_two_names(extra[:2]):
        return False
    return not extra[0].isspace() or any(line[0] == "+" for line in extra)


def _are_two_names(lines: list[str]) -> bool:
    return bool(_TWO_NAMES.match("\n".join(lines) + "\n"))


def _fit(lines: list[str], stated: tuple[int, int]) -> int | None:
    """How many of the lines make up exactly the stated counts."""
    old, new = stated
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


def _take_lines(pattern: re.Pattern[str], text: str, start: int) -> tuple[list[str], int]:
    """The lines that `pattern` takes at `start`, with a space put back on those that have no mark, and their end."""
    match = pattern.match(text, start)
    end = match.end() if match else start
    return [line if line and line[0] in "+- \\" else " " + line for line in text[start:end].split("\n")[:-1]], end


def _count(lines: list[str]) -> tuple[int, int]:
    marks = "".join([line[0] for line in lines])
    context = marks.count(" ")
    return context + marks.count("-"), context + marks.count("+")


def _stated_counts(header: re.Match[str]) -> tuple[int, int]:
    return int(header[2] or 1), int(header[4] or 1)


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
