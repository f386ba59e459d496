"""The lines that a patch adds to one file, or those that it removes, as text, tokens and syntax trees."""

import ast
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from patchjudge.code import lexer, python, trees
from patchjudge.code.lexer import NAME, TOKEN, CodeLine
from patchjudge.code.paths import Language

N = TypeVar("N", bound=ast.AST)


class Run(NamedTuple):
    """Changed lines with no unchanged line between them."""

    first: int
    texts: list[str]


class _Index(NamedTuple):
    """The syntax nodes that hold a changed line, by type, and their parents."""

    bodies: list[list[ast.stmt]]
    nodes: dict[type, list[ast.AST]]
    parents: dict[ast.AST, ast.AST]
    sound: set[int]
    """The first lines of the runs that parse as they stand."""


class Code:
    """The added or the removed lines of one file.

    Everything is worked out on first use, and syntax nodes carry the file's own line numbers.
    """

    def __init__(self, runs: Sequence[Run], other: Sequence[Run], language: Language | None, file: str | None) -> None:
        self.raw = runs
        """The changed lines as text. `runs` has the same lines, lexed."""
        self.language = language
        self.file = file
        """The whole file, when it is at hand or the patch holds all of it."""
        self._other = other

    @cached_property
    def text(self) -> str:
        """The changed lines as written: the cheap thing to search before asking for more."""
        return "\n".join([text for run in self.raw for text in run.texts])

    def mentions(self, *cues: str) -> bool:
        """Whether any of these lower-case cues occurs. Far quicker than a regular expression, so rules ask it first."""
        return any(map(self._lowered.__contains__, cues))

    @cached_property
    def _lowered(self) -> str:
        return self.text.lower()

    def written(self) -> Iterator[tuple[int, str]]:
        """Each line's number and text, without the cost of reading it as code."""
        for run in self.raw:
            yield from enumerate(run.texts, run.first)

    @cached_property
    def file_lines(self) -> list[CodeLine]:
        return [] if self.file is None else lexer.read(self.file.split("\n"), 1, self.language, whole=True)

    @cached_property
    def runs(self) -> list[list[CodeLine]]:
        if self.file is not None:
            return [self.file_lines[run.first - 1 : run.first - 1 + len(run.texts)] for run in self.raw]
        return [lexer.read(run.texts, run.first, self.language, whole=False) for run in self.raw]

    @cached_property
    def lines(self) -> list[CodeLine]:
        return [line for run in self.runs for line in run]

    @cached_property
    def moved(self) -> set[int]:
        """Numbers of the lines that the other side has too, perhaps indented otherwise."""
        spare = Counter([text.strip() for run in self._other for text in run.texts])
        found = set()
        for run in self.raw if spare else ():
            for number, text in enumerate(run.texts, run.first):
                if spare.get(key := text.strip()):
                    spare[key] -= 1
                    found.add(number)
        return found

    @cached_property
    def fresh(self) -> list[CodeLine]:
        """The lines that are changed, and not merely moved."""
        moved = self.moved
        return [line for line in self.lines if line.number not in moved]

    @cached_property
    def at(self) -> dict[int, CodeLine]:
        """Each changed line by its number, cut to `lexer.HEAD` characters. `lines` has them whole."""
        return {line.number: line.head() for line in self.lines}

    def line(self, number: int) -> CodeLine | None:
        """Any line that is available, changed or not, cut to `lexer.HEAD` characters."""
        return self._file_heads[number - 1] if 0 < number <= len(self.file_lines) else self.at.get(number)

    @cached_property
    def _file_heads(self) -> list[CodeLine]:
        return [line.head() for line in self.file_lines]

    @cached_property
    def code(self) -> str:
        """The lines without comments and docstrings."""
        return "\n".join([line.code for line in self.lines if line.code])

    @cached_property
    def bare(self) -> str:
        """The same with every string emptied."""
        return "\n".join([line.bare for line in self.lines if line.bare])

    @cached_property
    def tokens(self) -> list[str]:
        return TOKEN.findall(self.code)

    @cached_property
    def names(self) -> Counter[str]:
        """Identifiers and keywords outside strings and comments."""
        return Counter(NAME.findall(self.bare))

    @cached_property
    def words(self) -> Counter[str]:
        """Identifiers, keywords and the words inside strings."""
        return Counter(NAME.findall(self.code))

    @cached_property
    def file_words(self) -> Counter[str]:
        return Counter(NAME.findall(self.file or ""))

    @cached_property
    def tree(self) -> list[ast.stmt] | None:
        """The whole file's statements, if it is at hand and parses."""
        if self.file is None or self.language is None:
            return None
        if self.language is Language.PYTHON:
            return body if isinstance(body := python.parse(self.file), list) else None
        return _parse_with_tree_sitter(self.file_lines, self.language, whole=True).body

    @property
    def bodies(self) -> list[list[ast.stmt]]:
        """The outermost statements of each run, or of the whole file."""
        return self._index.bodies

    def parses(self, run: Sequence[CodeLine]) -> bool:
        """Whether a run is whole statements as it stands."""
        return run[0].number in self._index.sound

    def touching(self, *kinds: type[N]) -> list[N]:
        """Nodes that hold a changed line."""
        nodes = self._index.nodes
        return [node for kind in kinds for node in nodes.get(kind, ())]  # type: ignore[misc]

    def find(self, *kinds: type[N]) -> list[N]:
        """Nodes that begin on a line that is changed, and not merely moved."""
        nodes, fresh = self._index.nodes, self._fresh_numbers
        return [node for kind in kinds for node in nodes.get(kind, ()) if node.lineno in fresh]  # type: ignore[misc, attr-defined]

    def is_fresh(self, node: ast.AST) -> bool:
        return getattr(node, "lineno", 0) in self._fresh_numbers

    @cached_property
    def _fresh_numbers(self) -> set[int]:
        return self.at.keys() - self.moved

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._index.parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        parents = self._index.parents
        while node in parents:
            node = parents[node]
            yield node

    def function_of(self, node: ast.AST) -> trees.Function | None:
        return next((outer for outer in self.ancestors(node) if isinstance(outer, trees.FUNCTIONS)), None)

    @cached_property
    def aliases(self) -> dict[str, ast.expr]:
        """What each name stands for, if the lines bind it just once, by assignment or by `import ... as`."""
        given = [pair for node in self.touching(ast.Assign) for pair in trees.assigned(node)]
        given += [
            (alias.asname, ast.copy_location(ast.Name(alias.name), alias))
            for alias in self.touching(ast.alias)
            if alias.asname
        ]
        counts = Counter(name for name, _ in given)
        counts.update(trees.last_name(node.target) for node in self.touching(ast.AugAssign))
        return {name: value for name, value in given if counts[name] == 1}

    @cached_property
    def blocks(self) -> list[list[ast.stmt]]:
        """Every list of statements that holds a changed line."""
        owners = (nodes for kind, nodes in self._index.nodes.items() if "body" in kind._fields)  # type: ignore[attr-defined]
        return [*self.bodies, *(block for nodes in owners for node in nodes for block in trees.blocks(node))]

    @cached_property
    def _index(self) -> _Index:
        index = _Index([], defaultdict(list), {}, set())
        if not self.raw or self.language is None:
            return index
        if self.tree is not None:
            _add_to_index(index, self.tree, 0, sorted(self.at))
            return index
        for run in self.runs:
            parsed = (
                python.fragment(run)
                if self.language is Language.PYTHON
                else _parse_with_tree_sitter(run, self.language)
            )
            _add_to_index(index, parsed.body, parsed.shift, None)
            if parsed.sound:
                index.sound.add(run[0].number)
        return index


