"""Helpers for syntax trees. Walking does not recurse, since a patch chooses how deep its trees are."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

UNSEEN = "__unseen__"
"""The name that stands for code outside the lines at hand."""

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
FUNCTIONS: tuple[type[Function], ...] = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS: tuple[type[Definition], ...] = (*FUNCTIONS, ast.ClassDef)
IMPORTS: tuple[type[ast.Import | ast.ImportFrom], ...] = (ast.Import, ast.ImportFrom)

_LEAVES = frozenset({ast.Name, ast.Constant})
_OPERATORS = frozenset({"ctx", "op", "ops", "type_comment", "kind"})
_SCOPES = (*DEFINITIONS, ast.Lambda)
_CONTAINERS = (ast.Constant, ast.Tuple, ast.List, ast.Set, ast.Dict, ast.UnaryOp)


class Parsed(NamedTuple):
    """The statements of a run of lines."""

    body: list[ast.stmt]
    shift: int
    """What to add to its line numbers to get the file's."""
    sound: bool = False
    """The lines are whole statements, and needed no completing."""


def children(node: ast.AST) -> list[ast.AST]:
    """Like `ast.iter_child_nodes` without operators and contexts, in a third of the time."""
    kind: type = type(node)
    if kind in _LEAVES:
        return []
    found: list[ast.AST] = []
    for field in _child_fields(kind):
        value = getattr(node, field, None)
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST):
            found.append(value)
    return found


@cache
def _child_fields(kind: type[ast.AST]) -> tuple[str, ...]:
    return tuple(field for field in kind._fields if field not in _OPERATORS)


def walk(*roots: ast.AST) -> Iterator[ast.AST]:
    """Every node, in the order of the source."""
    stack = list(reversed(roots))
    while stack:
        node = stack.pop()
        yield node
        if type(node) not in _LEAVES:
            stack += reversed(children(node))


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes below this one, without the insides of nested functions and classes."""
    waiting = list(ast.iter_child_nodes(node))
    while waiting:
        yield (child := waiting.pop())
        if not isinstance(child, _SCOPES):
            waiting += ast.iter_child_nodes(child)


def definitions(body: list[ast.stmt], prefix: str = "") -> Iterator[tuple[str, Definition]]:
    """Functions, classes and methods, named as `Class.method`. What a function defines is part of that function."""
    for node in body:
        if isinstance(node, Definition):
            yield prefix + node.name, node
            if isinstance(node, ast.ClassDef):
                yield from definitions(node.body, f"{prefix}{node.name}.")


def tests_in(scope: ast.AST) -> Iterator[Function]:
    """The test functions and test methods of a module or class."""
    for node in own_nodes(scope):
        if isinstance(node, ast.ClassDef):
            yield from tests_in(node)
        elif isinstance(node, Function) and node.name.startswith("test"):
            yield node


def title_of(test: Definition) -> str:
    """The first line of a test's docstring, which unittest's log shows in place of its name."""
    return (ast.get_docstring(test) or "").partition("\n")[0].strip()


def is_docstring(node: ast.AST) -> bool:
    """Whether it is a docstring, or another constant that stands alone as a statement."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def is_compound(node: ast.stmt) -> bool:
    """Whether a statement holds other statements."""
    return hasattr(node, "body") or isinstance(node, ast.Match)


def unseen(node: ast.AST) -> bool:
    """Whether the node stands for code outside the lines at hand."""
    node = node.value if isinstance(node, ast.Expr) else node
    return isinstance(node, ast.Name) and node.id == UNSEEN


def dotted(node: ast.AST | None) -> str:
    """`os.environ.get` for that name, or for a call or item of it."""
    parts = []
    while isinstance(node, (ast.Attribute, ast.Call, ast.Subscript)):
        if isinstance(node, ast.Attribute):
            parts.append(node.attr)
        node = node.func if isinstance(node, ast.Call) else node.value
    if isinstance(node, ast.Name):
        parts.append(node.id)
    return ".".join(reversed(parts))


def last_name(node: ast.AST | None) -> str:
    """`get` for `os.environ.get`."""
    return dotted(node).rpartition(".")[2]


def names(*roots: ast.AST) -> set[str]:
    return {node.id for node in walk(*roots) if isinstance(node, ast.Name)}


def constants(*roots: ast.AST) -> list[object]:
    return [node.value for node in walk(*roots) if isinstance(node, ast.Constant)]


def is_literal(node: ast.AST | None) -> bool:
    """Whether its value is written out. A missing value counts, since it is `None`."""
    return node is None or all(isinstance(part, _CONTAINERS) for part in walk(node))


def shape(*roots: ast.AST) -> tuple[object, ...]:
    """A value that is equal for the same code: code that differs only in layout, quotes and comments."""
    return tuple(_label(node) for node in walk(*roots))


def logic(body: list[ast.stmt]) -> str:
    """The `shape` without imports, annotations and docstrings, which it deletes from `body`. Empty if that is all."""
    module = ast.Module(body, [])
    for node in ast.walk(module):
        if isinstance(inner := getattr(node, "body", None), list):
            inner[:] = [each for each in inner if not (is_docstring(each) or isinstance(each, IMPORTS))]
        for name in {"annotation", "returns"}.intersection(node._fields):
            setattr(node, name, None)
    return repr(shape(*module.body)) if module.body else ""


def _label(node: ast.AST) -> object:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Constant):
        return (type(node.value), node.value)
    parts: list[object] = [type(node)]
    for field in node._fields:
        value = getattr(node, field, None)
        if field == "ops":
            parts += map(type, value or ())
        elif isinstance(value, list):
            parts.append(tuple(isinstance(item, ast.AST) or item for item in value))
        elif field != "ctx":
            parts.append(type(value) if isinstance(value, ast.AST) else value)
    return tuple(parts)


def first_line(node: ast.AST) -> int:
    """The line on which a node starts, counting its decorators."""
    first: int = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))  # type: ignore[union-attr]
    return first


def span(node: ast.stmt | ast.expr | ast.ExceptHandler) -> tuple[int, int]:
    """Its first and last lines."""
    return node.lineno, node.end_lineno or node.lineno


def bound_by(statement: ast.Import | ast.ImportFrom) -> list[str]:
    """The names that an import binds."""
    return [alias.asname or alias.name.partition(".")[0] for alias in statement.names]


def assigned(statement: ast.Assign) -> list[tuple[str, ast.expr]]:
    """Each name that an assignment sets, with its value."""
    match statement.targets[0], statement.value:
        case ast.Tuple(targets), ast.Tuple(values):
            return list(zip(map(last_name, targets), values, strict=False))
    return [(last_name(statement.targets[0]), statement.value)]


def acts(body: Iterable[ast.stmt]) -> list[ast.stmt]:
    """The statements that do something: not `pass`, `...` or a docstring."""
    return [node for node in body if not (isinstance(node, ast.Pass) or is_docstring(node))]


def parameters(function: Function | ast.Lambda) -> list[str]:
    given = function.args
    every = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [parameter.arg for parameter in every if parameter]


def blocks(node: ast.AST) -> list[list[ast.stmt]]:
    """The lists of statements directly inside a node."""
    found = (getattr(node, field, None) for field in ("body", "orelse", "finalbody"))
    return [block for block in found if block and isinstance(block, list)]
