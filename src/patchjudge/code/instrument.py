"""Instrumenting a Python file: inserting statements, and keeping its line numbers wherever that can be done."""

import ast
from collections.abc import Iterable, Iterator

from patchjudge.code.python import parse
from patchjudge.code.trees import Function, first_line, is_compound, own_nodes

Insertion = tuple[int, int, str]
"""Line, column in bytes, and the text to insert there."""


def module(source: bytes) -> ast.Module | None:
    """A file's tree, or None if it does not parse or is not UTF-8, whose bytes the tree's columns count."""
    try:
        body = parse(source.decode())
    except UnicodeDecodeError:
        return None
    return None if isinstance(body, SyntaxError) else ast.Module(body, [])


def with_insertions(lines: list[bytes], insertions: Iterable[Insertion]) -> bytes:
    """The file that has these lines, with the insertions made."""
    lines = lines.copy()
    for line, column, text in sorted(insertions, reverse=True):
        lines[line - 1] = lines[line - 1][:column] + text.encode() + lines[line - 1][column:]
    return b"".join(lines)


def at_each_end(function: Function, call: str, lines: list[bytes]) -> Iterator[Insertion]:
    """Make a call at each `return` of a function, and at the end of its body."""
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


def at_the_top(tree: ast.Module, statement: str, lines: list[bytes]) -> Insertion:
    """Run a statement on import: after the docstring and `__future__` imports, and before any test can be called."""
    body = tree.body[ast.get_docstring(tree) is not None :]
    body = [node for node in body if not (isinstance(node, ast.ImportFrom) and node.module == "__future__")]
    for node in body:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            break
        if _is_blank(lines, line := _end(node)[0] + 1):
            return line, 0, statement
    return before(body[0], statement, lines)


def at_the_start(function: Function, statement: str, lines: list[bytes]) -> Insertion:
    """Run a statement first in a function. It follows the docstring, which some runners show as the test's name."""
    if ast.get_docstring(function) is None:
        return before(function.body[0], statement, lines)
    return *_end(function.body[0]), f"; {statement}"


def before(node: ast.stmt, statement: str, lines: list[bytes]) -> Insertion:
    """Run a statement just before another."""
    if not is_compound(node):
        return node.lineno, node.col_offset, f"{statement}; "
    return first_line(node), 0, f"{lines[node.lineno - 1][: node.col_offset].decode()}{statement}\n"


def _end(node: ast.stmt) -> tuple[int, int]:
    assert node.end_lineno is not None and node.end_col_offset is not None
    return node.end_lineno, node.end_col_offset


def _is_blank(lines: list[bytes], line: int) -> bool:
    return line <= len(lines) and not lines[line - 1].rstrip(b"\r\n")
