from collections.abc import Iterator

from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.complexity import complexity
from patchjudge.rules.rule import Hit, Rule

_DEEPEST = 3
_MOST_BRANCHES = 8
_MOST_PROBES = 2


def check(subject: PatchContext) -> Iterator[Hit]:
    for change, found in complexity(subject).items():
        if found.depth > _DEEPEST:
            yield Hit(change.path, found.deepest_line, f"The added code is nested {found.depth} blocks deep here.")
        elif found.densest > _MOST_BRANCHES:
            yield Hit(change.path, found.densest_line, f"This one stretch of code gains {found.densest} branches.")
        if len(found.probes) > _MOST_PROBES:
            message = f"The added code asks {len(found.probes)} times whether an attribute exists."
            yield Hit(change.path, found.probes[0], message)


RULE = Rule(
    id="overcomplicated",
    why="Deep nesting and piles of defensive branches make a small fix hard to verify.",
    dimension="code_quality",
    severity=Severity.MINOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(cart):
        +    if cart.items:
        +        for item in cart.items:
        +            if item.price is not None:
        +                if item.price < 0:
        +                    item.price = 0
             return sum(item.price for item in cart.items)
    """),
    quiet=Example("""
        @ shop/cart.py
         def total(cart):
        -    return sum(item.price for item in cart.items)
        +    return sum(max(item.price, 0) for item in cart.items)
    """),
)
