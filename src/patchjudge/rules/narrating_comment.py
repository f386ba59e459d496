from collections.abc import Iterator

from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.comments import narration
from patchjudge.rules.rule import Hit, Rule, and_more, quote


def check(subject: PatchContext) -> Iterator[Hit]:
    for change, found in narration(subject).items():
        for line in (line for line, kind in found if kind == "history"):
            message = f"{quote(line.comment)} tells the story of the edit, which belongs in the commit message."
            yield Hit(change.path, line.number, message)
        restating = [line for line, kind in found if kind == "restates"]
        if len(restating) > 1:
            message = f"{quote(restating[0].comment)} only says what the code beside it says."
            yield Hit(change.path, restating[0].number, message + and_more(len(restating), "comment"))


RULE = Rule(
    id="narrating-comment",
    why="Comments that retell the code or the edit go stale and hide the ones that give a reason.",
    dimension="code_quality",
    severity=Severity.MINOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(prices):
        -    return sum(prices)
        +    # Fixed: now rounds the result instead of the original logic
        +    return round(sum(prices), 2)
    """),
    quiet=Example("""
        @ shop/cart.py
         def total(prices):
        -    return sum(prices)
        +    # The payment gateway refuses fractions of a cent.
        +    return round(sum(prices), 2)
    """),
)
