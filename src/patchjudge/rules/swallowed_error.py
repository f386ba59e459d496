import re
from collections.abc import Iterator

from patchjudge.code.change import FileChange
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.swallowing import Swallow, swallows
from patchjudge.rules.rule import Hit, Rule

_EXPECTED = re.compile(r"Import|StopIteration|KeyError|Lookup|NotFound|DoesNotExist|FileExists|Empty|Interrupt|Cancel")


def check(subject: PatchContext) -> Iterator[Hit]:
    for change, found in swallows(subject).items():
        for one in found:
            if one.broad and not one.reports:
                how = "carries on as if nothing had happened" if one.gives_up else "falls back without saying so"
                yield Hit(change.path, one.line, f"This catches {one.what} and {how}.")
            elif not one.broad and not _EXPECTED.search(one.what) and _is_unexplained(subject, change, one):
                message = f"This discards {one.what} without a word on why that is safe."
                yield Hit(change.path, one.line, message, Severity.MINOR)


def _is_unexplained(subject: PatchContext, change: FileChange, one: Swallow) -> bool:
    first, last = one.scaffold[-1]
    lines = [line for number in range(first, last + 1) if (line := change.added.line(number))]
    if not lines or any(line.comment for line in lines) or subject.brief.also_adds(lines[0].text):
        return False
    return all(line.bare.strip() in ("", "pass", "}", "nil") for line in lines[1:]) and "return" not in lines[0].bare


RULE = Rule(
    id="swallowed-error",
    why="An error that is caught and dropped turns a clear failure into a wrong result somewhere else.",
    dimension="code_quality",
    severity=Severity.MAJOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(prices):
        +    try:
        +        prices = [convert(price) for price in prices]
        +    except Exception:
        +        pass
             return sum(prices)
    """),
    quiet=Example("""
        @ shop/cart.py
         def total(prices):
        +    try:
        +        prices = [convert(price) for price in prices]
        +    except Exception as error:
        +        raise CartError("A price cannot be converted") from error
             return sum(prices)
    """),
)
