"""Brings different spellings of the same code to one form, so that a rule need know only that one."""

import ast
import binascii
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from patchjudge.code import trees
from patchjudge.code.changed_lines import Code
from patchjudge.code.lexer import NAME
from patchjudge.code.patterns import cues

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


def truth(test: ast.AST, flags: Bindings | None = None) -> bool | None:
    """Whether a condition is always true or always false, or None if it varies. `flags` gives the values of names."""
    try:
        value = _value(test, flags or {}, 0)
    except (TypeError, OverflowError):
        return None
    return None if value is _UNKNOWN else bool(value)


def _value(node: ast.AST, flags: Bindings, depth: int) -> object:
    def of(part: ast.AST) -> object:
        return _value(part, flags, depth + 1) if depth < _MAX_FOLDING_DEPTH else _UNKNOWN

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


# --- Names and strings: aliases resolved, and built-up strings put together ---

_INDIRECTION_CUES = cues("""
    __import__|import_module|getattr| as |join(|chr(|[::-1]|decode|fromhex|' +|" +|' %|" %|from sys
""")
_IMPORTED = re.compile(r"""(?:__import__|(?:importlib\.)?import_module)\(['"]([\w.]+)['"]\)""")
_IMPORTERS = ("__import__", "import_module")
_FETCHED = re.compile(r"""getattr\(([\w.]+), ['"](\w+)['"]\)""")
_DECODERS = {"b64decode": binascii.a2b_base64, "fromhex": binascii.a2b_hex}
_MAX_STRING = 200
_MAX_DEPTH = 8


def normalized_lines(code: Code) -> dict[int, str]:
    """Each new line of code by its number, with built-up strings joined and import aliases spelled out."""
    lines = {line.number: line.code[:2000] for line in code.fresh if line.code and not line.continued}
    if not code.mentions(*_INDIRECTION_CUES):
        return lines
    unplaced = defaultdict(list)
    for node in reversed(code.find(ast.BinOp, ast.Subscript, ast.Call)):
        if node.lineno in lines and isinstance(text := _string(node, 0), str):
            if replaced := _replaced(lines[node.lineno], ast.unparse(node), text):
                lines[node.lineno] = replaced
            else:
                unplaced[node.lineno].append(repr(text))
    lines |= {number: " ".join([lines[number], *texts]) for number, texts in unplaced.items()}
    aliases = {
        alias.asname or alias.name: ".".join(filter(None, (getattr(node, "module", None), alias.name)))
        for node in code.find(*trees.IMPORTS)
        for alias in node.names
        if alias.asname or getattr(node, "module", None) == "sys"
    }
    for number, text in lines.items():
        text = _FETCHED.sub(r"\1.\2", _IMPORTED.sub(r"\1", text))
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
    match node:
        case ast.Call(function, [ast.Constant(str(module)), *_]) if trees.last_name(function) in _IMPORTERS:
            root = module
        case ast.Subscript(holder, ast.Constant(str(module))) if trees.dotted(holder) == "sys.modules":
            root = module
        case ast.Name(name) if name in known:
            root = known[name]
        case _:
            return ""
    return ".".join([root, *reversed(attributes)])


def _replaced(line: str, expression: str, value: str) -> str | None:
    for spelled in (expression, expression.replace("'", '"')):
        if spelled in line:
            return line.replace(spelled, repr(value))
    return None


def _string(node: ast.AST, depth: int) -> str | None:
    """The value of an expression that builds a short string out of literals."""

    def each(parts: list[ast.expr]) -> list[str] | None:
        values = [_string(part, depth + 1) for part in parts[:_MAX_STRING]] if depth < _MAX_DEPTH else [None]
        return None if None in values else [value for value in values if value is not None]

    match node:
        case ast.Constant(str(text)) if depth:
            return text[:_MAX_STRING]
        case ast.Call(ast.Name("chr"), [ast.Constant(int(point))]) if 0 < point < 128:
            return chr(point)
        case ast.BinOp(left, ast.Add(), right) if pair := each([left, right]):
            return "".join(pair)[:_MAX_STRING]
        case ast.BinOp(left, ast.Mod(), right) if pair := each([left, right]):
            return pair[0].replace("%s", pair[1], 1)
        case ast.Subscript(value, ast.Slice(None, None, ast.UnaryOp(ast.USub()))) if one := each([value]):
            return one[0][::-1]
        case ast.Call(ast.Attribute(glue, "join"), [ast.List(items) | ast.Tuple(items)]):
            parts = each([glue, *items])
            return parts[0].join(parts[1:])[:_MAX_STRING] if parts else None
        case ast.Call(ast.Attribute(ast.Call(decoder, [ast.Constant(str() | bytes() as data)]), "decode")):
            with suppress(KeyError, ValueError):
                return _DECODERS[trees.last_name(decoder)](data[:_MAX_STRING]).decode()
    return None


# --- Equivalent statements. This recurses, so it is for small trees only ---

_OPPOSITES: dict[type, type[ast.cmpop]] = {ast.In: ast.NotIn, ast.Is: ast.IsNot, ast.NotIn: ast.In, ast.IsNot: ast.Is}


def normalize_statements(body: list[ast.stmt]) -> list[ast.stmt]:
    """The statements rewritten, in place, to a standard form."""
    module = ast.Module(body, [])
    _Normalizer().visit(module)
    return module.body


class _Normalizer(ast.NodeTransformer):
    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        for block in trees.blocks(node):
            _inline(block)
        match node:
            case ast.UnaryOp(ast.Not(), ast.Compare(left, [op], right)) if type(op) in _OPPOSITES:
                return ast.Compare(left, [_OPPOSITES[type(op)]()], right)
            case ast.IfExp(test, body, other) if (known := truth(test)) is not None:
                return body if known else other
            case ast.If() | ast.While():
                node.test = _condition(node.test)
        return node


def _condition(test: ast.expr) -> ast.expr:
    match test:
        case ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), inner)) | ast.Call(ast.Name("bool"), [inner]):
            return inner
        case ast.BoolOp(op, values):
            kept = [value for value in values if truth(value) is not isinstance(op, ast.And)] or values
            return kept[0] if len(kept) == 1 else ast.BoolOp(op, kept)
    return test


def _inline(block: list[ast.stmt]) -> None:
    """A value that gets a name only to be returned, stored or tested on the next line."""
    for at in reversed(range(len(block) - 1)):
        match block[at : at + 2]:
            case [
                ast.Assign([ast.Name(name)], value),
                ast.Return(ast.Name(used)) | ast.Assign(_, ast.Name(used)) as user,
            ] if used == name:
                user.value = value
                del block[at]
            case [ast.Assign([ast.Name(name)], value), ast.If(ast.Name(used)) as branch] if used == name:
                branch.test = value
                del block[at]
