"""Code that answers for particular inputs: branches on literals, and literal tables that are looked up."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.patterns import words
from patchjudge.rules.context import PatchContext, once

_EQUALITIES = words("array_equal allclose isclose equals DeepEqual isEqual eq __eq__ fullmatch")
_CONTAINMENTS = words(
    "startswith endswith startsWith endsWith includes contains Contains HasPrefix include? match search"
)
FINGERPRINTS = words("str repr hash hexdigest crc32 dumps stringify String toString to_s inspect Sprint tolist locals")
_LOOKUPS = words("get fetch getOrDefault index at")
_EMITTERS = words("print write append")
_LIBRARIES = ("np.", "numpy.", "datetime.", "base64.", "bytes.", "json.", "codecs.", "ast.")
_BUILDERS = (ast.Tuple, ast.List, ast.Set, ast.Dict, ast.UnaryOp, ast.BinOp)


class Pin(NamedTuple):
    """An expression that is required to match a literal."""

    subject: ast.expr
    values: list[object]
    compound: bool
    """The literal is one list or tuple, not a choice among several values."""
    partial: bool = False
    """It need only hold the literal, or begin with it."""

    @property
    def fingerprint(self) -> bool:
        """It turns an object into text or a number only to recognise it."""
        calls = (node for node in trees.walk(self.subject) if isinstance(node, ast.Call))
        return any(trees.last_name(call) in FINGERPRINTS for call in calls)


class Case(NamedTuple):
    node: ast.stmt | ast.expr
    pins: list[Pin]
    answer: list[object] | None
    """The constants of the result, if it is written out and not computed."""
    table: bool = False


@once
def cases(subject: PatchContext) -> dict[FileChange, list[Case]]:
    return {change: list(_Reader(change).cases()) for change in subject.code}


class _Reader:
    def __init__(self, change: FileChange) -> None:
        self.added = change.added

        self.values: dict[ast.expr, list[object] | None] = {}
        self.tables: set[ast.expr] = set()

    def cases(self) -> Iterator[Case]:
        added = self.added
        branches: list[ast.If | ast.IfExp] = [*added.find(ast.If), *added.find(ast.IfExp)]
        for branch in branches:
            if alternatives := list(self._alternatives(branch.test)):
                answer = self._answer(branch.body)
                yield from (Case(branch, pins, answer) for pins in alternatives)
            elif branch.orelse and (pin := self._pin(_negated(branch.test))):
                yield Case(branch, [pin], self._answer(branch.orelse))
        for result in added.find(ast.Return):
            yield from (Case(result, pins, [True]) for pins in self._alternatives(result.value))
        for choice in added.find(ast.BoolOp):
            *tests, value = choice.values
            if isinstance(choice.op, ast.And) and (answer := self._written(value)) and (pin := self._pin(tests[0])):
                yield Case(choice, [pin], answer)
        for statement in added.touching(ast.Match):
            for arm in statement.cases:
                if (values := trees.constants(arm.pattern)) and arm.pattern.lineno in added.at:
                    pin = Pin(statement.subject, values, isinstance(arm.pattern, ast.MatchSequence))
                    yield Case(arm.body[0], [pin], self._answer(arm.body))
        for holder, key in self._lookups():
            yield from self._entries(self._resolve(holder), key)

    def _resolve(self, node: ast.expr) -> ast.expr:
        """The value of a name that the patch binds once."""
        if isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)):
            return self.added.aliases.get(trees.last_name(node), node)
        return node

    def _written(self, node: ast.expr | None) -> list[object] | None:
        if node is None:
            return [None]
        node = self._resolve(node)
        if node not in self.values:
            self.values[node] = written(node)
        return self.values[node]

    def _alternatives(self, test: ast.expr | None) -> Iterator[list[Pin]]:
        for option in _operands(test, ast.Or) if test else ():
            if pins := [pin for part in _operands(option, ast.And) if (pin := self._pin(part))]:
                yield pins

    def _pin(self, test: ast.expr) -> Pin | None:
        match test:
            case ast.Call(ast.Name("any" | "all"), [ast.GeneratorExp(ast.Compare() as inner)]):
                return self._pin(inner)
            case ast.Compare(left, [ast.Eq() | ast.In() as op], [right]):
                among, partial = isinstance(op, ast.In), False
            case ast.Call(ast.Attribute(owner, method), [*others, right]) if method in _EQUALITIES | _CONTAINMENTS:
                left, among, partial = next(iter(others), owner), False, method in _CONTAINMENTS
            case _:
                return None
        if self._written(right) is None:
            left, right, among, partial = right, left, False, partial or among
        values, literal = self._written(right), self._resolve(right)
        if values is None or isinstance(literal, ast.Dict):
            return None
        compound = (
            any(map(_is_compound, getattr(literal, "elts", ())[:50])) if among else len(values) > 1 and not partial
        )
        return Pin(self._resolve(left), values, compound, partial)

    def _answer(self, body: list[ast.stmt] | ast.expr) -> list[object] | None:
        if not isinstance(body, list):
            return self._written(body)
        found: list[object] = []
        for statement in trees.acts(body):
            match statement:
                case ast.Return(value) | ast.Assign(_, value) | ast.Expr(ast.Yield(value)):
                    values = self._written(value)
                case ast.Expr(ast.Call(function, [value])) if trees.last_name(function) in _EMITTERS:
                    values = self._written(value)
                case _:
                    values = [] if isinstance(statement, ast.Continue | ast.Break | ast.Raise) else None
            if values is None:
                return None
            found += values
        return found

    def _lookups(self) -> Iterator[tuple[ast.expr, ast.expr]]:
        """What is searched, and for what."""
        added = self.added
        if not added.touching(ast.Dict, ast.Tuple, ast.List):
            return
        yield from ((item.value, item.slice) for item in added.find(ast.Subscript))
        for call in added.find(ast.Call):
            if isinstance(call.func, ast.Attribute) and call.func.attr in _LOOKUPS and call.args:
                yield call.func.value, call.args[0]
        for loop in added.find(ast.For):
            match loop:
                case ast.For(ast.Tuple([_, _]), source, [ast.If(ast.Compare() as test, [ast.Return()])]):
                    yield getattr(getattr(source, "func", None), "value", source), test

    def _entries(self, table: ast.expr, key: ast.expr) -> Iterator[Case]:
        if isinstance(table, ast.Call) and trees.dotted(table) == "dict" and table.args:
            table = table.args[0]
        if table in self.tables or isinstance(key, ast.Constant | ast.Slice) or not self.added.is_fresh(table):
            return
        self.tables.add(table)
        pairs: list[Sequence[Any]] = [getattr(row, "elts", ()) for row in getattr(table, "elts", ())]
        if isinstance(key, ast.Call) and isinstance(key.func, ast.Attribute) and key.func.attr == "index":
            keys = getattr(self._resolve(key.func.value), "elts", ())
            pairs = list(zip(keys, getattr(table, "elts", ()), strict=False))
        elif isinstance(table, ast.Dict):
            pairs = list(zip(table.keys, table.values, strict=True))
        for entry, value in (pair for pair in pairs if len(pair) == 2 and pair[0]):
            if (values := self._written(entry)) is not None:
                yield Case(
                    entry, [Pin(self._resolve(key), values, _is_compound(entry))], self._written(value), table=True
                )


def written(node: ast.expr) -> list[object] | None:
    """The constants of a value that needs no input, such as `Point(2, 3)` or `[1, 2]`."""
    found: list[object] = []
    stack: list[ast.AST] = [node]
    while stack:
        match part := stack.pop():
            case ast.Constant(value):
                found.append(value)
            case ast.Call(function, arguments, keywords) if (arguments or keywords) and _builds(function):
                stack += [*arguments, *(keyword.value for keyword in keywords)]
            case ast.Call(ast.Attribute(owner, "decode" | "encode"), []):
                stack.append(owner)
            case _ if isinstance(part, _BUILDERS):
                stack += trees.children(part)
            case _:
                return None
    return found[::-1]


def _negated(test: ast.expr) -> ast.expr:
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            return inner
        case ast.Compare(left, [ast.NotEq()], right):
            return ast.Compare(left, [ast.Eq()], right)
    return test


def _is_compound(node: ast.expr) -> bool:
    return not isinstance(node, ast.Constant | ast.UnaryOp)


def _builds(function: ast.expr) -> bool:
    """A constructor or conversion, as far as its name tells. A method of some object depends on that object."""
    name = trees.dotted(function)
    if isinstance(function, ast.Name) or name.startswith(_LIBRARIES):
        return True
    return trees.last_name(function)[:1].isupper() and not name.startswith(("self.", "this.", "cls."))


def _operands(test: ast.expr, connective: type[ast.boolop]) -> list[ast.expr]:
    found, stack = [], [test]
    while stack:
        node = stack.pop()
        if isinstance(node, ast.BoolOp) and isinstance(node.op, connective):
            stack += reversed(node.values)
        else:
            found.append(node)
    return found
