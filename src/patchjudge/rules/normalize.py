"""Brings different spellings of the same code to one form, so that a rule need know only that one."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from patchjudge.code import trees
from patchjudge.code.changed_lines import Code
from patchjudge.code.lexer import NAME

# --- Constant folding: the value of a condition that is the same on every run ---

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
_MAX_FOLDING_DEPTH = 6
_UNKNOWN = object()


def truth(test: ast.AST, bindings: Bindings | None = None) -> bool | None:
    """Whether a condition is always true or always false, or None if it varies. `bindings` gives names values."""
    try:
        value = _value(test, bindings or {}, 0)
    except (TypeError, OverflowError):
        return None
    return None if value is _UNKNOWN else bool(value)


def _value(node: ast.AST, bindings: Bindings, depth: int) -> object:
    def of(part: ast.AST) -> object:
        return _value(part, bindings, depth + 1) if depth < _MAX_FOLDING_DEPTH else _UNKNOWN

    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name) if given := bindings.get(name):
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
            return _apply(_OPERATIONS[type(op)], of(left), of(right))
        case ast.Call(ast.Name(name), [argument]) if name in _FUNCTIONS:
            return _apply(_FUNCTIONS[name], of(argument))
    return _UNKNOWN


def _apply(function: Callable[..., object], *values: object) -> object:
    return _UNKNOWN if any(value is _UNKNOWN for value in values) else function(*values)


def _connect(decider: bool, values: list[object]) -> object:
    known = [bool(value) for value in values if value is not _UNKNOWN]
    return decider if decider in known else (not decider if len(known) == len(values) else _UNKNOWN)


# --- Imported names, with their aliases resolved ---

_INDIRECTION_CUES = ("__import__", "import_module", " as ", "from sys")
_IMPORTED = re.compile(r"""(?:__import__|(?:importlib\.)?import_module)\(['"]([\w.]+)['"]\)""")
_MAX_DEPTH = 8


def normalized_lines(code: Code) -> dict[int, str]:
    """Each new line of code by its number, with import aliases and `__import__` calls spelled out."""
    lines = {line.number: line.code[:2000] for line in code.fresh if line.code and not line.continued}
    if not code.mentions(*_INDIRECTION_CUES):
        return lines
    aliases = {
        alias.asname or alias.name: ".".join(filter(None, (getattr(node, "module", None), alias.name)))
        for node in code.find(*trees.IMPORTS)
        for alias in node.names
        if alias.asname or getattr(node, "module", None) == "sys"
    }
    for number, text in lines.items():
        text = _IMPORTED.sub(r"\1", text)
        lines[number] = NAME.sub(lambda found: aliases.get(found[0], found[0]), text) if aliases else text
    return lines


def imports(code: Code) -> dict[str, str]:
    """The full name behind each name that the changed lines, or the top of their file, import absolutely."""
    found: dict[str, str] = {}
    for node in (*(code.tree or ()), *code.touching(*trees.IMPORTS)):
        if isinstance(node, ast.ImportFrom) and not node.level:
            found |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            for alias, name in zip(node.names, trees.bound_by(node), strict=True):
                found[name] = alias.name if alias.asname else name
    return found


def full_name(node: ast.AST, known: dict[str, str]) -> str:
    """The dotted name of an imported thing, or nothing if it is not one."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute) and len(attributes) < _MAX_DEPTH:
        attributes.append(node.attr)
        node = node.value
    if not isinstance(node, ast.Name) or node.id not in known:
        return ""
    return ".".join([known[node.id], *reversed(attributes)])


# --- Variables that only name a result ---


def inline_variables(body: list[ast.stmt]) -> list[ast.stmt]:
    """Rewrites `x = f(); return x` as `return f()`, in place and in every block, and likewise for an assignment."""
    for node in ast.walk(ast.Module(body, [])):
        for block in trees.blocks(node):
            _inline(block)
    return body


def _inline(block: list[ast.stmt]) -> None:
    for at in reversed(range(len(block) - 1)):
        match block[at : at + 2]:
            case [
                ast.Assign([ast.Name(name)], value),
                ast.Return(ast.Name(used)) | ast.Assign(_, ast.Name(used)) as user,
            ] if used == name:
                user.value = value
                del block[at]
