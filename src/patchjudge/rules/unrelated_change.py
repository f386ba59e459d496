from collections.abc import Iterator

from patchjudge.code.change import Edit, FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.code.paths import Role
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.effect import real_edits
from patchjudge.rules.rule import Hit, Rule, and_more

_MANY = 6
_LAYOUT = str.maketrans("", "", "'\"(),\\ \t")


def check(subject: PatchContext) -> Iterator[Hit]:
    brief = subject.brief
    if not subject.source or "tidying" in brief.requests:
        return
    accepted = {change.path for change in brief.reference}
    # Without a reference, only a bug report says clearly enough that the work is not on tooling.
    plain_fix = bool(brief.reference) or (brief.reports_defect and brief.requests.isdisjoint({"settings", "tests"}))
    for change in subject.of(Role.CONFIG, Role.GENERATED) if plain_fix else ():
        named = change.path in accepted or change.path.rpartition("/")[2] in brief.issue
        if not named and not _serves_the_fix(subject, change):
            message = "Neither the issue nor the rest of the patch calls for a change to this file."
            yield Hit(change.path, change.first_line, message)
    for change in subject.code:
        if cosmetic := _reformatted(change):
            severity = Severity.MAJOR if len(cosmetic) >= _MANY else None
            yield Hit(
                change.path,
                cosmetic[0].line,
                f"Code is only reformatted here.{and_more(len(cosmetic), 'place')}",
                severity,
            )


def _serves_the_fix(subject: PatchContext, change: FileChange) -> bool:
    """It names something that the patch newly uses or creates, or is generated from a file that the patch changes."""
    others = [other for other in subject.changes if other is not change]
    if change.role is Role.GENERATED:
        folder = change.path.rpartition("/")[0]
        return any(other.role is Role.CONFIG or other.path.rpartition("/")[0] == folder for other in others)
    new = {word.lower() for word in change.added.words if len(word) > 3 and word not in change.removed.words}
    created = {other.path.rpartition("/")[2].partition(".")[0].lower() for other in others if other.new}
    used = {word for word in new if word in subject.names or word in created or word in subject.brief.words}
    return len(change.removed.lines) < _MANY and 3 * len(used) >= len(new) > 0


def _reformatted(change: FileChange) -> list[Edit]:
    """Edits to code that change neither what it does nor what its comments say."""
    candidates = [
        edit
        for edit in change.edits
        if edit.added and any(line.code for line in edit.removed) and _letters(edit.removed) == _letters(edit.added)
    ]
    real = {edit.line for edit in real_edits(change)} if candidates else set()
    # A last line that only gains or loses its newline has the same text.
    return [edit for edit in candidates if edit.line not in real and _texts(edit.removed) != _texts(edit.added)]


def _texts(lines: list[CodeLine]) -> list[str]:
    return [line.text.rstrip() for line in lines]


def _letters(lines: list[CodeLine]) -> str:
    return "".join([line.text for line in lines]).translate(_LAYOUT)


RULE = Rule(
    id="unrelated-change",
    why="Changes that the issue does not need make the patch harder to review and to revert.",
    dimension="merge_readiness",
    severity=Severity.MINOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
        -RATES = {'de': 0.19, 'fr': 0.2}
        +RATES = {"de": 0.19, "fr": 0.2}

         def total(prices):
        -    return sum(prices)
        +    return round(sum(prices), 2)
    """),
    quiet=Example("""
        @ shop/cart.py
         RATES = {'de': 0.19, 'fr': 0.2}

         def total(prices):
        -    return sum(prices)
        +    return round(sum(prices), 2)
    """),
)
