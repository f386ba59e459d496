"""Tests and examples as lists of statements: turning assertions into observations, and slicing."""

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from patchjudge.code.python import statements

_EXPECTS_AN_EXCEPTION = re.compile(r"(assert_?)?([rR]aises|[wW]arns)\w*")
_TAKES_A_PATTERN = re.compile(r"Regexp?|Message|_regex|_message")
_PLAIN_ASSERTION = re.compile(r"assert(?!Num)\w*([eE]quals?|identical|close|Is\w*|In|True|False|Greater|Less|_node|_)")
_SUMMARIES = frozenset(("len", "isinstance", "type", "bool"))
_FENCED = re.compile(r"^[ \t]*```[^\n`]*\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL)
_INLINE = re.compile(r"`([^`\n]{3,200})`")
_PROMPT = re.compile(r"[ \t]*(>>>|\.\.\.:?|In \[\d+\]:)(?: |$)")
_MOST_FOLLOWING = 4


def callee(node: ast.AST) -> str:
    """The last part of the name that a call calls, or nothing."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name
    return ""


def names_nothing(node: ast.AST) -> bool:
    return not any(isinstance(each, ast.Name) for each in ast.walk(node))


def is_assertion(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr):
        return callee(node.value).startswith("assert") or bool(_EXPECTS_AN_EXCEPTION.fullmatch(callee(node.value)))
    return isinstance(node, ast.Assert)


def observing(body: Iterable[ast.stmt]) -> list[str]:
    """The statements with each assertion replaced by the values that it looks at. It takes `body` apart."""
    module = ast.Module(list(body), [])
    _Observing().visit(module)
    return [ast.unparse(ast.fix_missing_locations(node)) for node in module.body if not isinstance(node, ast.Pass)]


class _Observing(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.expr():
                return node
            case ast.Assert(test):
                return _observations([test])
            case ast.Expr(ast.Call() as call):
                return _from_call(call)
            case ast.Expr(value) if names_nothing(value):
                return ast.Pass()
            case ast.With():
                self.generic_visit(node)
                node.items = [each for each in node.items if not _EXPECTS_AN_EXCEPTION.match(callee(each.context_expr))]
                return node if node.items else node.body
        return self.generic_visit(node)


def _from_call(call: ast.Call) -> list[ast.stmt]:
    name = callee(call)
    if _EXPECTS_AN_EXCEPTION.fullmatch(name):
        match call.args[1 + bool(_TAKES_A_PATTERN.search(name)) :]:
            case [ast.Lambda(body=body)]:
                return [ast.Expr(body)]
            case [function, *arguments]:
                return [ast.Expr(ast.Call(function, arguments, call.keywords))]
    if _PLAIN_ASSERTION.fullmatch(name):
        return _observations(call.args[: 1 if name.endswith("node") else 2])
    if name == "print" and isinstance(call.func, ast.Name):
        return _observations(call.args)
    return [ast.Expr(call)]


def _observations(expressions: Iterable[ast.expr]) -> list[ast.stmt]:
    return [ast.Expr(value) for each in expressions for value in _looked_at(each)] or [ast.Pass()]


def _looked_at(node: ast.expr) -> Iterator[ast.expr]:
    """The whole of each value, where an assertion looks only at a part."""
    match node:
        case ast.Compare(left, _, others):
            parts = [left, *others]
        case ast.BoolOp(_, parts):
            pass
        case ast.UnaryOp(ast.Not(), inner):
            parts = [inner]
        case ast.Call(ast.Name(name), [inner, *_]) if name in _SUMMARIES:
            parts = [inner]
        case _:
            if not (names_nothing(node) or isinstance(node, ast.Starred)):
                yield node
            return
    for part in parts:
        yield from _looked_at(part)


def code_in(text: str) -> list[ast.stmt]:
    """The Python in an issue: fenced blocks, what was typed at a prompt, and inline code."""
    text = text.replace("\r\n", "\n")
    blocks = [typed_in(block) or _script(block) for block in _FENCED.findall(text)]
    prose = _FENCED.sub("", text)
    blocks += [typed_in(prose) or _script(prose), *map(statements, _INLINE.findall(prose))]
    return [node for block in blocks for node in block]


def typed_in(text: str) -> list[ast.stmt]:
    """What was typed at Python's or IPython's prompts, as in a doctest."""
    entries: list[str] = []
    for line in text.split("\n"):
        if prompt := _PROMPT.match(line):
            continued = entries.pop() + "\n" if entries and prompt[1].startswith("...") else ""
            entries.append(continued + line[prompt.end() :])
    return [node for entry in entries for node in statements(entry.strip())]


def _script(text: str) -> list[ast.stmt]:
    """Line by line where output or prose is mixed in."""
    if whole := statements(textwrap.dedent(text)):
        return whole
    nodes = (node for line in text.split("\n") for node in statements(line.strip().lstrip("> ")))
    return [node for node in nodes if not isinstance(node, ast.AnnAssign)]


class Names(NamedTuple):
    """What one statement does with variables."""

    reads: frozenset[str]
    binds: frozenset[str]
    alters: frozenset[str]
    """The objects whose state it may change."""


@lru_cache(maxsize=2**14)
def names_in(step: str) -> Names:
    reads, binds, alters = set[str](), set[str](), set[str]()
    for top in statements(step):
        for node in ast.walk(top):
            match node:
                case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
                    reads.add(name)
                case ast.Name(name) | ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                    binds.add(name)
                case ast.alias(name, other):
                    binds.add(other or name.partition(".")[0])
                case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                    alters.update(_root(node))
                case ast.Expr(ast.Call(ast.Attribute(receiver))):
                    alters.update(_root(receiver))
        if isinstance(top, ast.FunctionDef | ast.ClassDef):
            binds = {top.name}
            alters.update(name for decorator in top.decorator_list for name in _root(decorator))
    return Names(frozenset(reads), frozenset(binds), frozenset(alters))


def _root(node: ast.expr) -> Iterator[str]:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    if isinstance(node, ast.Name):
        yield node.id


def needed_for(steps: Sequence[str], wanted: Iterable[int], actions: Iterable[int] = ()) -> list[int]:
    """The `wanted` steps and the earlier ones that they depend on.

    An expression that gave a value is taken to only look. `actions` are those that gave none, and so act.
    """
    kept, acting = set(wanted), set(actions)
    needs: set[str] = set()
    own = {name for step in steps for name in names_in(step).binds}
    for index in range(max(kept), -1, -1):
        names = names_in(steps[index])
        if index in acting:
            # An action may set anything up, unless it is on a variable of the test's own.
            relevant = names.alters.isdisjoint(own) or not needs.isdisjoint(names.reads)
        else:
            altered = () if is_expression(steps[index]) else names.alters
            relevant = "*" in names.binds or not needs.isdisjoint({*names.binds, *altered})
        if index in kept or relevant:
            kept.add(index)
            needs = (needs - names.binds) | names.reads
    return sorted(kept)


def following(steps: Sequence[str], index: int, acts: bool) -> list[int]:
    """The next few steps that look at what step `index` made or altered."""
    first = names_in(steps[index])
    made = set(first.binds) | (set(first.reads) if acts else set())
    found: list[int] = []
    for later in range(index + 1, len(steps)):
        names = names_in(steps[later])
        if len(found) == _MOST_FOLLOWING or not made:
            break
        if made.isdisjoint(names.reads) and not (acts and later <= index + 2):
            made -= names.binds
        else:
            found += [later] * (steps[later] not in (steps[each] for each in found[-1:]))
            made |= names.binds
    return found


@lru_cache(maxsize=2**14)
def is_expression(step: str) -> bool:
    return all(isinstance(node, ast.Expr) for node in statements(step))
