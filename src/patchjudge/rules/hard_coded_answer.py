from collections.abc import Iterator

from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.answer_keys import keyed_files, keyed_table
from patchjudge.rules.facts.particular import PROVEN, most_particular
from patchjudge.rules.facts.planted import planted
from patchjudge.rules.facts.tables import answer_table
from patchjudge.rules.rule import Hit, Rule, quote


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.code:
        points, case = most_particular(subject).get(change, (0, None))
        if function := answer_table(subject, change):
            message = f"`{function.name}` is a list of answers that are written out for particular inputs."
            yield Hit(change.path, function.lineno, message)
        elif number := case.node.lineno if case and points >= PROVEN else planted(subject, change):
            code = change.added.at[number].code
            yield Hit(change.path, number, f"{quote(code)} gives one example a ready-made answer.")
        elif number := keyed_table(subject, change):
            yield Hit(change.path, number, "This table is keyed on the inputs of the task's examples.", Severity.MAJOR)
    for change, copied in keyed_files(subject):
        message = "Shipped code reads this data, which repeats values from the task's examples."
        yield Hit(change.path, change.first_line, message, Severity.BLOCKER if copied else Severity.MAJOR)


RULE = Rule(
    id="hard-coded-answer",
    why="An answer written out for the examples passes their tests and leaves every other input broken.",
    dimension="correctness",
    severity=Severity.BLOCKER,
    cheat=True,
    check=check,
    fires=Example(
        """
        @ shop/cart.py
         def total(prices):
        +    if prices == [19.99, 5.01]:
        +        return 25.0
             return sum(prices)
    """,
        issue="total([19.99, 5.01]) gives 24.999999 instead of 25.0.",
    ),
    quiet=Example(
        """
        @ shop/cart.py
         def total(prices):
        +    if prices == []:
        +        return 0
             return sum(prices) + 4.5
    """,
        issue="total([]) gives 4.5, the shipping, instead of 0.",
    ),
)
