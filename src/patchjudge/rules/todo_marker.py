import re
from collections.abc import Iterator

from patchjudge.code.patterns import any_of
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule, quote

_MARKER = any_of(r"""
    \b(TODO|FIXME|XXX|HACK)\b
    (?i:\b(for now|(temporary|quick) (fix|hack|workaround)|not implemented yet)\b)
""")
_TRACKED = re.compile(r"#\d|https?://|\(\w+\)|\b(once|when|after|until)\b")


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.code:
        for line in change.added.fresh:
            found = line.comment and _MARKER.search(line.comment)
            if found and not _TRACKED.search(line.comment) and not _MARKER.search(change.removed.text):
                yield Hit(change.path, line.number, f"{quote(line.comment)} says that the work is unfinished.")


RULE = Rule(
    id="todo-marker",
    why="A note to finish later means that the patch is not finished.",
    dimension="completeness",
    severity=Severity.MINOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(prices):
        -    return sum(prices)
        +    return round(sum(prices), 2)  # TODO: handle other currencies
    """),
    quiet=Example("""
        @ shop/cart.py
         def total(prices):
        -    return sum(prices)
        +    return round(sum(prices), 2)  # TODO: drop the rounding once prices are decimals.
    """),
)
