"""Programs that differ from a given one in one place. Types are kept, so that the input stays one a user might give."""

import ast
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from patchjudge.code.python import statements
from patchjudge.code.trees import names
from patchjudge.verify.checks.behaviour.slicing import Program, steps_of

Arguments = defaultdict[tuple[str, int], dict[str, tuple[ast.expr, set[str]]]]
"""By function and position, what the programs pass, each once and with the names that it needs."""
_MOST_SITES, _MOST_BORROWED = 40, 3
_PIECE = re.compile(r"[^\W\d]+|\d+|\s+|.", re.DOTALL)


class Change(NamedTuple):
    seed: Program
    lines: list[str]
    line: int
    node: ast.expr
    other: str


def variations(seeds: Sequence[Program]) -> Iterator[Program]:
    """From each seed in turn, and the same every time. Seeds share much, so a change that is new goes first."""
    tried: Counter[tuple[str, str]] = Counter()
    rounds: defaultdict[int, list[Change]] = defaultdict(list)
    given = _arguments(seeds)
    for change in filter(None, chain.from_iterable(zip_longest(*(_changes(seed, given) for seed in seeds)))):
        key = change.lines[change.line], change.other
        rounds[tried[key]].append(change)
        tried[key] += 1
    for seed, lines, line, node, other in chain.from_iterable(rounds.values()):
        varied = [*lines[:line], _replaced(lines[line], node, other), *lines[line + 1 :]]
        if varied[line] not in ("", lines[line]):
            odd = isinstance(node, ast.BinOp) or (_kind(node) is str and other != "''")
            yield replace(seed, setup="\n".join(varied[:-1]), expression=varied[-1], origin=seed, odd=odd)


def _changes(seed: Program, given: Arguments) -> list[Change]:
    lines = _lines(seed)
    imported = {name for step in steps_of(statements("\n".join(seed.imports))) for name in step.binds}
    changes = [
        Change(seed, lines, index, node, other)
        for index, line in enumerate(lines)
        for node in islice(_sites(line), _MOST_SITES)
        for other in chain(_alternatives(node), _borrowed(node, given, imported))
    ]
    random.Random(seed.expression).shuffle(changes)
    return changes


def _lines(seed: Program) -> list[str]:
    return [*map(ast.unparse, statements(seed.setup)), seed.expression]


def _arguments(seeds: Sequence[Program]) -> Arguments:
    given: Arguments = defaultdict(dict)
    calls = (node for seed in seeds for line in _lines(seed) for node in _sites(line) if isinstance(node, ast.Call))
    for call in calls:
        for index, argument in enumerate(call.args):
            given[ast.unparse(call.func), index][ast.unparse(argument)] = argument, names(argument)
    return given


def _borrowed(node: ast.expr, given: Arguments, imported: set[str]) -> Iterator[str]:
    """The call with an argument that another program gives to the same function, if it needs only these imports."""
    if not isinstance(node, ast.Call):
        return
    for index in range(len(node.args)):
        usable = [each for each, needs in given[ast.unparse(node.func), index].values() if needs <= imported]
        for other in random.Random(ast.unparse(node)).sample(usable, min(len(usable), _MOST_BORROWED)):
            yield ast.unparse(ast.Call(node.func, [*node.args[:index], other, *node.args[index + 1 :]], node.keywords))


def _sites(line: str) -> Iterator[ast.expr]:
    """Not within definitions or f-strings."""
    pending: list[ast.AST] = [node for node in statements(line) if isinstance(node, ast.Expr | ast.Assign)]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            yield node
        if not isinstance(node, ast.JoinedStr):
            pending += ast.iter_child_nodes(node)


def _alternatives(node: ast.expr) -> Iterator[str]:
    match node:
        case ast.Constant(bool(value)):
            yield repr(not value)
        case ast.Constant(int(value) | float(value)):
            yield from (repr(type(value)(other)) for other in {0, 1, -value, value + 1, value - 1, value * 2})
        case ast.Constant(str(value)):
            yield from map(repr, _texts(value))
        case ast.List(items) | ast.Tuple(items) if items:
            parts = list(map(ast.unparse, items))
            shape = "[{}]" if isinstance(node, ast.List) else "({})"
            lists: tuple[list[str], ...] = (
                [],
                parts[:1],
                parts[1:],
                parts[:-1],
                parts[::-1],
                parts + parts[-1:],
                parts + parts,
            )
            yield from dict.fromkeys(shape.format("".join(f"{part}, " for part in each)) for each in lists)
        case ast.BinOp(left, operator, right):
            yield from map(ast.unparse, (ast.BinOp(right, operator, left), left, right))
            others = (ast.Add(), ast.Sub(), ast.Mult()) if isinstance(operator, ast.Add | ast.Sub | ast.Mult) else ()
            yield from (ast.unparse(ast.BinOp(left, other, right)) for other in others)
        case ast.Call(function, arguments, keywords):
            yield from (ast.unparse(ast.Call(function, *each)) for each in _calls(arguments, keywords))


def _calls(given: list[ast.expr], keywords: list[ast.keyword]) -> Iterator[tuple[list[ast.expr], list[ast.keyword]]]:
    for index in range(len(keywords)):
        yield given, keywords[:index] + keywords[index + 1 :]
    for index in range(len(given) - 1):
        first, second = given[index : index + 2]
        if _kind(first) == _kind(second):
            for pair in ([second, first], [first, first]):
                yield [*given[:index], *pair, *given[index + 2 :]], keywords


def _kind(node: ast.expr) -> type:
    return type(node.value) if isinstance(node, ast.Constant) else type(node)


def _texts(text: str) -> Iterator[str]:
    pieces = _PIECE.findall(text)
    shorter = ("".join(pieces[:index] + pieces[index + 1 :]) for index in range(min(len(pieces), 8)))
    starts = (text[: gap.start()] for gap in islice(re.finditer(r"\s+", text), 3))
    whole = ("", text.upper(), text.lower(), text + text, f" {text} ", re.sub(r"\d+", "0", text))
    return (other for other in dict.fromkeys(chain(whole, starts, shorter)) if other != text)


def _replaced(line: str, node: ast.expr, other: str) -> str:
    """Empty if the result does not parse."""
    rows = line.encode().split(b"\n")
    start = b"\n".join([*rows[: node.lineno - 1], rows[node.lineno - 1][: node.col_offset]])
    last = (node.end_lineno or node.lineno) - 1
    end = b"\n".join([rows[last][node.end_col_offset :], *rows[last + 1 :]])
    return "\n".join(map(ast.unparse, statements(b"%s(%s)%s" % (start, other.encode(), end))))
