"""Joining the sections about one file into one, for a series of commits or several diffs pasted together.

The file itself is not available: all that is known of it is the lines that the hunks show. Sections that contradict
each other are left as they are, for `git apply` to refuse.
"""

from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from patchjudge.diff.sections import CONTEXT, Header, HunkText, MarkedLine, Section, write_hunk

_MOST_WORK = 5_000_000
"""Lines to step through for one patch. A hunk header can claim any line number."""
_MOST_COMPARED = 250_000
"""Pairs of lines in one edit."""
_MOST_PLACES = 20


class _Conflict(Exception):
    """The sections do not fit together in that way."""


class _Edit(NamedTuple):
    """The original lines from `start` up to `stop`, counted from 0, give way to `added`."""

    start: int
    stop: int
    added: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Change:
    """What the sections so far do to a file."""

    known: dict[int, str]
    """The original lines that any of them shows."""
    edits: list[_Edit]


_Lines = list[int | str]
"""A file as changed: the number of each original line that is left, and the text of each new one."""


def compose(sections: list[Section]) -> list[Section]:
    """The same change with one section for each file, as far as the sections fit together."""
    paths = [path for section in sections for path in {section.header.old_path, section.header.new_path} if path]
    if len(paths) == len(set(paths)):
        return sections
    # `git log -p` writes the newest commit first.
    if _links(sections[::-1]) > _links(sections):
        sections = sections[::-1]
    composed, work = [], 0
    for history in _histories(sections):
        result = history
        if len(history) > 1 and work + (needed := len(history) * _extent(history)) <= _MOST_WORK:
            work += needed
            with suppress(_Conflict):
                result = _compose(history)
        composed += result
    return composed


def _links(sections: list[Section]) -> int:
    """How many sections plainly start from what an earlier one made."""
    made: dict[str | None, Header] = {}
    links = 0
    for header in (section.header for section in sections):
        if header.old_path and not header.copied and (earlier := made.get(header.old_path)):
            only_renames = any("rename from" in one.extended and not any(one.object_names) for one in (earlier, header))
            links += only_renames or _same(earlier.object_names[1], header.object_names[0])
        made[header.new_path] = header
    return links


def _same(name: str, other: str) -> bool:
    """Object names can be shortened to any length."""
    return bool(name and other) and (name.startswith(other) or other.startswith(name))


def _histories(sections: list[Section]) -> list[list[Section]]:
    """The sections of each file, through its renames."""
    histories: list[list[Section]] = []
    by_path: dict[str | None, list[Section]] = {}
    by_text: dict[str, list[Section]] = {}
    for section in sections:
        header, text = section.header, section.render()
        repeated = by_text.get(text)
        if repeated and repeated[-1].render() == text:
            continue
        history = None if header.copied else by_path.pop(header.old_path or header.new_path, None)
        if history is None:
            history = []
            histories.append(history)
        history.append(section)
        by_path[header.new_path or header.old_path] = by_text[text] = history
    return histories


def _extent(history: list[Section]) -> int:
    """More lines than the sections can reach."""
    hunks = [hunk for section in history for hunk in section.hunks]
    return max((hunk.first_lines()[0] for hunk in hunks), default=0) + sum(len(hunk.lines) for hunk in hunks) + 1


def _compose(history: list[Section]) -> list[Section]:
    first, last = history[0].header, history[-1].header
    modes = [mode for section in history for mode in section.header.modes if mode]
    # Git writes a file that becomes a link as one deleted and one created, and applies it only in that form.
    if len({mode[:2] for mode in modes}) > 1 or any(section.header.match["binary"] for section in history):
        raise _Conflict
    size = _extent(history) if first.old_path else 0
    change, seen = _alone(history[0]), {history[0].render()}
    for previous, section in pairwise(history):
        header, text = section.header, section.render()
        if bool(previous.header.new_path) != bool(header.old_path):
            raise _Conflict
        if not header.old_path or _same(previous.header.object_names[1], header.object_names[0]):
            change = _on_top(change, section, size)[0]
        else:
            change = _either_way(
                change, section, size, beside=text in seen or _same(first.object_names[0], header.object_names[0])
            )
        seen.add(text)
    if not first.old_path and not last.new_path:
        return []
    index = f"{first.object_names[0]}..{last.object_names[1]}" if first.object_names[0] and last.object_names[1] else ""
    ends = (modes[0], modes[-1]) if modes else (None, None)
    header = Header.write((first.old_path, last.new_path), ends, index, copied=first.copied)
    section = Section(header, _hunks(change))
    return [section] if section.is_a_change else []


def _either_way(change: _Change, section: Section, size: int, *, beside: bool) -> _Change:
    """Add a section that may apply to the changed file or to the original, whichever matches more lines."""
    readings = []
    with suppress(_Conflict):
        readings.append(_on_top(change, section, size))
    with suppress(_Conflict):
        if size:
            readings.append(_beside(change, _alone(section)))
            if beside:
                return readings[-1][0]
    if not readings:
        raise _Conflict
    return max(readings, key=lambda reading: reading[1])[0]


