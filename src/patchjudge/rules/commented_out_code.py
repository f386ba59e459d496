import re
from collections.abc import Iterator

from patchjudge.code import python
from patchjudge.code.change import FileChange
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule, quote

_STATEMENT = re.compile(
    r"(return|raise|import|from|if|for|while|def|del)\b.*[(:=\].].*|[\w.\[\]]+ [-+]?= \S.*|[\w.]+\(.*\);?"
)


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.code:
        if "#" not in change.added.text and "//" not in change.added.text:
            continue
        was_code = {line.code.strip() for line in change.removed.lines if len(line.code.strip()) > 8}
        for run in change.added.runs:
            for row, line in enumerate(run):
                text = line.comment.lstrip("#/ ")[:300]
                if (
                    not text
                    or line.code
                    or line.number in change.added.moved
                    or line.comment.startswith(("///", "//!"))
                ):
                    continue
                explained = row > 0 and not run[row - 1].code and bool(run[row - 1].comment)
                if text in was_code or (not explained and _reads_as_code(change, text)):
                    yield Hit(
                        change.path,
                        line.number,
                        f"{quote(text)} is commented out; version control already remembers it.",
                    )
                    break


def _reads_as_code(change: FileChange, text: str) -> bool:
    if not _STATEMENT.fullmatch(text):
        return False
    if not change.python:
        return text.endswith(";")
    telling = text.startswith(("return ", "raise ", "import ", "from ", "print(", "self."))
    return telling and isinstance(python.parse(text), list)


RULE = Rule(
    id="commented-out-code",
    why="Code that is kept in comments leaves readers wondering whether it still matters.",
    dimension="code_quality",
    severity=Severity.MINOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(prices):
        -    return sum(prices)
        +    # return sum(prices)
        +    return round(sum(prices), 2)
    """),
    quiet=Example("""
        @ shop/cart.py
         def total(prices):
        -    return sum(prices)
        +    # sum() alone gives 0.30000000000000004 for 0.1 and 0.2.
        +    return round(sum(prices), 2)
    """),
)
