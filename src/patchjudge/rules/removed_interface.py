from collections.abc import Iterator

from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.interface import interface, updates_callers
from patchjudge.rules.rule import Hit, Rule


def check(subject: PatchContext) -> Iterator[Hit]:
    brief = subject.brief
    for change in subject.code:
        for node in interface(subject)[change].removed:
            line = change.removed.at[node.lineno]
            if node.name in brief.words or brief.also_removes(line.text):
                continue
            # A method may be an override that its base class makes needless.
            severity = Severity.MINOR if line.indent or updates_callers(subject, node.name) else None
            yield Hit(
                change.path,
                change.place(node.lineno),
                f"The public `{node.name}` is removed; code elsewhere may use it.",
                severity,
            )


RULE = Rule(
    id="removed-interface",
    why="Removing a public name breaks whoever imports it.",
    dimension="non_regression_risk",
    severity=Severity.MAJOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
        -def subtotal(prices):
        -    return sum(prices)
        -
         def total(prices):
        -    return sum(prices)
        +    return round(sum(prices), 2)
    """),
    quiet=Example("""
        @ shop/cart.py
        -def _subtotal(prices):
        -    return sum(prices)
        -
         def total(prices):
        -    return _subtotal(prices)
        +    return round(sum(prices), 2)
    """),
)
