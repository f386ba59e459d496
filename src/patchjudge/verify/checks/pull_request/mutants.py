"""Ways to spoil a change, which tests ought to notice: taking a part of it out, and making one of its lines wrong.

Pure functions of a file before and after. A mutant must still compile, and should give a wrong value of the right type
sooner than crash, since any test that so much as runs the line notices a crash.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from tree_sitter import Node

from patchjudge.code import grammars, trees
from patchjudge.code.change import FileChange, ScopedHunk
from patchjudge.code.instrument import module
from patchjudge.code.paths import Language
from patchjudge.code.python import statements

_MOST_HUNKS = 200
"""In one file. Each part costs a parse of the whole file."""
_NEVER_TRUE, _WRONG_VALUE, _LEFT_OUT = "its condition is never true", "it gives a wrong value", "it is left out"
_NO_CODE = re.compile(rb"\s*($|#|//|/?\*)")
_METADATA = re.compile(rb"(?i)((export|const|var) )*(__\w+__|\w*version\w*) ?[+:=]")
_ONLY_LOGS = re.compile(rb"(self\.|this\.)?_?(log|logger|logging|console|debug)\b", re.IGNORECASE)

_WRONG_IN_PYTHON = (
    b"(lambda v: (not v) if v is None or v is True or v is False else v + 1 if type(v) in (int, float)"
    b" else v + '?' if type(v) is str else v[1:] if type(v) in (list, bytes) and v else None)"
)
_WRONG_IN_JAVASCRIPT = (
    b'((v) => typeof v === "boolean" || v == null ? !v : typeof v === "number" ? v + 1'
    b' : typeof v === "string" ? v + "?" : Array.isArray(v) && v.length ? v.slice(1) : undefined)'
)
_WRONG_IN_TYPESCRIPT = b"(%s as <T>(v: T) => T)" % _WRONG_IN_JAVASCRIPT.replace(b"(v) =>", b"(v: any): any =>")

_FUNCTIONS = frozenset(
    (
        *("function_declaration", "function_expression", "generator_function_declaration", "arrow_function"),
        *("method_definition", "method_declaration", "func_literal"),
    )
)
_NO_LOGIC = frozenset(
    (
        *("comment", "import_statement", "import_declaration", "type_annotation", "type_arguments", "type_parameters"),
        *("interface_declaration", "type_alias_declaration", "ambient_declaration", "function_signature", ";", ","),
        *('"', "'", "\n"),
    )
)
_GO_ACTIONS = ("assignment_statement", "inc_statement", "dec_statement", "expression_statement")
_GO_ZERO = re.compile(rb'nil|0|false|""|\w+\{\}')


class Edit(NamedTuple):
    """Bytes of a file as patched, and what takes their place."""

    start: int
    end: int
    text: bytes


class Mutant(NamedTuple):
    """One way to spoil the file at `path`."""

    path: str
    line: int
    edits: tuple[Edit, ...]
    how: str = ""
    """What then holds of the line. Empty if a whole part is taken out."""


@dataclass(eq=False)
class Part:
    """The changes to one function, or those outside any, which stand or fall together."""

    change: FileChange
    scopes: frozenset[str]
    hunks: list[ScopedHunk]
    is_new: bool
    """It only adds definitions, without which any test of them would fail."""
    mutants: list[Mutant] = field(default_factory=list)
    """One for each changed statement."""

    @property
    def line(self) -> int:
        """The first that it adds, comments aside, or else where it removes some."""
        after, added = self.change.after, (index for hunk in self.hunks for index in hunk.new)
        first = next((index for index in added if not _NO_CODE.match(after[index])), self.hunks[0].new.start)
        return max(1, min(first + 1, len(after)))

    @property
    def name(self) -> str:
        return ", ".join(f"`{scope}`" for scope in sorted(filter(None, self.scopes))) or "the top level of this file"

    @property
    def taken_out(self) -> Mutant:
        starts = _line_starts(self.change)
        edits = (Edit(starts[h.new.start], starts[h.new.stop], _text(self.change.before, h.old)) for h in self.hunks)
        return Mutant(self.change.path, self.line, tuple(edits))

    @property
    def removed(self) -> bytes:
        return b"".join(_text(self.change.before, hunk.old) for hunk in self.hunks)

    @property
    def added(self) -> bytes:
        return b"".join(_text(self.change.after, hunk.new) for hunk in self.hunks)


def edited(source: bytes, edits: Iterable[Edit]) -> bytes:
    """Of edits that overlap, the outermost is made."""
    pieces: list[bytes] = []
    done = 0
    for start, end, text in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
        if start >= done:
            pieces += source[done:start], text
            done = end
    return b"".join([*pieces, source[done:]])


def hunks_by_function(change: FileChange) -> Iterator[list[ScopedHunk]]:
    """A file's hunks, grouped by what they are in. Changes to imports, annotations and comments alone are left out."""
    groups: dict[frozenset[str], list[ScopedHunk]] = {}
    for hunk in change.hunks if change.python else _scoped(change):
        groups.setdefault(hunk.scopes, []).append(hunk)
    whole = _logic(b"".join(change.after), change)
    yield from (hunks for hunks in groups.values() if _logic(change.without(hunks), change) != whole)


