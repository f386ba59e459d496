"""Wrong versions of a reference patch, which a task's tests should reject.

They are the mutants that try a pull request's tests, and in Python also conditions that hold too often or too seldom,
as those of a fix that is too broad or too narrow do.
"""

import ast
import difflib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from patchjudge.code import trees
from patchjudge.code.change import FileChange, compare
from patchjudge.code.instrument import module
from patchjudge.code.paths import Role
from patchjudge.records.verification import TouchedFile
from patchjudge.verify.checks.probes.mapping import in_turns
from patchjudge.verify.checks.pull_request.mutants import Edit, Mutant, Part, edited, parts_of


class WrongFile(NamedTuple):
    """One file of the reference, with one thing made wrong."""

    path: str
    content: bytes
    description: str
    diff: str


def wrong_files(files: Sequence[TouchedFile]) -> Iterator[WrongFile]:
    """From each changed function in turn, so that the first few reach all of them."""
    source = [change for change in map(compare, files) if change.role is Role.SOURCE]
    parts = [part for change in source for part in parts_of(change)]

    def mutants_of(part: Part) -> Iterator[tuple[Part, Mutant]]:
        # Without its only part, the reference is the empty patch.
        undone = [part.taken_out] if len(parts) > 1 and not part.is_new else []
        return ((part, mutant) for mutant in in_turns([undone, part.mutants, _other_conditions(part)]))

    for part, mutant in in_turns(map(mutants_of, parts)):
        right = b"".join(part.change.after)
        wrong = edited(right, mutant.edits)
        how = f"when {mutant.how}" if mutant.how else f"without the change to {part.name}"
        yield WrongFile(mutant.path, wrong, f"{mutant.path}:{mutant.line}: the tests pass {how}.", _diff(part, wrong))


def _other_conditions(part: Part) -> Iterator[Mutant]:
    change = part.change
    tree = module(b"".join(change.after)) if change.python else None
    lines = {index + 1 for hunk in part.hunks for index in hunk.new}
    moved = {change.before[index].strip() for hunk in change.hunks for index in hunk.old}
    lines = {line for line in lines if change.after[line - 1].strip() not in moved}
    for node in trees.walk(tree) if tree else ():
        match node:
            case ast.If(test) | ast.IfExp(test) if test.lineno in lines:
                yield _replaced(change, test, b"True", "its condition is always true")
            # One that ends in a literal, as `name or "none"` does, is a default and no condition.
            case ast.BoolOp(operator, values) if not trees.is_literal(values[-1]):
                neutral = b"True" if isinstance(operator, ast.And) else b"False"
                for value in values:
                    if value.lineno in lines:
                        yield _replaced(change, value, neutral, "a part of its condition is ignored")


def _replaced(change: FileChange, node: ast.expr, text: bytes, how: str) -> Mutant:
    def offset(line: int | None, column: int | None) -> int:
        return sum(map(len, change.after[: (line or 1) - 1])) + (column or 0)

    edit = Edit(offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset), text)
    return Mutant(change.path, node.lineno, (edit,), how)


def _diff(part: Part, wrong: bytes) -> str:
    path = part.change.path
    old, new = (
        side.decode(errors="replace").removesuffix("\n").split("\n") for side in (b"".join(part.change.after), wrong)
    )
    return "".join(f"{line}\n" for line in difflib.unified_diff(old, new, f"a/{path}", f"b/{path}", n=2, lineterm=""))
