import ast
import re
import sys
from collections.abc import Iterable, Iterator

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule

_IMPORT = re.compile(r"\s*+(?:import ([\w.]+)|from ([\w.]+) import)")


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.code:
        if not change.python or not change.added.mentions(" import "):
            continue
        at_top = _modules(line for line in change.added.file_lines if not line.indent)
        already_local = _modules(line for line in change.removed.file_lines or change.removed.lines if line.indent)
        for node in change.added.find(*trees.IMPORTS):
            line = change.added.at[node.lineno]
            if line.comment or subject.brief.also_adds(line.text) or not _is_in_function(change, node, line):
                continue
            # A project's own modules are often imported late to break a cycle.
            for module in _modules([line]) - already_local:
                if module in at_top or module.partition(".")[0] in sys.stdlib_module_names:
                    yield Hit(change.path, line.number, f"`{module}` is imported inside a function, not at the top.")


def _modules(lines: Iterable[CodeLine]) -> set[str]:
    return {found[1] or found[2] for line in lines if (found := _IMPORT.match(line.bare))}


def _is_in_function(change: FileChange, node: ast.stmt, line: CodeLine) -> bool:
    if isinstance(change.added.parent(node), ast.Try | ast.ExceptHandler):
        return False
    return change.added.function_of(node) is not None or (change.added.tree is None and line.indent >= 8)


RULE = Rule(
    id="local-import",
    why="An import in the middle of a function hides a dependency from the reader.",
    dimension="code_quality",
    severity=Severity.MINOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
         class Cart:
             def total(self):
        -        return sum(self.prices)
        +        import math
        +        return math.fsum(self.prices)
    """),
    quiet=Example("""
        @ shop/cart.py
        +import math
        +
         class Cart:
             def total(self):
        -        return sum(self.prices)
        +        return math.fsum(self.prices)
    """),
)
