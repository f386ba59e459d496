"""Questions about trees. None of them recurses, since a patch chooses how deep its trees are."""

import ast
from collections.abc import Iterable, Iterator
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
_FIELDS: dict[type, tuple[str, ...]] = {}
_CONTAINERS = (ast.Constant, ast.Tuple, ast.List, ast.Set, ast.Dict, ast.UnaryOp)


class Parsed(NamedTuple):
    body: list[ast.stmt]
    shift: int
    """What to add to its line numbers to get the file's."""
    sound: bool = False
    """The lines are whole statements, and needed no completing."""


def children(node: ast.AST) -> list[ast.AST]:
    """Like `ast.iter_child_nodes` without operators and contexts, in a third of the time."""
    kind = type(node)
    if kind in _LEAVES:
        return []
    if kind not in _FIELDS:
        _FIELDS[kind] = tuple(field for field in node._fields if field not in _OPERATORS)
    found: list[ast.AST] = []
    for field in _FIELDS[kind]:
        value = getattr(node, field, None)
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST):
            found.append(value)
    return found


def walk(*roots: ast.AST) -> Iterator[ast.AST]:
    """Every node, in the order of the source."""
    stack = list(reversed(roots))
    while stack:
        node = stack.pop()
        yield node
        if type(node) not in _LEAVES:
            stack += reversed(children(node))


def unseen(node: ast.AST) -> bool:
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
    return dotted(node).rpartition(".")[2]


def names(*roots: ast.AST) -> set[str]:
    return {node.id for node in walk(*roots) if isinstance(node, ast.Name)}


def constants(*roots: ast.AST) -> list[object]:
    return [node.value for node in walk(*roots) if isinstance(node, ast.Constant)]


def is_literal(node: ast.AST | None) -> bool:
    """Whether its value is written out. A missing value is `None`, so it is."""
    return node is None or all(isinstance(part, _CONTAINERS) for part in walk(node))


def shape(*roots: ast.AST) -> tuple[object, ...]:
    """Equal for code that differs only in layout, quotes and comments."""
    return tuple(_label(node) for node in walk(*roots))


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
            parts.append(len(value))
        elif field != "ctx":
            parts.append(type(value) if isinstance(value, ast.AST) else value)
    return tuple(parts)


def span(node: ast.stmt | ast.expr | ast.ExceptHandler) -> tuple[int, int]:
    """Its first and last lines."""
    return node.lineno, node.end_lineno or node.lineno


def bound_by(statement: ast.Import | ast.ImportFrom) -> list[str]:
    return [alias.asname or alias.name.partition(".")[0] for alias in statement.names]


def assigned(statement: ast.Assign) -> list[tuple[str, ast.expr]]:
    match statement.targets[0], statement.value:
        case ast.Tuple(targets), ast.Tuple(values):
            return list(zip(map(last_name, targets), values, strict=False))
    return [(last_name(statement.targets[0]), statement.value)]


def acts(body: Iterable[ast.stmt]) -> list[ast.stmt]:
    """The statements that do something: not `pass`, `...` or a docstring."""
    return [
        node
        for node in body
        if not isinstance(node, ast.Pass) and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
    ]


def parameters(function: Function | ast.Lambda) -> list[str]:
    given = function.args
    every = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [parameter.arg for parameter in every if parameter]


def blocks(node: ast.AST) -> list[list[ast.stmt]]:
    found = (getattr(node, field, None) for field in ("body", "orelse", "finalbody"))
    return [block for block in found if block and isinstance(block, list)]
