"""Whether a patch changes what the shipped code does, once comments, layout and dead code are left out."""

from collections.abc import Iterable, Iterator, Mapping
from textwrap import dedent
from typing import NamedTuple

from patchjudge.code import python, trees
from patchjudge.code.change import Edit, FileChange
from patchjudge.code.lexer import TOKEN, CodeLine
from patchjudge.rules.context import PatchContext, cached
from patchjudge.rules.no_ops import no_ops, unused_names
from patchjudge.rules.normalize import inline_variables

_PUNCTUATION = frozenset("(),;\\")
_MOST_TOKENS = 150
_BLOCK_ENDS = ("{", "}", "end", ";")
_MARKERS = ("__init__.py", "py.typed")
_PLAIN_TEXT = (".txt", ".text", ".log")


class IgnoredLines(NamedTuple):
    """Added lines to leave out when comparing a file's two sides."""

    lines: frozenset[int] = frozenset()
    wraps: bool = False
    """Some of them are wrapped around old code, which moved right."""
    removed: frozenset[int] = frozenset()
    """Removed lines to leave out as well."""

    @classmethod
    def spanning(cls, spans: Iterable[tuple[int, int]], *, wraps: bool = False) -> "IgnoredLines":
        lines: set[int] = set()
        reached = 0
        for first, last in sorted(spans):
            lines.update(range(max(first, reached + 1), last + 1))
            reached = max(reached, last)
        return cls(frozenset(lines), wraps)


NOTHING = IgnoredLines()


@cached
def no_op_lines(context: PatchContext) -> dict[FileChange, IgnoredLines]:
    """For each source file, the added lines that cannot change what the program computes."""
    task = context.task
    speaks = not task.reference or "print" in task.reference_source or "log" in task.reference_source
    wants_output = speaks and "output" in task.requests
    ignored = dict.fromkeys(context.source, NOTHING)
    for change in context.code:
        still = [one for one in no_ops(context)[change] if one.kind != "output" or not wants_output]
        spare = [one.span for one in unused_names(context)[change] if one.harmless]
        if still or spare:
            wraps = any(one.kind == "wrapper" for one in still)
            ignored[change] = IgnoredLines.spanning([one.span for one in still] + spare, wraps=wraps)
    return ignored


def has_effect(context: PatchContext, without: Mapping[FileChange, IgnoredLines] | None = None) -> bool:
    """Whether the shipped code behaves differently. With `without`: whether it would if those lines were not added."""
    for change, lines in no_op_lines(context).items():
        extra = (without or {}).get(change, NOTHING)
        both = extra._replace(lines=lines.lines | extra.lines, wraps=lines.wraps or extra.wraps)
        if _changes_behaviour(context, change, both):
            return True
    return False


def is_stray_text(context: PatchContext, change: FileChange) -> bool:
    """A new text file that the task never names. Code that began to read it would be a change in its own right."""
    path, task = change.path, context.task
    if not (change.new and path.endswith(_PLAIN_TEXT)) or "template" in path:
        return False
    name = path.rpartition("/")[2]
    stem = name.partition(".")[0]
    return not (path in task.base_lines or name in task.examples or (len(stem) > 3 and stem in task.known_words))


def _changes_behaviour(context: PatchContext, change: FileChange, ignored: IgnoredLines) -> bool:
    diff = change.diff
    if is_stray_text(context, change):
        return False
    if diff.binary or (diff.old_path and diff.new_path != diff.old_path):
        return True
    if change.new and not change.added.code:
        return change.path.endswith(_MARKERS) and not context.task.reference
    return any(real_edits(change, ignored))


def real_edits(change: FileChange, ignored: IgnoredLines = NOTHING) -> Iterator[Edit]:
    """The edits that change more than comments, layout and the ignored lines, with only their code lines left."""
    for edit in change.edits:
        old = [
            line
            for line in edit.removed
            if line.code and line.bare.strip() != "pass" and line.number not in ignored.removed
        ]
        new = [line for line in edit.added if line.code and line.number not in ignored.lines]
        if not _equivalent(change, old, new, ignored):
            yield edit._replace(removed=old, added=new)


def _tokens(lines: list[CodeLine]) -> list[str]:
    tokens = TOKEN.findall("\n".join([line.code for line in lines]))
    return [f'"{token[1:-1]}"' if token[0] == "'" else token for token in tokens]


def _equivalent(change: FileChange, old: list[CodeLine], new: list[CodeLine], ignored: IgnoredLines) -> bool:
    # Inside a string, layout is content.
    if change.language is None or any(line.continued for line in old + new):
        return [line.code for line in old] == [line.code for line in new]
    if not (old and new) and (change.python or not ignored.wraps):
        return not any(line.code.strip(" \t;") for line in old + new)
    before, after = _tokens(old), _tokens(new)
    if ignored.wraps and not change.python:
        before, after = ([token for token in tokens if token not in _BLOCK_ENDS] for tokens in (before, after))
    if before == after:
        return not change.python or ignored.wraps or _indents(old) == _indents(new)
    # Parsing is slow, so it is tried only where the same words are used, with at most one new variable.
    old_words, new_words = _words(before), _words(after)
    similar = len(after) < _MOST_TOKENS and old_words <= new_words and len(new_words - old_words - {"="}) <= 1
    return change.python and similar and _same_tree(old, new)


def _words(tokens: list[str]) -> set[str]:
    return set(tokens) - _PUNCTUATION


def _indents(lines: list[CodeLine]) -> list[int]:
    return [group[0].indent for group in python.logical_lines(lines)]


def _same_tree(old: list[CodeLine], new: list[CodeLine]) -> bool:
    """Brackets, commas and a new variable may be mere style or may be the whole fix: only a parser can tell."""
    shapes = []
    for lines in (old, new):
        source = dedent("\n".join(line.code for line in lines))
        body = python.parse(source + " pass" * source.endswith(":"))
        shapes.append((lines[0].indent, trees.shape(*inline_variables(body))) if isinstance(body, list) else None)
    return shapes[0] is not None and shapes[0] == shapes[1]
