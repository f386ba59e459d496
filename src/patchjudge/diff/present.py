"""Leaving out of a patch what the starting tree already has.

An image's set-up can edit the repository. A patch that was taken against the base commit then repeats those edits.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby

from patchjudge.diff.binary import has_name
from patchjudge.diff.composing import compose
from patchjudge.diff.hunks import HunkText, Marked, split_lines, write_hunk
from patchjudge.diff.reading import read_sections
from patchjudge.diff.sections import Section, render

_REACH = 500
"""How many lines from its stated place a hunk is looked for."""


def without_present(patch: bytes, tree: Mapping[str, bytes | None]) -> bytes:
    """`diff.clean(patch)`, less what `tree` has. That holds the files that the patch names, with None for absent."""
    sections = compose(read_sections(patch))
    paths = [section.header.new_path or section.header.old_path for section in sections]
    # Of sections that stay apart, only the first starts from the tree.
    repeated = {path for path, count in Counter(paths).items() if count > 1}
    rest = (one if path in repeated else _rest(one, tree) for one, path in zip(sections, paths, strict=True))
    return render([section for section in rest if section and section.is_a_change])


def _rest(section: Section, tree: Mapping[str, bytes | None]) -> Section | None:
    header = section.header
    path = header.old_path or header.new_path or ""
    if path not in tree:
        return section
    if (data := tree[path]) is None:
        return section if header.new_path else None
    if header.found["binary"]:
        return None if path == header.new_path and has_name(data, header.names[1]) else section
    text = data.decode(errors="surrogateescape")
    if not header.old_path:
        return None if text == "".join(line for hunk in section.hunks for _, line in hunk.marked) else section
    if not header.new_path:
        return section
    lines = split_lines(text)
    hunks = [hunk if _fits(hunk, text, lines) else _rest_of_hunk(hunk, lines) for hunk in section.hunks]
    return Section(header, [hunk for hunk in hunks if hunk])


def _fits(hunk: HunkText, text: str, lines: list[str]) -> bool:
    """As for Git, a hunk with no context on one side belongs at that end of the file."""
    marked = hunk.marked
    old, stated = [line for mark, line in marked if mark != "+"], hunk.first_lines()[0] - 1
    before = "".join(old)
    if marked and marked[-1][0] != " ":
        return text.endswith(before)
    if marked and marked[0][0] != " ":
        return text.startswith(before)
    return lines[stated : stated + len(old)] == old or text.startswith(before) or f"\n{before}" in text


def _rest_of_hunk(hunk: HunkText, lines: list[str]) -> HunkText | None:
    """None if the file has all of the hunk's edits. The hunk itself if it has none, or the hunk fits nowhere."""
    marked = hunk.marked
    blocks = [list(block) for _, block in groupby(marked, key=lambda line: line[0] == " ")]
    stated = hunk.first_lines()[1] - 1
    near = range(max(stated - _REACH, 0), min(stated + _REACH, len(lines)))
    for start in sorted(near, key=lambda start: abs(start - stated)) if marked[0][0] == " " else [0]:
        if (rest := _follow(blocks, lines, start)) is not None:
            return write_hunk(start + 1, start + 1, rest) if any(mark != " " for mark, _ in rest) else None
    return hunk


def _follow(blocks: list[list[Marked]], lines: list[str], at: int) -> list[Marked] | None:
    """The hunk as it is still to be applied at that line. The blocks are context and edits by turns."""
    rest: list[Marked] = []
    for block, following in zip(blocks, [*blocks[1:], []], strict=True):
        old = [line for mark, line in block if mark != "+"]
        new = [line for mark, line in block if mark != "-"]
        if block[0][0] == " ":
            there = old if lines[at : at + len(old)] == old else None
        else:
            there = _state(old, new, [line for _, line in following], lines, at)
        if there is None:
            return None
        if there == new:
            rest += [(" ", line) for line in new]
        else:
            rest += [("-", line) for line in there] + [("+", line) for line in new]
        at += len(there)
    return rest


def _state(old: list[str], new: list[str], context: list[str], lines: list[str], at: int) -> list[str] | None:
    """The lines that stand where an edit belongs, if they are its old ones, its new ones, or some of each."""
    only_new = set(new) - set(old)
    either = {*old, *new}
    for stop in range(at, min(at + len(old) + len(new), len(lines)) + 1):
        if stop > at and lines[stop - 1] not in either:
            break
        if lines[stop : stop + len(context)] == context and (context or stop == len(lines)):
            there = lines[at:stop]
            if there in (old, new) or not only_new.isdisjoint(there):
                return there
    return None
