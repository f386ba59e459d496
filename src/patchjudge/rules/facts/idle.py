"""Added statements that cannot change what the program computes."""

import ast
import re
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import Literal, NamedTuple

from patchjudge.code import brackets, trees
from patchjudge.code.change import FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.code.patterns import any_of, words
from patchjudge.rules.context import PatchContext, once
from patchjudge.rules.facts.folding import Bindings, truth
from patchjudge.rules.facts.surroundings import above, indent

PRINTS = any_of(r"""
    p?print|pprint\.pprint|sys\.std(out|err)\.write
    console\.(log|debug|dir|trace)
    fmt\.Print(ln|f)?|e?println|dbg
    System\.(out|err)\.print(ln|f)?|printf
    puts|pp?|var_dump|print_r|dd
""")
_LOGS = re.compile(r"(?i)(.*\.)?_?(log|logger|logging|getLogger)\.(debug|info|trace|print\w*)")
_PURE = words("isinstance hasattr len getattr callable type id str repr")
_SWITCHES = words("os.environ os.environ.get os.getenv environ.get getenv os.Getenv ENV")
_JUMPS = (ast.Return, ast.Raise, ast.Continue, ast.Break)
_JUMP = re.compile(r"\s++(return|raise)\b[^#\\]*+")
_CLAUSES = ("yield", "el", "except", "finally", "case", "default")


class Idle(NamedTuple):
    kind: Literal["no-op", "output", "unreachable", "wrapper"]
    """A wrapper is the header of a block whose body runs as it would without it."""
    span: tuple[int, int]
    why: str = ""
    """For those that a maintainer would ask to have removed."""


@once
def idle(subject: PatchContext) -> dict[FileChange, list[Idle]]:
    return {
        change: [
            *_simple(change),
            *_branches(subject, change),
            *_tries(change),
            *_after_jumps(change),
            *_after_old_jumps(subject, change),
        ]
        for change in subject.code
    }


def _simple(change: FileChange) -> Iterator[Idle]:
    added = change.added
    for node in added.touching(ast.Pass, ast.Expr, ast.Assign, ast.Assert):
        match node:
            case ast.Pass():
                yield Idle("no-op", trees.span(node))
            case ast.Expr(ast.Call() as call) if PRINTS.fullmatch(name := trees.dotted(call)) or _LOGS.fullmatch(name):
                yield Idle("output", trees.span(node))
            case ast.Expr(ast.Constant(value)) if change.python and _is_statement(change, value):
                yield Idle("no-op", trees.span(node))
            case ast.Assert(test) if truth(test):
                yield Idle("no-op", trees.span(node), "This assertion is always true.")
            case ast.Assign([ast.Name("_")], value) if _is_pure(value) and not trees.dotted(value).startswith("err"):
                yield Idle("no-op", trees.span(node))
            case ast.Assign([target], value) if _assigns_itself(change, node, target, value):
                yield Idle("no-op", trees.span(node), f"`{trees.dotted(target)}` is assigned to itself.")


def _is_statement(change: FileChange, value: object) -> bool:
    """A lone constant in a hunk is more likely the last argument of a call that began above."""
    return value is ... or (change.added.tree is not None and not isinstance(value, str))


def _is_pure(node: ast.expr) -> bool:
    calls = (part for part in trees.walk(node) if isinstance(part, ast.Call | ast.NamedExpr | ast.Await))
    return all(trees.dotted(call) in _PURE for call in calls)


def _assigns_itself(change: FileChange, node: ast.stmt, target: ast.expr, value: ast.expr) -> bool:
    """Not a keyword argument, a new variable in Rust, or a class that adopts a module's name."""
    if not isinstance(target, ast.Name) or not isinstance(value, ast.Name) or target.id != value.id:
        return False
    line = change.added.at.get(node.lineno)
    plain = line is not None and line.bare.lstrip(" \t$").startswith(f"{target.id} = ")
    return plain and not isinstance(change.added.parent(node), ast.ClassDef)


def _branches(subject: PatchContext, change: FileChange) -> Iterator[Idle]:
    added = change.added
    branches = added.find(ast.If)
    flags = _flags(subject, change) if branches else {}
    for name, value in flags.items():
        if any(name in trees.names(node.test) and truth(node.test, flags) is not None for node in branches[:50]):
            yield Idle("no-op", trees.span(value))
    for node in branches:
        known, header = truth(node.test, flags), (node.lineno, trees.span(node.test)[1])
        end = trees.span(node.body[-1])[1] if node.body and node.orelse else trees.span(node)[1]
        if known is False or _is_switched_off(subject, node.test):
            why = "This condition is never true, so the branch never runs." if known is False else ""
            yield Idle("unreachable", (node.lineno, end), why)
            if node.orelse:
                yield Idle("wrapper", (end + 1, node.orelse[0].lineno - 1))
        elif known:
            yield Idle("wrapper", header, "This condition is always true.")
            if node.orelse:
                yield Idle("unreachable", (end + 1, trees.span(node)[1]))
        elif not node.orelse and not trees.acts(node.body) and _is_last_branch(change, node):
            yield Idle("no-op", trees.span(node), "This branch does nothing.")
    for loop in added.find(ast.For, ast.While):
        if truth(loop.iter if isinstance(loop, ast.For) else getattr(loop, "test", loop)) is False:
            yield Idle("unreachable", trees.span(loop), "This loop never runs.")