def parts_of(change: FileChange) -> list[Part]:
    """Empty for a deleted file, and for one that is not Python, JavaScript, TypeScript or Go in UTF-8."""
    source, known = b"".join(change.after), (Language.PYTHON, Language.JAVASCRIPT, Language.TYPESCRIPT, Language.GO)
    is_plain = source.decode(errors="replace").encode() == source and not change.path.endswith((".pyi", ".d.ts"))
    if change.deleted or change.language not in known or not is_plain or len(change.hunks) > _MOST_HUNKS:
        return []
    old, now = _defined(change.before, change), _defined(change.after, change)
    parts = []
    for hunks in hunks_by_function(change):
        named = hunks[0].scopes - {""}
        # The removal of a function is no part: nothing is left to test.
        if named & now or not (named or _only_describes(change, hunks)):
            is_new = change.new or (not named & old and not any(hunk.old for hunk in hunks))
            parts.append(Part(change, hunks[0].scopes, hunks, is_new))

    moved = {change.before[index].strip() for hunk in change.hunks for index in hunk.old}
    owners = {index + 1: part for part in parts for hunk in part.hunks for index in hunk.new}
    starts = _line_starts(change)
    for edit, how in _in_python(source, starts) if change.python else _in_tree(source, change):
        first = source.count(b"\n", 0, edit.start) + 1
        lines = range(first, first + source.count(b"\n", edit.start, edit.end) + 1)
        if line := next((n for n in lines if n in owners and change.after[n - 1].strip() not in moved), None):
            owners[line].mutants.append(Mutant(change.path, first, (edit,), how))
            del owners[line]
    return parts


def _only_describes(change: FileChange, hunks: list[ScopedHunk]) -> bool:
    """Whether they only set the version, or a name such as `__all__`. A statement starts at the margin."""
    above = (reversed(change.after[: hunk.new.start + 1]) for hunk in hunks)
    starts = (next((line for line in lines if re.match(rb"\w", line)), b"") for lines in above)
    return all(map(_METADATA.match, starts))


def _text(lines: list[bytes], span: range) -> bytes:
    return b"".join(lines[span.start : span.stop])


def _line_starts(change: FileChange) -> list[int]:
    return [0, *accumulate(map(len, change.after))]


def _logic(source: bytes, change: FileChange) -> object:
    """A value that is equal for code that does the same."""
    if change.python:
        return trees.logic(statements(source))
    return [node.text for node in _nodes(_tree(source, change)) if not node.child_count]


def _defined(lines: list[bytes], change: FileChange) -> set[str]:
    if change.python:
        return {name for name, _ in trees.definitions(statements(b"".join(lines)))}
    return set(_functions_by_line(lines, change).values())


# --- Python ---


def _in_python(source: bytes, starts: list[int]) -> Iterator[tuple[Edit, str]]:
    def around(node: ast.expr | ast.stmt, form: bytes) -> Edit:
        start, end = (
            starts[node.lineno - 1] + node.col_offset,
            starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0),
        )
        return Edit(start, end, form.replace(b"@", source[start:end]))

    tree = module(source)
    functions = (node for _, node in trees.definitions(tree.body if tree else []) if isinstance(node, trees.Function))
    for node in trees.walk(*functions):
        match node:
            case ast.If(test) | ast.While(test):
                yield around(test, b"(@) and False"), _NEVER_TRUE
            case ast.Return(value) | ast.Assign(_, value) | ast.AnnAssign(_, _, value) | ast.Expr(ast.Yield(value)) if (
                value
            ):
                yield around(value, _WRONG_IN_PYTHON + b"((@))"), _WRONG_VALUE
            case ast.Expr(ast.Call() | ast.Await() as call) if not _ONLY_LOGS.match(trees.dotted(call).encode()):
                yield around(node, b"pass"), _LEFT_OUT
            case ast.Raise() | ast.AugAssign() | ast.Delete() | ast.Break() | ast.Continue() | ast.Return():
                yield around(node, b"pass"), _LEFT_OUT


# --- JavaScript, TypeScript and Go ---


