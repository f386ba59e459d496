import re
from collections.abc import Iterator

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.code import NAME
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.lint import BREAKING, complaints
from patchjudge.rules.rule import Hit, Rule

_REBINDS = re.compile(r"\s*+((import|from|def|class)\b|\w++(,$| = | as ))")
_USE = re.compile(r"(?<![\w.])(\w++)(?=\(|\.\w)")


def check(subject: PatchContext) -> Iterator[Hit]:
    for one in complaints(subject):
        if one.code.startswith(BREAKING):
            yield Hit(one.change.path, one.line, f"{one.message.rstrip('.')} (ruff {one.code}).")
    for change in subject.code:
        if change.python and change.added.file is None and change.removed.mentions("import "):
            yield from _lost_imports(subject, change)


def _lost_imports(subject: PatchContext, change: FileChange) -> Iterator[Hit]:
    """Without the file, the lines that the patch adds and those that the task shows are all that we can see."""
    removed = change.removed
    kept = {name for line in change.added.lines if _REBINDS.match(line.bare) for name in NAME.findall(line.bare)}
    imported = {
        name
        for line in removed.fresh
        if line.bare.startswith(("import ", "from "))
        for name in NAME.findall(line.bare.partition("import ")[2])
    }
    if imported <= kept:
        return
    shown = subject.brief.base_lines.get(change.path, {})
    others = [text for number, text in shown.items() if number not in removed.at and "import " not in text]
    used = set(_USE.findall("\n".join([change.added.bare, *others])))
    for node in removed.find(*trees.IMPORTS):
        for name in trees.bound_by(node):
            if name in imported and name in used and name not in kept:
                message = f"The import of `{name}` is removed, but the file still uses it."
                yield Hit(change.path, change.place(node.lineno), message)


RULE = Rule(
    id="broken-reference",
    why="A name that is undefined or silently redefined fails when that line first runs.",
    dimension="non_regression_risk",
    severity=Severity.MAJOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
        -import math

         def total(prices):
        -    return math.fsum(prices)
        +    return round(math.fsum(prices), 2)
    """),
    quiet=Example("""
        @ shop/cart.py
        -import math

         def total(prices):
        -    return math.fsum(prices)
        +    return round(sum(prices), 2)
    """),
)