def _parse_with_tree_sitter(lines: Sequence[CodeLine], language: Language, *, whole: bool = False) -> trees.Parsed:
    # Loading tree-sitter would slow down every run that judges only Python.
    from patchjudge.code import grammars, lowering

    if not any(line.code for line in lines):
        return trees.Parsed([], 0)
    if whole:
        root = grammars.parse("\n".join([line.text for line in lines]), language)
    else:
        root = grammars.fragment(lines, language)
    return trees.Parsed(lowering.lower(root, language), lines[0].number - 1)


def _add_to_index(index: _Index, body: list[ast.stmt], shift: int, changed: list[int] | None) -> None:
    index.bodies.append(body)
    nodes, parents = index.nodes, index.parents
    stack: list[ast.AST] = list(reversed(body))
    while stack:
        node = stack.pop()
        if hasattr(node, "lineno"):
            if changed is not None and not _has_changed_line(node, changed):
                continue
            node.lineno += shift
            node.end_lineno += shift  # type: ignore[attr-defined]
        nodes[type(node)].append(node)
        for child in reversed(trees.children(node)):
            parents[child] = node
            stack.append(child)


def _has_changed_line(node: ast.AST, changed: list[int]) -> bool:
    at = bisect_left(changed, trees.first_line(node))
    return at < len(changed) and changed[at] <= node.end_lineno  # type: ignore[attr-defined]
