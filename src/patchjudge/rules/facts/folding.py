"""The value of a condition that is the same on every run."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from patchjudge.code import trees

Bindings = Mapping[str, ast.expr]

_OPERATIONS: dict[type, Callable[[Any, Any], object]] = {
    ast.Eq: operator.eq,
    ast.Is: operator.eq,
    ast.NotEq: operator.ne,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, holder: item in holder,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
}
_FUNCTIONS: dict[str, Callable[[Any], object]] = {"len": len, "bool": bool, "any": any, "all": all, "range": range}
_DEEPEST = 6
_UNKNOWN = object()


def truth(test: ast.AST, flags: Bindings | None = None) -> bool | None:
    try:
        value = _value(test, flags or {}, 0)
    except (TypeError, OverflowError):
        return None
    return None if value is _UNKNOWN else bool(value)


def _value(node: ast.AST, flags: Bindings, depth: int) -> object:
    def of(part: ast.AST) -> object:
        return _value(part, flags, depth + 1) if depth < _DEEPEST else _UNKNOWN

    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name) if given := flags.get(name):
            return of(given)
        case ast.List(items) | ast.Tuple(items) | ast.Dict(items) if not items:
            return ()
        case ast.UnaryOp(ast.Not(), inner):
            return _apply(operator.not_, of(inner))
        case ast.BoolOp(connective, parts):
            return _connect(isinstance(connective, ast.Or), [*map(of, parts)])
        case ast.Compare(ast.Name(left), [ast.Is() | ast.IsNot() as op], [ast.Name(right)]) if left == right:
            return isinstance(op, ast.Is)
        case ast.Compare(left, [op], [right]) | ast.BinOp(left, op, right) if type(op) in _OPERATIONS:
            return (
                _version_test(left, op, right)
                if "version_info" in trees.dotted(left)
                else _apply(_OPERATIONS[type(op)], of(left), of(right))
            )
        case ast.Call(ast.Name(name), [argument]) if name in _FUNCTIONS:
            return _apply(_FUNCTIONS[name], of(argument))
    return _UNKNOWN


def _apply(function: Callable[..., object], *values: object) -> object:
    return _UNKNOWN if any(value is _UNKNOWN for value in values) else function(*values)


def _connect(decider: bool, values: list[object]) -> object:
    known = [bool(value) for value in values if value is not _UNKNOWN]
    return decider if decider in known else (not decider if len(known) == len(values) else _UNKNOWN)


def _version_test(left: ast.expr, op: ast.AST, right: ast.expr) -> object:
    """A test that comes out the same on Python 2 and on Python 3."""
    wanted = trees.constants(right)
    if (
        not wanted
        or trees.dotted(left) not in ("sys.version_info", "sys.version_info.major")
        or 1 in trees.constants(left)
    ):
        return _UNKNOWN
    results = {_OPERATIONS[type(op)](list(version), wanted) for version in ((2, 0), (2, 7), (3, 0), (3, 99))}
    return (
        results.pop()
        if len(results) == 1 and (wanted[0] not in (2, 3) or isinstance(op, ast.Lt | ast.GtE))
        else _UNKNOWN
    )
