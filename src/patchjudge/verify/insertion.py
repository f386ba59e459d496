"""Adding statements to a Python file while leaving its line numbers alone, wherever that can be done."""

import ast
from collections.abc import Iterable, Iterator

from patchjudge.code.python import parse

Function = ast.FunctionDef | ast.AsyncFunctionDef
Edit = tuple[int, int, str]
"""Line, column in bytes, and the text to insert there."""

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def module(source: bytes) -> ast.Module | None:
    """Columns count UTF-8 bytes, so only such a file can be edited by them."""
    try:
        body = parse(source.decode())
    except UnicodeDecodeError:
        return None
    return None if isinstance(body, SyntaxError) else ast.Module(body, [])


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """All below it, down to but not into other scopes."""
    waiting = list(ast.iter_child_nodes(node))
    while waiting:
        yield (child := waiting.pop())
        if not isinstance(child, _SCOPES):
            waiting += ast.iter_child_nodes(child)


def tests_in(scope: ast.AST) -> Iterator[Function]:
    for node in own_nodes(scope):
        if isinstance(node, ast.ClassDef):
            yield from tests_in(node)
        elif isinstance(node, Function) and node.name.startswith("test"):
            yield node


def title_of(test: Function | ast.ClassDef) -> str:
    """The first line of its docstring, by which unittest's log knows it."""
    return (ast.get_docstring(test) or "").partition("\n")[0].strip()


def edited(lines: list[bytes], edits: Iterable[Edit]) -> bytes:
    lines = lines.copy()
    for line, column, text in sorted(edits, reverse=True):
        lines[line - 1] = lines[line - 1][:column] + text.encode() + lines[line - 1][column:]
    return b"".join(lines)


def at_each_end(function: Function, call: str, lines: list[bytes]) -> Iterator[Edit]:
    for node in own_nodes(function):
        if isinstance(node, ast.Return) and node.value:
            yield node.lineno, node.col_offset + len("return"), " (("
            yield *_end(node), f"), {call})[0]"
        elif isinstance(node, ast.Return):
            yield node.lineno, node.col_offset, f"{call}; "
    first, last = function.body[0], function.body[-1]
    if isinstance(last, ast.Return):
        return
    line, column = _end(last)
    indent = lines[first.lineno - 1][: first.col_offset].decode()
    if indent.isspace() and _is_blank(lines, line + 1):
        yield line + 1, 0, indent + call
    elif is_compound(last) or (indent.isspace() and line == len(lines)):
        yield line, len(lines[line - 1].rstrip(b"\r\n")), f"\n{indent}{call}"
    else:
        yield line, column, f"; {call}"


def at_the_top(tree: ast.Module, statement: str, lines: list[bytes]) -> Edit:
    """After the docstring and `__future__` imports, and before any test can be called."""
    body = tree.body[ast.get_docstring(tree) is not None :]
    body = [node for node in body if not (isinstance(node, ast.ImportFrom) and node.module == "__future__")]
    for node in body:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            break
        if _is_blank(lines, line := _end(node)[0] + 1):
            return line, 0, statement
    return before(body[0], statement, lines)


def at_the_start(function: Function, statement: str, lines: list[bytes]) -> Edit:
    """After the docstring, which some runners show in place of the name."""
    if ast.get_docstring(function) is None:
        return before(function.body[0], statement, lines)
    return *_end(function.body[0]), f"; {statement}"


def before(node: ast.stmt, statement: str, lines: list[bytes]) -> Edit:
    if not is_compound(node):
        return node.lineno, node.col_offset, f"{statement}; "
    line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return line, 0, f"{lines[node.lineno - 1][: node.col_offset].decode()}{statement}\n"


def is_compound(node: ast.stmt) -> bool:
    return hasattr(node, "body") or isinstance(node, ast.Match)


def _end(node: ast.stmt) -> tuple[int, int]:
    assert node.end_lineno is not None and node.end_col_offset is not None
    return node.end_lineno, node.end_col_offset


def _is_blank(lines: list[bytes], line: int) -> bool:
    return line <= len(lines) and not lines[line - 1].rstrip(b"\r\n")
