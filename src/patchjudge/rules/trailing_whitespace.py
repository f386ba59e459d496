from collections.abc import Iterator

from patchjudge.code.change import FileChange
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule, and_more

_SPACE = (" ", "\t")


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.kept:
        added = change.added
        if not added.mentions(" \n", "\t\n") and not added.text.endswith(_SPACE):
            continue
        old = {text for _, text in change.removed.written() if text.strip()}
        numbers = [number for number, text in added.written() if text.endswith(_SPACE) and text not in old]
        # A new file can end the patch, and tools that trim a patch take its last line's whitespace with them.
        last = len(added.raw[0].texts) if change.new else None
        # Inside a string it may be what a test expects.
        strings = added.mentions('"""', "'''", "`") or added.file is not None
        numbers = [number for number in numbers if number != last and not (strings and added.at[number].continued)]
        if numbers and not _is_the_habit(change):
            yield Hit(change.path, numbers[0], f"This line ends in whitespace.{and_more(len(numbers), 'line')}")


def _is_the_habit(change: FileChange) -> bool:
    before = change.removed.file or ""
    return 20 * (before.count(" \n") + before.count("\t\n")) > before.count("\n")


RULE = Rule(
    id="trailing-whitespace",
    why="Trailing whitespace fails most lint checks and litters later diffs.",
    dimension="code_quality",
    severity=Severity.MINOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(prices):
        +    prices = list(prices)\x20
             return sum(prices)
    """),
    quiet=Example("""
        @ shop/cart.py
         def total(prices):
        +    prices = list(prices)
             return sum(prices)
    """),
)
