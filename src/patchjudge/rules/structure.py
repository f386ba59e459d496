"""Rules on the structure of the code: dead, duplicated or tangled logic, and copies that a fix missed."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.lexer import CodeLine
from patchjudge.code.paths import Language, Role
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext, cached
from patchjudge.rules.lint import ruff_complaints
from patchjudge.rules.no_ops import no_ops, unused_names
from patchjudge.rules.registry import Hit, quote, rule

# --- dead-code ---


@rule(
    "dead-code",
    why="Code that never runs or is never used misleads the next reader.",
    severities=[Severity.MINOR],
    cost="code_quality",
)
def dead_code(context: PatchContext) -> Iterator[Hit]:
    for change in context.code:
        yield from (Hit(change.path, one.span[0], one.why) for one in no_ops(context)[change] if one.why)
        # With the whole file at hand, ruff reports variables and imports.
        linted = change.python and change.added.file is not None and bool(ruff_complaints(context))
        for spare in unused_names(context)[change]:
            if spare.sure and not spare.used_by_patch and not (linted and spare.kind in ("variable", "import")):
                yield Hit(change.path, spare.span[0], f"The {spare.kind} `{spare.name}` is never used.")
        yield from _repeated_conditions(change)
        yield from _forwarding_overrides(change)
        yield from _orphaned_names(change)


def _repeated_conditions(change: FileChange) -> Iterator[Hit]:
    earlier: dict[ast.AST, set[tuple[object, ...]]] = {}
    for node in change.added.touching(ast.If):
        chained = len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If)
        if not chained and node not in earlier:
            continue
        seen, test = earlier.get(node, set()), trees.shape(node.test)
        # In Go's `if err := f(); err != nil`, each branch tests a variable of its own.
        if test in seen and change.added.is_fresh(node) and trees.UNSEEN not in test and not _binds(change, node):
            yield Hit(change.path, node.lineno, "An earlier branch has the same condition, so this one never runs.")
        seen.add(test)
        if chained:
            earlier[node.orelse[0]] = seen


def _binds(change: FileChange, node: ast.If) -> bool:
    return change.language is Language.GO and ";" in change.added.at[node.lineno].bare


def _forwarding_overrides(change: FileChange) -> Iterator[Hit]:
    for function in change.added.find(ast.FunctionDef) if change.added.mentions("super") else ():
        match trees.acts(function.body):
            case [ast.Return(ast.Call(ast.Attribute(ast.Call(ast.Name("super")), function.name), given, named))]:
                passed = [trees.dotted(getattr(value, "value", value)) for value in (*given, *named)]
                plain = not function.decorator_list and not function.args.defaults and function.name[:2] != "__"
                if plain and passed == trees.parameters(function)[1:]:
                    message = f"`{function.name}` only calls the method that it overrides."
                    yield Hit(change.path, function.lineno, message)


def _orphaned_names(change: FileChange) -> Iterator[Hit]:
    """Private names whose last use the patch removes."""
    added = change.added
    for node in (added.tree or ()) if change.python else ():
        match node:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]) if name.startswith("_") and name[:2] != "__":
                if name in change.removed.names and added.file_words[name] == 1 and name not in added.words:
                    message = f"`{name}` is left behind: the patch removes its last use in this file."
                    yield Hit(change.path, node.lineno, message)


# --- duplicated-logic ---

_WINDOW = 3
_MIN_CHARACTERS = 70
_LONG_COPY = 10
_MANY_PLACES = 3
_FILLER = re.compile(
    r"\W*+((else|try|finally|pass|continue|break|end|return|if err != nil)\W*+)?|(import|from|use|#include|@).*"
)
_WORK = re.compile(r"\b(if|for|while|return|raise|throw)\b|[^=!<>]=[^=].*\(")

Seen = dict[tuple[str, ...], tuple[str, int]]


@rule(
    "duplicated-logic",
    why="A second copy of some logic is a second place to fix, and one of them will be missed.",
    severities=[Severity.MINOR, Severity.MAJOR],
    cost="code_quality",
)
def duplicated_logic(context: PatchContext) -> Iterator[Hit]:
    seen: Seen = {}
    for change in context.code:
        yield from _identical_branches(context, change)
        lines = _substantial((line.number, line.code) for line in change.added.fresh)
        if len(lines) < _WINDOW:
            continue
        old = _substantial(
            (line.number, line.code) for line in change.added.file_lines if line.number not in change.added.at
        )
        for start, key in _windows(old):
            seen.setdefault(key, (change.path, old[start][0]))
        yield from list(_copies(context, change, lines, seen)) or _pasted_conditions(context, change, lines)


def _substantial(lines: Iterable[tuple[int, str]]) -> list[tuple[int, str]]:
    return [(number, text) for number, code in lines if (text := code.strip()) and not _FILLER.fullmatch(text)]


def _windows(lines: list[tuple[int, str]]) -> Iterator[tuple[int, tuple[str, ...]]]:
    texts = [text for _, text in lines]
    for start in range(len(lines) - _WINDOW + 1):
        key = tuple(texts[start : start + _WINDOW])
        close = lines[start + _WINDOW - 1][0] - lines[start][0] < 3 * _WINDOW
        if close and sum(map(len, key)) >= _MIN_CHARACTERS and sum(not text.endswith(",") for text in key) > 1:
            yield start, key


def _copies(context: PatchContext, change: FileChange, lines: list[tuple[int, str]], seen: Seen) -> Iterator[Hit]:
    copies: list[tuple[int, int, tuple[str, int]]] = []
    for start, key in _windows(lines):
        path, number = first = seen.setdefault(key, (change.path, lines[start][0]))
        overlaps = path == change.path and lines[max(start - _WINDOW + 1, 0)][0] <= number <= lines[start][0]
        if (
            overlaps
            or not any(_WORK.search(text[:300]) for text in key)
            or context.task.reference_source.count(key[1]) > 1
        ):
            continue
        if copies and start <= copies[-1][1]:
            copies[-1] = (copies[-1][0], start + _WINDOW, copies[-1][2])
        else:
            copies.append((start, start + _WINDOW, first))
    for start, end, (path, number) in copies:
        where = f"line {number}" if path == change.path else f"{path}:{number}"
        # Maintainers merge short copies every day, and ask for a long one to be shared without holding it up.
        severity = Severity.MAJOR if end - start >= _LONG_COPY and not context.pull_request else None
        if end - start >= 2 * _WINDOW or not context.pull_request:
            yield Hit(change.path, lines[start][0], f"These {end - start} lines repeat those at {where}.", severity)


def _pasted_conditions(context: PatchContext, change: FileChange, lines: list[tuple[int, str]]) -> Iterator[Hit]:
    """One new condition, pasted into several places. A line that is corrected in each of them was there before."""
    places = defaultdict(list)
    for number, text in lines:
        if text.startswith(("if ", "elif ")) and len(text) > 35 and not change.edit_of(number).removed:
            places[text.removeprefix("el")].append(number)
    for text, numbers in places.items():
        if len(numbers) >= _MANY_PLACES and text not in context.task.reference_source:
            yield Hit(change.path, numbers[1], f"{quote(text)} is added in {len(numbers)} places.")


def _identical_branches(context: PatchContext, change: FileChange) -> Iterator[Hit]:
    for node in change.added.touching(ast.If):
        following = node.orelse[0] if node.orelse else node
        other = following.body if len(node.orelse) == 1 and isinstance(following, ast.If) else node.orelse
        # People keep two conditions apart so that each can be read, and only a plain `else` makes its test needless.
        if context.pull_request and other is not node.orelse:
            continue
        alike = other and [*map(type, other)] == [*map(type, node.body)] and not trees.unseen(other[0])
        fresh = change.added.is_fresh(node) or change.added.is_fresh(following)
        if alike and fresh and trees.shape(*other) == trees.shape(*node.body):
            yield Hit(change.path, node.lineno, "This branch and the next do the same thing.")


# --- unfixed-sibling ---

_DISTINCTIVE = 25
_MAX_SIBLINGS = 2
_COMMONPLACE = ("import", "from", "def ", "class ", "@", "raise", "throw", "except")
_COMPUTES = re.compile(r"\w\(|[=!<>]=| in ")


@rule(
    "unfixed-sibling",
    why="When the same faulty line stands in two places, fixing one leaves the bug in the other.",
    severities=[Severity.MINOR],
    cost="completeness",
)
def unfixed_sibling(context: PatchContext) -> Iterator[Hit]:
    corrected = {line.code.strip() for change in context.code for line in _corrected(change)}
    siblings = _in_reference(context, corrected) if context.task.reference else _in_files(context, corrected)
    for path, number, code in siblings if corrected else ():
        yield Hit(path, number, f"{quote(code)} is corrected elsewhere in the patch, but not here.")


def _corrected(change: FileChange) -> Iterator[CodeLine]:
    """Lines of logic that were changed where they stand: each is the whole of a small edit."""
    for edit in change.edits:
        old = [line for line in edit.removed if line.code and line.number not in change.removed.moved]
        for line in old if len(old) <= 2 and any(line.code for line in edit.added) else ():
            bare = line.bare.strip()
            if len(bare) >= _DISTINCTIVE and _COMPUTES.search(bare) and not bare.startswith(_COMMONPLACE):
                yield line


def _in_files(context: PatchContext, corrected: set[str]) -> Iterator[tuple[str, int, str]]:
    for change in context.code if context.task.reports_defect else ():
        added = change.added
        siblings = [line for line in added.file_lines if line.code.strip() in corrected and line.number not in added.at]
        counts = Counter(line.code.strip() for line in siblings)
        yield from (
            (change.path, line.number, line.code) for line in siblings if counts[line.code.strip()] <= _MAX_SIBLINGS
        )


def _in_reference(context: PatchContext, corrected: set[str]) -> Iterator[tuple[str, int, str]]:
    """The reference shows that the same line needed the same care in more places."""
    ours = {change.path: change for change in context.code}
    done = Counter((change.path, line.code.strip()) for change in context.code for line in change.removed.lines)
    for theirs in context.task.reference:
        mine = ours.get(theirs.path)
        siblings = [
            line for line in theirs.removed.fresh if line.code.strip() in corrected and theirs.role is Role.SOURCE
        ]
        needed = Counter(line.code.strip() for line in siblings)
        for line in siblings:
            if needed[line.code.strip()] > done[theirs.path, line.code.strip()] and not (
                mine and line.number in mine.removed.at
            ):
                earlier = [edit for edit in mine.edits if edit.resumes <= line.number] if mine else []
                yield theirs.path, line.number + sum(len(edit.added) - len(edit.removed) for edit in earlier), line.code


# --- overcomplicated ---

_DEEPEST = 3
_MOST_BRANCHES = 8
_MOST_PROBES = 2


@rule(
    "overcomplicated",
    why="Deep nesting and piles of defensive branches make a small fix hard to verify.",
    severities=[Severity.MINOR],
    cost="code_quality",
)
def overcomplicated(context: PatchContext) -> Iterator[Hit]:
    for change, found in complexity(context).items():
        if found.depth > _DEEPEST:
            yield Hit(change.path, found.deepest_line, f"The added code is nested {found.depth} blocks deep here.")
        elif found.densest > _MOST_BRANCHES:
            yield Hit(change.path, found.densest_line, f"This one stretch of code gains {found.densest} branches.")
        if len(found.probes) > _MOST_PROBES:
            message = f"The added code asks {len(found.probes)} times whether an attribute exists."
            yield Hit(change.path, found.probes[0], message)


# --- Measuring how much branching a patch adds ---

_BRANCHES = (ast.If, ast.For, ast.While, ast.Try)
_BLOCKS: tuple[type[ast.stmt | ast.ExceptHandler], ...] = (*_BRANCHES, *trees.FUNCTIONS, ast.With, ast.ExceptHandler)


class Complexity(NamedTuple):
    """How much branching a patch adds to one file."""

    branches: int
    depth: int
    """Of new blocks inside one another."""
    deepest_line: int
    densest: int
    """The most branches that one function, or one edit, gains."""
    densest_line: int
    probes: list[int]
    """Lines that ask whether an attribute exists."""


@cached
def complexity(context: PatchContext) -> dict[FileChange, Complexity]:
    """The branching that the patch adds to each file."""
    return {change: _measure(change) for change in context.code}


def _measure(change: FileChange) -> Complexity:
    added = change.added
    depths: dict[ast.AST | None, int] = {}
    homes: dict[ast.AST | None, int] = {}
    places: Counter[int] = Counter()
    deepest = (0, 0)
    # In this order a block comes before those inside it.
    for node in sorted(added.touching(*_BLOCKS), key=lambda node: (node.lineno, -trees.span(node)[1])):
        parent = added.parent(node)
        if isinstance(node, trees.Function):
            depths[node], homes[node] = 0, node.lineno
            continue
        branch = isinstance(node, _BRANCHES) and added.is_fresh(node)
        chained = isinstance(parent, ast.If) and isinstance(node, ast.If) and parent.orelse == [node]
        depths[node] = depths.get(parent, 0) + (branch and not chained)
        homes[node] = homes.get(parent) or change.edit_of(node.lineno).line
        places[homes[node]] += branch
        deepest = max(deepest, (depths[node], -node.lineno))
    line, densest = max(places.items(), key=lambda place: place[1], default=(0, 0))
    probes = [call.lineno for call in added.find(ast.Call) if _probes(call)] if added.mentions("attr(") else []
    return Complexity(places.total(), deepest[0], -deepest[1], densest, line, sorted(probes))


def _probes(call: ast.Call) -> bool:
    name = getattr(call.func, "id", "")
    return name == "hasattr" or (name == "getattr" and len(call.args) == 3 and isinstance(call.args[1], ast.Constant))
