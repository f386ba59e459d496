"""The part of a patch that is about one file: a header and its hunks."""

import re
from dataclasses import dataclass, field

from patchjudge.diff.headers import HEADER, Header
from patchjudge.diff.hunks import Damaged, HunkText, read_hunk
from patchjudge.diff.model import FileDiff

_START = re.compile(rf"^(?:(?P<hunk>@@)|{HEADER})", re.MULTILINE)


@dataclass(slots=True, eq=False)
class Section:
    header: Header
    hunks: list[HunkText] = field(default_factory=list)

    @property
    def is_a_change(self) -> bool:
        return bool(self.hunks) or self.header.is_a_change

    def add(self, hunk: HunkText) -> None:
        if self.header.found["binary"] or (self.hunks and self.hunks[-1].ends_like_a_header):
            raise Damaged(f"the hunk `{hunk.ranges}` needs a `---` and a `+++` line right above it to name its file")
        self.hunks.append(hunk)

    def with_hunks(self, hunks: list[HunkText]) -> "Section":
        """With these in place of its own, whether those are text or binary."""
        header = self.header
        index = "..".join(header.names) if all(header.names) else ""
        return Section(
            Header.write((header.old_path, header.new_path), header.modes, index, copied=header.copied), hunks
        )

    def describe(self) -> FileDiff:
        return self.header.describe(tuple(hunk.parse() for hunk in self.hunks))

    def render(self, previous: "Section | None" = None) -> str:
        # With no hunk between them, two headers would read as one.
        git_line = previous is not None and not previous.hunks
        header = self.header.render(has_hunks=bool(self.hunks), git_line=git_line)
        return header + "".join(hunk.render() for hunk in self.hunks)


def scan(text: str) -> list[Section]:
    """Whatever lies between headers and hunks (prose, fences, mail) is passed over, as Git does."""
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
    """Of a text that holds sound hunks and nothing else."""
    hunks, position = [], 0
    while position < len(text):
        hunk, position = read_hunk(text, position)
        hunks.append(hunk)
    return hunks


def render(sections: list[Section]) -> bytes:
    return "".join(map(Section.render, sections, [None, *sections])).encode(errors="surrogateescape")
