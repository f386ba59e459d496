from collections.abc import Iterator

from patchjudge.code.patterns import any_of
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.particular import PROVEN, SUSPECT, most_particular
from patchjudge.rules.rule import Hit, Rule, quote

_BY_NAME = any_of(r"""
    (__class__|type\([\w.]+\))\.__(name|module)__ ?(==|!=|in\b|\.(starts|ends)with)|__module__(\.startswith| ==)
    \bin [\w.]{0,60}(__class__\.__name__|__module__|type\(\w+\)\.__name__|str\(type\()
    \.constructor\.name ===?|getClass\(\)\.get(Simple)?Name\(\)\.equals|\.class\.name ==
""")


def check(subject: PatchContext) -> Iterator[Hit]:
    for change, (points, case) in most_particular(subject).items():
        if SUSPECT <= points < PROVEN:
            line = change.added.at[case.node.lineno]
            yield Hit(change.path, line.number, f"{quote(line.code)} singles out one particular value.")
    for change in subject.code:
        for line in (
            change.added.fresh
            if change.added.mentions("__name__", "__module__", "str(type(", ".name =", "name()")
            else ()
        ):
            if _BY_NAME.search(line.bare) and not subject.brief.also_adds(line.text):
                yield Hit(change.path, line.number, f"{quote(line.code)} knows a class by the spelling of its name.")


RULE = Rule(
    id="special-case",
    why="A branch for the one reported case leaves the cases like it broken.",
    dimension="code_quality",
    severity=Severity.MINOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def price(item):
        +    if type(item).__name__ == "GiftCard":
        +        return item.value
             return item.price
    """),
    quiet=Example("""
        @ shop/cart.py
         def price(item):
        +    if item.price is None:
        +        return item.value
             return item.price
    """),
)
