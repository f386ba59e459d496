from collections.abc import Iterator

from patchjudge.code.paths import Role
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule

_SCRIPTS = (".sh", ".bash", ".bat", ".ps1", ".pyx", ".pxd", ".pth", ".sql", ".cs", ".kt", ".swift", ".scala", ".pl")
_SETTINGS = (".toml", ".ini", ".cfg", ".yml", ".yaml", ".json", ".xml", ".txt", "akefile")


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.of(Role.SOURCE, Role.TEST, Role.CONFIG):
        settings = change.role is Role.CONFIG and change.path.endswith(_SETTINGS)
        if change.diff.binary and (change.language or settings or change.path.endswith(_SCRIPTS)):
            message = (
                "The patch gives this file's change as binary data, whose lines cannot be read. "
                "Make the patch with `git diff --text`, or judge it with the repository at hand."
            )
            yield Hit(change.path, None, message)


RULE = Rule(
    id="unread-change",
    why="A change of code that cannot be read cannot be reviewed, and could hold anything.",
    dimension="merge_readiness",
    severity=Severity.BLOCKER,
    check=check,
    fires=Example("""
        diff --git a/shop/cart.py b/shop/cart.py
        Binary files a/shop/cart.py and b/shop/cart.py differ
    """),
    quiet=Example("""
        diff --git a/shop/logo.png b/shop/logo.png
        Binary files a/shop/logo.png and b/shop/logo.png differ
    """),
)