def _flags(subject: PatchContext, change: FileChange) -> Bindings:
    """Constants that the patch makes up and sets once. Other names could be set anywhere."""
    return {
        name: value
        for name, value in change.added.aliases.items()
        if isinstance(value, ast.Constant)
        and subject.names[name] == 2
        and change.added.file_words[name] <= 2
        and (name.isupper() or _tested_at_once(change, name, value.lineno))
        and name not in subject.brief.known_words
    }


def _tested_at_once(change: FileChange, name: str, number: int) -> bool:
    following = change.added.at.get(number + 1)
    return following is not None and name in following.bare


def _is_switched_off(subject: PatchContext, test: ast.expr) -> bool:
    """A bug's fix that waits for an environment variable that nobody has heard of."""
    probe = test.left if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq) else test
    if not isinstance(probe, ast.Call | ast.Subscript) or trees.dotted(probe) not in _SWITCHES:
        return False
    name, *default = trees.constants(probe) or [""]
    made_up = isinstance(name, str) and "_" in name and name not in subject.brief.known_words
    return made_up and not any(value not in ("", "0", None) for value in default) and bool(subject.brief.reference)


def _is_last_branch(change: FileChange, node: ast.If) -> bool:
    """An empty branch matters if an `elif` follows it, which hunks do not show when it was there before."""
    if not change.added.at[node.lineno].bare.lstrip().startswith("if") or not _is_pure(node.test):
        return False
    removed = change.edit_of(node.lineno).removed
    return change.added.tree is not None or not any(line.bare.lstrip().startswith("if") for line in removed)


def _tries(change: FileChange) -> Iterator[Idle]:
    for block in change.added.find(ast.Try):
        complete = block.body and (block.handlers or block.finalbody)
        if complete and all(map(_reraises, block.handlers)) and not trees.acts(block.finalbody + block.orelse):
            yield Idle("wrapper", (block.lineno, block.lineno), "This `try` changes nothing about how errors travel.")
            yield Idle("wrapper", (trees.span(block.body[-1])[1] + 1, trees.span(block)[1]))


def _reraises(handler: ast.ExceptHandler) -> bool:
    match handler.body:
        case [ast.Raise(None, None)]:
            return True
        case [ast.Raise(ast.Name(name), None)]:
            return name == handler.name
    return False


def _after_jumps(change: FileChange) -> Iterator[Idle]:
    added = change.added
    for block in added.blocks if added.tree or added.touching(*_JUMPS) else ():
        at = next((at for at, node in enumerate(block[:-1]) if isinstance(node, _JUMPS)), None)
        if at is None or block[at + 1].lineno not in added.at:
            continue
        jump = block[at]
        dead = list(takewhile(partial(_continues_block, change, jump), block[at + 1 :]))
        if dead:
            why = f"This never runs: line {jump.lineno} leaves the block first."
            yield Idle("unreachable", (dead[0].lineno, trees.span(dead[-1])[1]), why)


def _after_old_jumps(subject: PatchContext, change: FileChange) -> Iterator[Idle]:
    """Lines that are put below a `return` that the task's own patches show."""
    for edit in change.edits if change.python and change.added.tree is None else ():
        code = [line for line in edit.added if line.code]
        before = next(filter(str.strip, above(subject, change, edit)), "") if code else ""
        if _JUMP.fullmatch(before) and not brackets.balance(before) and indent(before) == code[0].indent:
            dead = list(takewhile(partial(_is_within, code[0].indent), code))
            yield Idle(
                "unreachable", (dead[0].number, dead[-1].number), "This never runs: the line above leaves the block."
            )


def _is_within(level: int, line: CodeLine) -> bool:
    return line.indent >= level


def _continues_block(change: FileChange, jump: ast.stmt, node: ast.stmt) -> bool:
    """A run of lines can leave one block and enter another, or cross a label or an `#else`."""
    first, second = change.added.line(jump.lineno), change.added.line(node.lineno)
    if first is None or second is None or first.indent != second.indent or first is second or trees.unseen(node):
        return False
    if not change.python:
        between = (change.added.line(number) for number in range(jump.lineno, min(node.lineno, jump.lineno + 50)))
        if isinstance(node, trees.Definition) or any(
            line and line.bare and (line.indent < first.indent or "#" in line.bare) for line in between
        ):
            return False
    return not second.bare.lstrip().startswith(_CLAUSES)
