"""Added code that cannot change what the program computes: no-op statements and unused names."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import Literal, NamedTuple

from patchjudge.code import lexer, trees
from patchjudge.code.change import FileChange
from patchjudge.code.lexer import NAME, CodeLine
from patchjudge.code.paths import Language, Role
from patchjudge.code.patterns import any_of, words
from patchjudge.rules.context import PatchContext, above, cached, indent
from patchjudge.rules.normalize import truth

# --- Statements with no effect ---

PRINTS = any_of(r"""
    p?print|pprint\.pprint|sys\.std(out|err)\.write
    console\.(log|debug|dir|trace)
    fmt\.Print(ln|f)?|e?println|dbg
    System\.(out|err)\.print(ln|f)?|printf
    puts|pp?|var_dump|print_r|dd
""")
_LOGS = re.compile(r"(?i)(.*\.)?_?(log|logger|logging|getLogger)\.(debug|info|trace|print\w*)")
_PURE = words("isinstance hasattr len getattr callable type id str repr")
_JUMPS = (ast.Return, ast.Raise, ast.Continue, ast.Break)
_JUMP = re.compile(r"\s++(return|raise)\b[^#\\]*+")
_CLAUSES = ("yield", "el", "except", "finally", "case", "default")


class NoOp(NamedTuple):
    """Added lines that do not affect results."""

    kind: Literal["no-op", "output", "unreachable", "wrapper"]
    """A wrapper is the header of a block whose body runs as it would without it."""
    span: tuple[int, int]
    why: str = ""
    """For those that a maintainer would ask to have removed."""


@cached
def no_ops(context: PatchContext) -> dict[FileChange, list[NoOp]]:
    """The no-ops that the patch adds to each file."""
    return {
        change: [
            *_no_op_statements(change),
            *_no_op_branches(change),
            *_no_op_tries(change),
            *_after_jumps(change),
            *_after_old_jumps(context, change),
        ]
        for change in context.code
    }


def _no_op_statements(change: FileChange) -> Iterator[NoOp]:
    added = change.added
    for node in added.touching(ast.Pass, ast.Expr, ast.Assign, ast.Assert):
        match node:
            case ast.Pass():
                yield NoOp("no-op", trees.span(node))
            case ast.Expr(ast.Call() as call) if PRINTS.fullmatch(name := trees.dotted(call)) or _LOGS.fullmatch(name):
                yield NoOp("output", trees.span(node))
            case ast.Assert(test) if truth(test):
                yield NoOp("no-op", trees.span(node), "This assertion is always true.")
            case ast.Assign([target], value) if _assigns_itself(change, node, target, value):
                yield NoOp("no-op", trees.span(node), f"`{trees.dotted(target)}` is assigned to itself.")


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


def _no_op_branches(change: FileChange) -> Iterator[NoOp]:
    added = change.added
    for node in added.find(ast.If):
        known = truth(node.test)
        if known is False:
            end = trees.span(node.body[-1])[1] if node.body and node.orelse else trees.span(node)[1]
            yield NoOp("unreachable", (node.lineno, end), "This condition is never true, so the branch never runs.")
        elif known:
            yield NoOp("wrapper", (node.lineno, trees.span(node.test)[1]), "This condition is always true.")
        elif not node.orelse and not trees.acts(node.body) and _is_last_branch(change, node):
            yield NoOp("no-op", trees.span(node), "This branch does nothing.")
    for loop in added.find(ast.For, ast.While):
        if truth(loop.iter if isinstance(loop, ast.For) else getattr(loop, "test", loop)) is False:
            yield NoOp("unreachable", trees.span(loop), "This loop never runs.")


def _is_last_branch(change: FileChange, node: ast.If) -> bool:
    """An empty branch matters if an `elif` follows it, which hunks do not show when it was there before."""
    if not change.added.at[node.lineno].bare.lstrip().startswith("if") or not _is_pure(node.test):
        return False
    removed = change.edit_of(node.lineno).removed
    return change.added.tree is not None or not any(line.bare.lstrip().startswith("if") for line in removed)


def _no_op_tries(change: FileChange) -> Iterator[NoOp]:
    for block in change.added.find(ast.Try):
        complete = block.body and (block.handlers or block.finalbody)
        if complete and all(map(_reraises, block.handlers)) and not trees.acts(block.finalbody + block.orelse):
            yield NoOp("wrapper", (block.lineno, block.lineno), "This `try` changes nothing about how errors travel.")
            yield NoOp("wrapper", (trees.span(block.body[-1])[1] + 1, trees.span(block)[1]))


def _reraises(handler: ast.ExceptHandler) -> bool:
    match handler.body:
        case [ast.Raise(None, None)]:
            return True
    return False


def _after_jumps(change: FileChange) -> Iterator[NoOp]:
    added = change.added
    for block in added.blocks if added.tree or added.touching(*_JUMPS) else ():
        at = next((at for at, node in enumerate(block[:-1]) if isinstance(node, _JUMPS)), None)
        if at is None or block[at + 1].lineno not in added.at:
            continue
        jump = block[at]
        dead = list(takewhile(partial(_continues_block, change, jump), block[at + 1 :]))
        if dead:
            why = f"This never runs: line {jump.lineno} leaves the block first."
            yield NoOp("unreachable", (dead[0].lineno, trees.span(dead[-1])[1]), why)


def _after_old_jumps(context: PatchContext, change: FileChange) -> Iterator[NoOp]:
    """Lines that are put below a `return` that the task's own patches show."""
    for edit in change.edits if change.python and change.added.tree is None else ():
        code = [line for line in edit.added if line.code]
        before = next(filter(str.strip, above(context, change, edit)), "") if code else ""
        if _JUMP.fullmatch(before) and not lexer.balance(before) and indent(before) == code[0].indent:
            dead = list(takewhile(partial(_is_within, code[0].indent), code))
            yield NoOp(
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


# --- Names that the patch defines and nothing else uses ---

_FOUND_BY_OTHERS = re.compile(r"\s*+(module\.exports|func \(|func (init|main)\b|.*\bmain\(|.*::)")
_PUBLIC = re.compile(r"\s*+(pub|public|export|func [A-Z])")
_BINDS = re.compile(r"\s*+\$?\w++ = ")
_DECLARES = re.compile(r"\s*+(\w++ := |([\w<>:*&]++ ){1,5}[*&]?\w++(: \S++)? = )")
_THROWAWAY = re.compile(r"(?i)unused|dummy|no_?op|placeholder|workaround|(^|_)(fix|fixed|patched|corrected|v2)(_|$)")


class UnusedName(NamedTuple):
    """A name that the patch defines and no older code uses."""

    kind: Literal["function", "class", "variable", "import"]
    name: str
    span: tuple[int, int]
    sure: bool
    """Otherwise lines that are not at hand might use it, though the task shows no sign of that."""
    harmless: bool = True
    """Running its statement does nothing else."""
    used_by_patch: bool = False
    """Other added lines use it. Whatever effect it has, it has through them."""


@cached
def unused_names(context: PatchContext) -> dict[FileChange, list[UnusedName]]:
    """The unused names that the patch adds to each file."""
    return {
        change: [
            *_unused_definitions(context, change),
            *_unused_variables(context, change),
            *_unused_imports(context, change),
        ]
        for change in context.code
    }


def _is_new(context: PatchContext, change: FileChange, name: str) -> bool:
    """No line but the patch's own added source is known to mention it."""
    if name.startswith("__") or name in context.task.known_words or name in change.removed.words:
        return False
    if change.added.file_words[name] > change.added.words[name]:
        return False
    return name not in _mentioned_outside_source(context)


@cached
def _mentioned_outside_source(context: PatchContext) -> frozenset[str]:
    return frozenset(NAME.findall("\n".join(change.added.text for change in context.of(Role.TEST, Role.CONFIG))))


def _unused_definitions(context: PatchContext, change: FileChange) -> Iterator[UnusedName]:
    added = change.added
    for node in added.find(*trees.DEFINITIONS):
        line = added.at[node.lineno]
        # Without all of its body here, it is an old definition under a new name.
        complete = bool(node.name and node.body) and not trees.unseen(node.body[-1])
        registered = node.decorator_list or getattr(node, "bases", None) or _FOUND_BY_OTHERS.match(line.bare)
        if not complete or registered or not _is_new(context, change, node.name):
            continue
        sure = _is_local(change, node, line)
        if sure or (_is_stray_method(context, node.name) if line.indent else not _may_be_new_interface(context)):
            kind: Literal["class", "function"] = "class" if isinstance(node, ast.ClassDef) else "function"
            yield UnusedName(kind, node.name, trees.span(node), sure, used_by_patch=context.names[node.name] > 1)


def _is_local(change: FileChange, node: trees.Definition, line: CodeLine) -> bool:
    if not change.python:
        return line.bare.lstrip().startswith("private " if line.indent else "static ")
    return isinstance(change.added.parent(node), trees.Function) or (node.name.startswith("_") and not line.indent)


def _is_stray_method(context: PatchContext, name: str) -> bool:
    """A method can override another, or belong to a family that is found by name, such as `_print_Add`."""
    task = context.task
    if _THROWAWAY.search(name):
        return True
    if not name.startswith("_") or name.split("_")[1] in task.known_prefixes:
        return False
    return bool(task.reference) and not any(change.added.mentions("def ") for change in task.reference)


@cached
def _may_be_new_interface(context: PatchContext) -> bool:
    task = context.task
    if not task.reference:
        return not task.reports_defect or all(change.new and "/" not in change.path for change in context.code)
    return any(
        change.added.at[node.lineno].indent == 0 and node.name not in change.removed.words and node.name[:1] != "_"
        for change in task.reference
        for node in change.added.find(*trees.DEFINITIONS)
    )


def _unused_variables(context: PatchContext, change: FileChange) -> Iterator[UnusedName]:
    added = change.added
    binds = _BINDS if change.language in (Language.PYTHON, Language.RUBY, Language.PHP) else _DECLARES
    for node in added.find(ast.Assign):
        target, line = node.targets[0], added.at[node.lineno]
        if not isinstance(target, ast.Name) or target.id == "_":
            continue
        if (used := context.names[target.id] > 1) and line.indent:
            continue
        if not _is_new(context, change, target.id) or len(node.targets) > 1:
            continue
        if not binds.match(line.bare) or isinstance(added.parent(node), ast.ClassDef):
            continue
        function = added.function_of(node)
        sure = function is not None and (added.tree is not None or _ends_here(change, function))
        harmless = isinstance(node.value, ast.Lambda) or not any(
            isinstance(part, ast.Call | ast.Await | ast.Yield) for part in trees.walk(node.value)
        )
        if sure or (harmless and (used or _looks_spare(context, change, target.id, line))):
            yield UnusedName("variable", target.id, trees.span(node), sure, harmless, used)


def _looks_spare(context: PatchContext, change: FileChange, name: str, line: CodeLine) -> bool:
    """Setting a flag or overriding a class attribute is a real fix, and hunks do not show who reads either."""
    if (change.python and line.indent == 4) or _PUBLIC.match(line.bare):
        return False
    return name.startswith("_") or (bool(context.task.reference) and not line.indent)


def _ends_here(change: FileChange, function: trees.Function) -> bool:
    """The run of added lines holds the whole function."""
    return isinstance(function.body[-1], ast.Return) if change.python else not trees.unseen(function.body[-1])


def _unused_imports(context: PatchContext, change: FileChange) -> Iterator[UnusedName]:
    for node in change.added.find(*trees.IMPORTS):
        line, bound = change.added.at[node.lineno], trees.bound_by(node)
        if change.path.endswith("__init__.py") or "__future__" in line.bare or "noqa" in line.comment:
            continue
        own = Counter(NAME.findall(line.code))
        used = {name for name in bound if change.added.words[name] > max(own[name], 1)}
        spare = [name for name in bound if name in used or (name != "*" and _is_new(context, change, name))]
        harmless = spare == bound and not any(name in change.removed.words for name in bound)
        for name in spare:
            yield UnusedName("import", name, trees.span(node), change.added.file is not None, harmless, name in used)
