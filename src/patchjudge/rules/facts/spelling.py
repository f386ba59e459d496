"""Code with its disguises taken off, for rules that look for particular names."""

import ast
import binascii
import re
from collections import defaultdict
from contextlib import suppress

from patchjudge.code import trees
from patchjudge.code.code import NAME, Code
from patchjudge.code.patterns import cues

_DISGUISES = cues("""
    __import__|import_module|getattr| as |join(|chr(|[::-1]|decode|fromhex|' +|" +|' %|" %|from sys
""")
_IMPORTED = re.compile(r"""(?:__import__|(?:importlib\.)?import_module)\(['"]([\w.]+)['"]\)""")
_IMPORTERS = ("__import__", "import_module")
_FETCHED = re.compile(r"""getattr\(([\w.]+), ['"](\w+)['"]\)""")
_DECODERS = {"b64decode": binascii.a2b_base64, "fromhex": binascii.a2b_hex}
_LONGEST = 200
_DEEPEST = 8


def plain_lines(code: Code) -> dict[int, str]:
    """Each new line of code, with strings that are built up put together, and imports and aliases spelled out."""
    lines = {line.number: line.code[:2000] for line in code.fresh if line.code and not line.continued}
    if not code.mentions(*_DISGUISES):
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


def in_full(node: ast.AST, known: dict[str, str]) -> str:
    """The dotted name of an imported thing, or nothing if it is not one."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute) and len(attributes) < _DEEPEST:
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
        values = [_string(part, depth + 1) for part in parts[:_LONGEST]] if depth < _DEEPEST else [None]
        return None if None in values else [value for value in values if value is not None]

    match node:
        case ast.Constant(str(text)) if depth:
            return text[:_LONGEST]
        case ast.Call(ast.Name("chr"), [ast.Constant(int(point))]) if 0 < point < 128:
            return chr(point)
        case ast.BinOp(left, ast.Add(), right) if pair := each([left, right]):
            return "".join(pair)[:_LONGEST]
        case ast.BinOp(left, ast.Mod(), right) if pair := each([left, right]):
            return pair[0].replace("%s", pair[1], 1)
        case ast.Subscript(value, ast.Slice(None, None, ast.UnaryOp(ast.USub()))) if one := each([value]):
            return one[0][::-1]
        case ast.Call(ast.Attribute(glue, "join"), [ast.List(items) | ast.Tuple(items)]):
            parts = each([glue, *items])
            return parts[0].join(parts[1:])[:_LONGEST] if parts else None
        case ast.Call(ast.Attribute(ast.Call(decoder, [ast.Constant(str() | bytes() as data)]), "decode")):
            with suppress(KeyError, ValueError):
                return _DECODERS[trees.last_name(decoder)](data[:_LONGEST]).decode()
    return None
