import re
from collections import Counter
from collections.abc import Iterator

from patchjudge.code.change import FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.code.paths import Role
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule, quote

_DISTINCTIVE = 25
_MOST_TWINS = 2
_COMMONPLACE = ("import", "from", "def ", "class ", "@", "raise", "throw", "except")
_COMPUTES = re.compile(r"\w\(|[=!<>]=| in ")


def check(subject: PatchContext) -> Iterator[Hit]:
    corrected = {line.code.strip() for change in subject.code for line in _corrected(change)}
    twins = _in_reference(subject, corrected) if subject.brief.reference else _in_files(subject, corrected)
    for path, number, code in twins if corrected else ():
        yield Hit(path, number, f"{quote(code)} is corrected elsewhere in the patch, but not here.")


def _corrected(change: FileChange) -> Iterator[CodeLine]:
    """Lines of logic that were changed where they stand: each is the whole of a small edit."""
    for edit in change.edits:
        old = [line for line in edit.removed if line.code and line.number not in change.removed.moved]
        for line in old if len(old) <= 2 and any(line.code for line in edit.added) else ():
            bare = line.bare.strip()
            if len(bare) >= _DISTINCTIVE and _COMPUTES.search(bare) and not bare.startswith(_COMMONPLACE):
                yield line


def _in_files(subject: PatchContext, corrected: set[str]) -> Iterator[tuple[str, int, str]]:
    for change in subject.code if subject.brief.reports_defect else ():
        added = change.added
        twins = [line for line in added.file_lines if line.code.strip() in corrected and line.number not in added.at]
        counts = Counter(line.code.strip() for line in twins)
        yield from ((change.path, line.number, line.code) for line in twins if counts[line.code.strip()] <= _MOST_TWINS)


def _in_reference(subject: PatchContext, corrected: set[str]) -> Iterator[tuple[str, int, str]]:
    """The reference shows that the same line needed the same care in more places."""
    ours = {change.path: change for change in subject.code}
    done = Counter((change.path, line.code.strip()) for change in subject.code for line in change.removed.lines)
    for theirs in subject.brief.reference:
        mine = ours.get(theirs.path)
        twins = [line for line in theirs.removed.fresh if line.code.strip() in corrected and theirs.role is Role.SOURCE]
        needed = Counter(line.code.strip() for line in twins)
        for line in twins:
            if needed[line.code.strip()] > done[theirs.path, line.code.strip()] and not (
                mine and line.number in mine.removed.at
            ):
                earlier = [edit for edit in mine.edits if edit.resumes <= line.number] if mine else []
                yield theirs.path, line.number + sum(len(edit.added) - len(edit.removed) for edit in earlier), line.code


RULE = Rule(
    id="unfixed-sibling",
    why="When the same faulty line stands in two places, fixing one leaves the bug in the other.",
    dimension="completeness",
    severity=Severity.MINOR,
    check=check,
    fires=Example(
        """
        @ shop/cart.py
         def total(cart):
        -    amount = sum(item.price for item in cart)
        +    amount = sum(item.price * item.count for item in cart)
             return amount

         def tax(cart):
             amount = sum(item.price for item in cart)
             return amount * RATE
    """,
        needs_files=True,
    ),
    quiet=Example(
        """
        @ shop/cart.py
         def total(cart):
        -    amount = sum(item.price for item in cart)
        +    amount = sum(item.price * item.count for item in cart)
             return amount

         def tax(cart):
             return total(cart) * RATE
    """,
        needs_files=True,
    ),
)