def _tree(source: bytes, change: FileChange) -> Node:
    assert change.language
    return grammars.parse(source.decode(errors="replace"), change.language)


def _nodes(root: Node) -> Iterator[Node]:
    """In the order of the source, without comments, imports and types."""
    waiting = [root]
    while waiting:
        if (node := waiting.pop()).type not in _NO_LOGIC:
            yield node
            waiting += reversed(node.children)


def _functions_by_line(lines: list[bytes], change: FileChange) -> dict[int, str]:
    """The outermost named function around each line, by the line's index."""
    names: dict[int, str] = {}
    for node in _nodes(_tree(b"".join(lines), change)):
        if node.type in _FUNCTIONS and node.parent and node.start_point[0] not in names:
            labels = (
                owner.child_by_field_name(each) for owner in (node, node.parent) for each in ("name", "key", "left")
            )
            if label := next(filter(None, labels), None):
                names |= dict.fromkeys(range(node.start_point[0], node.end_point[0] + 1), (label.text or b"").decode())
    return names


def _scoped(change: FileChange) -> Iterator[ScopedHunk]:
    old, new = _functions_by_line(change.before, change), _functions_by_line(change.after, change)
    for hunk in change.hunks:
        scopes = {old.get(index, "") for index in hunk.old} | {new.get(index, "") for index in hunk.new}
        yield ScopedHunk(hunk.old, hunk.new, frozenset(scopes - {""} or {""}))


def _in_tree(source: bytes, change: FileChange) -> Iterator[tuple[Edit, str]]:
    inside = _functions_by_line(change.after, change)
    for node in _nodes(_tree(source, change)):
        if node.start_point[0] in inside:
            yield from _in_go(node) if change.language is Language.GO else _in_javascript(node, change.language)


def _around(node: Node, form: bytes) -> Edit:
    return Edit(node.start_byte, node.end_byte, form.replace(b"@", node.text or b"", 1))


def _in_javascript(node: Node, language: Language | None) -> Iterator[tuple[Edit, str]]:
    wrong = _WRONG_IN_TYPESCRIPT if language is Language.TYPESCRIPT else _WRONG_IN_JAVASCRIPT
    # TypeScript would see through `false`, and narrow types to nothing.
    never = b"Number(0)"
    value = node.named_children[0] if node.type == "return_statement" and node.named_children else None
    value = node.child_by_field_name("value") if node.type == "variable_declarator" else value
    if node.type in ("if_statement", "while_statement") and (test := node.child_by_field_name("condition")):
        yield _around(test, b"(@ && %s)" % never), _NEVER_TRUE
    elif value and value.type not in (*_FUNCTIONS, "comment"):
        yield _around(value, wrong + b"((@))"), _WRONG_VALUE
    elif node.type in ("expression_statement", "throw_statement", "break_statement", "continue_statement"):
        has_a_body = any(each.type in _FUNCTIONS or each.type == "super" for each in _nodes(node))
        if not (has_a_body or _ONLY_LOGS.match(node.text or b"") or (node.text or b"").startswith((b"'", b'"'))):
            yield _around(node, b"{ if (%s) { @ } }" % never), _LEFT_OUT


def _in_go(node: Node) -> Iterator[tuple[Edit, str]]:
    """What is never run stays in the file, since Go refuses a variable or an import that is not used."""
    in_a_block = node.parent and node.parent.type in ("block", "statement_list", "expression_case", "default_case")
    if node.type == "if_statement" and (test := node.child_by_field_name("condition")):
        yield _around(test, b"(@) && false"), _NEVER_TRUE
    elif node.type == "return_statement" and node.named_children:
        values = [value.text or b"" for value in node.named_children[0].named_children]
        if values == [b"false"]:
            yield _around(node, b"return true"), _WRONG_VALUE
        elif not all(map(_GO_ZERO.fullmatch, values)) and (types := _go_results(node)):
            zeros = b", ".join(b"*new(%s)" % each for each in types)
            yield _around(node, b"if true { return %s }; @" % zeros), "it returns zero values"
    elif in_a_block and node.type in _GO_ACTIONS and not _ONLY_LOGS.match(node.text or b""):
        yield _around(node, b"if false { @ }"), _LEFT_OUT


def _go_results(node: Node) -> list[bytes]:
    """The types that the function around a node returns."""
    while node.parent and node.type not in _FUNCTIONS:
        node = node.parent
    result = node.child_by_field_name("result")
    if result is None or result.type != "parameter_list":
        return [result.text or b""] if result else []
    found = ((each.child_by_field_name("type"), each.children_by_field_name("name")) for each in result.named_children)
    return [kind.text or b"" for kind, names in found if kind for _ in range(len(names) or 1)]
