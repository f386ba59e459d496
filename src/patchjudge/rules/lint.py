from collections.abc import Iterator

from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.lint import BREAKING, complaints
from patchjudge.rules.rule import Hit, Rule


def check(subject: PatchContext) -> Iterator[Hit]:
    for one in complaints(subject):
        if not one.code.startswith(BREAKING):
            yield Hit(one.change.path, one.line, f"ruff {one.code}: {one.message.rstrip('.')}.")


RULE = Rule(
    id="lint",
    why="A new complaint from the project's linter fails its checks.",
    dimension="code_quality",
    severity=Severity.MINOR,
    check=check,
    fires=Example(
        """
        @ ruff.toml
         lint.select = ["B"]
        @ shop/cart.py
        -def total(prices):
        +def total(prices=[]):
             return sum(prices)
    """,
        needs_files=True,
    ),
    quiet=Example(
        """
        @ ruff.toml
         lint.select = ["B"]
        @ shop/cart.py
         def total(prices=[]):
        -    return sum(prices)
        +    return round(sum(prices), 2)
    """,
        needs_files=True,
    ),
)