def _alone(section: Section) -> _Change:
    """The change that one section makes by itself."""
    return _on_top(_Change({}, []), section, _extent([section]) if section.header.old_path else 0)[0]


def _beside(change: _Change, other: _Change) -> tuple[_Change, int]:
    """Both changes to the same original, and how many lines the two agree on."""
    shared = change.known.keys() & other.known.keys()
    edits = sorted({*change.edits, *other.edits})
    if any(change.known[number] != other.known[number] for number in shared):
        raise _Conflict
    if any(one.stop > later.start or one[:2] == later[:2] for one, later in pairwise(edits)):
        raise _Conflict
    return _Change(change.known | other.known, edits), len(shared)


def _on_top(change: _Change, section: Section, size: int) -> tuple[_Change, int]:
    """The change with the section applied to its result, and how many of the section's lines were already known."""
    lines, known = _lines(change.edits, size), dict(change.known)
    added_at: dict[str, list[int]] = {}
    for at, line in enumerate(lines):
        if isinstance(line, str):
            added_at.setdefault(line, []).append(at)
    result: _Lines = []
    done = matched = 0
    for hunk in section.hunks:
        at, agreeing = _place(hunk, lines, known, added_at)
        if at < done:
            raise _Conflict
        result += lines[done:at]
        for mark, text in hunk.marked:
            if mark == "+":
                result.append(text)
                continue
            if isinstance(line := lines[at], int):
                known[line] = text
            if mark == " ":
                result.append(line)
            at += 1
        done, matched = at, matched + agreeing
    return _Change(known, _edits(result + lines[done:], size)), matched


def _place(hunk: HunkText, lines: _Lines, known: dict[int, str], added_at: dict[str, list[int]]) -> tuple[int, int]:
    """Where the hunk fits, and on how many known lines. If its numbers are off, lines added earlier can tell."""
    before = [text for mark, text in hunk.marked if mark != "+"]

    def agreement(start: int) -> int | None:
        if not 0 <= start <= len(lines) - len(before):
            return None
        there = (line if isinstance(line, str) else known.get(line) for line in lines[start : start + len(before)])
        same = [line == text for line, text in zip(there, before, strict=True) if line is not None]
        return len(same) if all(same) else None

    stated = hunk.first_lines()[0] - 1
    if agreeing := agreement(stated):
        return stated, agreeing
    others = [at - offset for offset, text in enumerate(before) for at in added_at.get(text, ())[:_MOST_PLACES]]
    for start in sorted(set(others), key=lambda start: abs(start - stated))[:_MOST_PLACES]:
        if (found := agreement(start)) and found > CONTEXT:
            return start, found
    if agreeing is None:
        raise _Conflict
    return stated, 0


def _lines(edits: list[_Edit], size: int) -> _Lines:
    lines: _Lines = []
    done = 0
    for edit in edits:
        lines += [*range(done, edit.start), *edit.added]
        done = edit.stop
    return [*lines, *range(done, size)]


def _edits(lines: _Lines, size: int) -> list[_Edit]:
    edits, added, expected = [], [], 0
    ending: _Lines = [size]
    for line in lines + ending:
        if isinstance(line, str):
            added.append(line)
            continue
        if added or line != expected:
            edits.append(_Edit(expected, line, tuple(added)))
            added = []
        expected = line + 1
    return edits


def _smallest(edit: _Edit, known: dict[int, str]) -> list[_Edit]:
    """The edit, split around the lines that one section removes and another puts back."""
    removed = tuple(known[number] for number in range(edit.start, edit.stop))
    if len(removed) * len(edit.added) > _MOST_COMPARED:
        return [] if removed == edit.added else [edit]
    return [
        _Edit(edit.start + start, edit.start + stop, edit.added[first:last])
        for kind, start, stop, first, last in SequenceMatcher(None, removed, edit.added).get_opcodes()
        if kind != "equal"
    ]


def _hunks(change: _Change) -> list[HunkText]:
    known = change.known
    groups: list[list[_Edit]] = []
    for edit in (small for whole in change.edits for small in _smallest(whole, known)):
        gap = range(groups[-1][-1].stop, edit.start) if groups else None
        if gap is not None and len(gap) < 2 * CONTEXT and all(number in known for number in gap):
            groups[-1].append(edit)
        else:
            groups.append([edit])
    hunks, shift = [], 0
    for group in groups:
        start, stop = group[0].start, group[-1].stop
        while start - 1 in known and start > group[0].start - CONTEXT:
            start -= 1
        while stop in known and stop < group[-1].stop + CONTEXT:
            stop += 1
        marked: list[MarkedLine] = []
        done = start
        for edit in group:
            marked += [(" " if number < edit.start else "-", known[number]) for number in range(done, edit.stop)]
            marked += [("+", text) for text in edit.added]
            done = edit.stop
        marked += [(" ", known[number]) for number in range(done, stop)]
        hunks.append(write_hunk(start + 1, start + 1 + shift, marked))
        shift += sum(len(edit.added) - (edit.stop - edit.start) for edit in group)
    return hunks
