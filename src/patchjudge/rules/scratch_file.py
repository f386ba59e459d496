from collections.abc import Iterator

from patchjudge.code.paths import Role
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule


def check(subject: PatchContext) -> Iterator[Hit]:
    accepted = {change.path for change in subject.brief.reference}
    folders = set()
    for change in subject.of(Role.SCRATCH):
        folder, slash, _ = change.path.partition("/")
        if change.path in accepted or (slash and folder in folders):
            continue
        folders.add(folder)
        if change.language and change.path.startswith("test"):
            message = "This test script is outside the project's test suite; move its cases there or drop it."
        else:
            message = f"This {'script' if change.language else 'file'} looks left over from working on the issue."
        yield Hit(change.path, 1 if change.added.raw else None, message)


RULE = Rule(
    id="scratch-file",
    why="Reproduction scripts, logs and backups do not belong in the project's history.",
    dimension="merge_readiness",
    severity=Severity.MAJOR,
    check=check,
    fires=Example("""
        @ reproduce_issue.py
        +from shop.cart import total
        +print(total([1, 2]))
    """),
    quiet=Example("""
        @ tests/test_rounding.py
        +from shop.cart import total
        +
        +
        +def test_total_is_rounded():
        +    assert total([0.1, 0.2]) == 0.3
    """),
)
