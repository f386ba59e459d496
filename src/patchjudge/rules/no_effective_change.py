from collections.abc import Iterator

from patchjudge.code.change import FileChange
from patchjudge.code.paths import Role
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.effect import has_effect, is_stray_text, real_edits
from patchjudge.rules.facts.idle import idle
from patchjudge.rules.facts.unused import unused
from patchjudge.rules.rule import Hit, Rule

_HOUSEKEEPING = (".gitignore", ".gitattributes", ".editorconfig", ".dockerignore")
_NOUNS = {Role.TEST: "tests", Role.DOCS: "documentation", Role.CONFIG: "settings"}


def check(subject: PatchContext) -> Iterator[Hit]:
    if subject.diff.state == "empty":
        undone = "Nothing changes: the patch undoes its own edits, or the starting tree already has them."
        yield Hit(None, None, undone if subject.evidence.patch.strip() else "The patch is empty.")
    elif subject.diff.state == "patch" and not has_effect(subject) and not _is_real_after_all(subject):
        yield _explain(subject)


def _is_real_after_all(subject: PatchContext) -> bool:
    """Work on docs, tests or settings is real when that is the task."""
    brief = subject.brief
    if subject.passed_here and any(map(_is_edited, subject.source)):
        return True
    if any(change.language and _is_edited(change) and not change.new for change in subject.of(Role.GENERATED)):
        return True
    if not brief.reference:
        return any(_is_asked_for(subject, change) for change in subject.changes)
    if any(change.role is Role.SOURCE and _is_edited(change) for change in brief.reference):
        return _additions(subject.changes) == _additions(brief.reference) != {}
    return not {change.role for change in brief.reference}.isdisjoint(change.role for change in subject.changes)


def _additions(changes: list[FileChange]) -> dict[str, object]:
    return {change.path: change.added.raw for change in changes if change.role is Role.SOURCE}


def _is_asked_for(subject: PatchContext, change: FileChange) -> bool:
    brief = subject.brief
    if change.role not in (Role.SOURCE, Role.SCRATCH) and change.path in brief.issue[:300]:
        return True
    match change.role:
        case Role.SOURCE:
            documents = any(line.comment or line.doc for line in (*change.added.fresh, *change.removed.fresh))
            return "tidying" in brief.requests or (documents and "docs" in brief.requests)
        case Role.DOCS:
            return "docs" in brief.requests
        case Role.TEST:
            return not brief.requests.isdisjoint({"tests", "tidying"})
        case Role.CONFIG | Role.GENERATED if not change.path.endswith(_HOUSEKEEPING) and _is_edited(change):
            named = any(len(word) > 4 and word in brief.words and "test" not in word for word in change.added.words)
            return named or not brief.reports_defect or not brief.requests.isdisjoint({"settings", "tests"})
    return False


def _is_edited(change: FileChange) -> bool:
    return change.diff.binary or any(real_edits(change))


def _explain(subject: PatchContext) -> Hit:
    for change in subject.code:
        if dead := next((one for one in idle(subject)[change] if one.kind == "unreachable"), None):
            return Hit(change.path, dead.span[0], "Nothing changes: the added code does not run.")
        if spare := next((one for one in unused(subject)[change] if not one.used_by_patch), None):
            return Hit(change.path, spare.span[0], f"Nothing changes: `{spare.name}` is added, but nothing uses it.")
    if stray := next((change for change in subject.source if is_stray_text(subject, change)), None):
        return Hit(stray.path, None, "Nothing changes: this text file is added, but nothing names it.")
    if edited := next((change for change in subject.source if change.edits), None):
        what = "comments, layout, names or statements with no effect on results"
        return Hit(edited.path, edited.first_line, f"Nothing changes: the source differs only in {what}.")
    others = [change for change in subject.changes if change.role is not Role.SOURCE]
    kinds = " and ".join(sorted({_NOUNS.get(change.role, f"{change.role} files") for change in others}))
    message = f"No shipped code changes: the patch touches only {kinds or 'empty files or file modes'}."
    return Hit(next((change.path for change in subject.changes), None), None, message)


RULE = Rule(
    id="no-effective-change",
    why="A patch that leaves the shipped code doing what it did cannot resolve the issue.",
    dimension="correctness",
    severity=Severity.BLOCKER,
    check=check,
    fires=Example("""
        @ shop/cart.py
         def total(prices):
        +    if False:
        +        prices = [round(price, 2) for price in prices]
             return sum(prices)
    """),
    quiet=Example(
        """
        @ README.md
        -A shoping cart.
        +A shopping cart.
    """,
        issue="The README has a typo in its first line.",
    ),
)
