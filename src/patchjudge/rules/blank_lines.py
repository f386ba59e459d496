from collections.abc import Iterator
from itertools import islice

from patchjudge.code.change import FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.code.paths import Role
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.surroundings import above, below, indent
from patchjudge.rules.rule import Hit, Rule

_DEFINES = ("def ", "class ", "async def ", "@")
_NEAR = 2


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.kept if "tidying" not in subject.brief.requests else ():
        problem = change.python and (next(_strays(change), None) or next(_spacing(subject, change), None))
        if problem:
            yield Hit(change.path, *problem)


def _strays(change: FileChange) -> Iterator[tuple[int, str]]:
    if all(any(map(str.strip, run.texts)) for run in change.added.raw):
        return
    edits = change.edits
    for at, edit in enumerate(edits):
        if any(line.text.strip() for line in (*edit.added, *edit.removed)) or len(edit.added) <= len(edit.removed):
            continue
        # Beside another edit, a blank line is part of that edit's layout.
        neighbours = edits[max(at - 1, 0) : at] + edits[at + 1 : at + 2]
        ends = [end for other in neighbours for end in (other.line, other.line + len(other.added))]
        if all(abs(end - edit.line) > _NEAR for end in ends) and not edit.added[0].doc:
            yield edit.line, "A blank line is added here, away from any other change."


def _spacing(subject: PatchContext, change: FileChange) -> Iterator[tuple[int, str]]:
    """Faults in an edit and its known neighbours that were not there before it."""
    if change.role is Role.TEST and not change.added.mentions("\n\n\n", "def ", "class "):
        return
    for edit in change.edits:
        if not any(
            not line.text.strip() or line.bare.lstrip().startswith(_DEFINES) for line in (*edit.added, *edit.removed)
        ):
            continue
        before, after = _to_first_text(above(subject, change, edit))[::-1], _to_first_text(below(subject, change, edit))
        new, old = ([*_faults([*before, *map(_layout, side), *after])] for side in (edit.added, edit.removed))
        if len(new) > len(old) and not _is_the_habit(change):
            yield max(edit.line + new[0][0] - len(before), 1), new[0][1]


def _to_first_text(texts: Iterator[str]) -> list[str]:
    found = []
    for text in texts:
        found.append(text)
        if text.strip():
            break
    return found


def _layout(line: CodeLine) -> str:
    """Blank lines in strings are not layout."""
    return "#" if line.doc or line.continued else line.text


def _faults(texts: list[str]) -> Iterator[tuple[int, str]]:
    blanks, previous = 0, ""
    for row, text in enumerate(texts):
        if not text.strip():
            blanks += 1
            continue
        usual = 1 if indent(text) else 2
        ends_block = indent(previous) > indent(text) and not previous.rstrip().endswith((":", "...", ",", "(", "\\"))
        if blanks > usual and (previous or blanks > 2) and text != "#":
            yield row - 1, f"There are {blanks} blank lines in a row here."
        elif blanks < usual and ends_block and text.lstrip().startswith(_DEFINES):
            yield row, "This definition lacks the blank lines that set it apart."
        blanks, previous = 0, text


def _is_the_habit(change: FileChange) -> bool:
    return len(list(islice(_faults([*map(_layout, change.removed.file_lines)]), 3))) == 3


RULE = Rule(
    id="blank-lines",
    why="Stray or missing blank lines fail lint checks and show that the diff was not read before it was sent.",
    dimension="code_quality",
    severity=Severity.MINOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(prices):
        -    return sum(prices)
        +    prices = list(prices)
        +
        +
        +    return round(sum(prices), 2)
    """),
    quiet=Example("""
        @ shop/cart.py
         def total(prices):
        -    return sum(prices)
        +    prices = list(prices)
        +
        +    return round(sum(prices), 2)
    """),
)
