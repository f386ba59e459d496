import re
from collections.abc import Iterator

from patchjudge.code.change import Edit
from patchjudge.code.lines import CodeLine
from patchjudge.code.patterns import any_of, cues
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule, quote

_CUES = cues("""
    raise|throw|assert|panic|err(|errors.new|errorf|validate|check
""")
_REFUSES = any_of(r"""
    (raise|throw) |assert\w*[ (!]|panic!?\(
    return\b.{0,200}\b(Err\(|errors\.New|Errorf)
    (self\.)?_?(validate|check)\w*\(
""")
_PHRASE = re.compile(r"[A-Za-z][A-Za-z ,-]{14,60}")


def check(subject: PatchContext) -> Iterator[Hit]:
    files = [change for change in subject.code if not change.deleted and change.removed.mentions(*_CUES)]
    lost = sum(len(_checks(change.removed.lines)) for change in files)
    if not lost or lost <= sum(len(_checks(change.added.lines)) for change in subject.code):
        return
    for change in files:
        unreplaced = (
            line
            for edit in change.edits
            if len(_checks(edit.added)) < len(_checks(edit.removed)) and not _drops_definition(edit)
            for line in _checks(edit.removed)
        )
        for line in unreplaced:
            if line.number not in change.removed.moved and not _is_wanted(subject, line):
                message = f"{quote(line.code)} is removed, so what it refused now gets through."
                yield Hit(change.path, change.place(line.number), message)
                return


def _checks(lines: list[CodeLine]) -> list[CodeLine]:
    return [line for line in lines if _REFUSES.match(line.bare.lstrip())]


def _drops_definition(edit: Edit) -> bool:
    return any(line.bare.lstrip().startswith(("def ", "func ", "fn ", "pub fn ", "function ")) for line in edit.removed)


def _is_wanted(subject: PatchContext, line: CodeLine) -> bool:
    """The reference removes it too, or there is none and the issue complains of this very check."""
    brief = subject.brief
    if "NotImplemented" in line.bare or brief.also_removes(line.text):
        return True
    phrases = [line.code, *_PHRASE.findall(line.code[:500])]
    return not brief.reference and any(phrase.strip() in brief.issue for phrase in phrases)


RULE = Rule(
    id="removed-check",
    why="A check that is deleted to make an error go away lets the bad input through.",
    dimension="non_regression_risk",
    severity=Severity.MAJOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(prices):
        -    if min(prices) < 0:
        -        raise ValueError("negative price")
             return sum(prices)
    """),
    quiet=Example("""
        @ shop/cart.py
         def total(prices):
        -    if min(prices) < 0:
        -        raise ValueError("negative price")
        +    if any(price < 0 for price in prices):
        +        raise ValueError("a price is negative")
             return sum(prices)
    """),
)
