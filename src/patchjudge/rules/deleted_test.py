from collections.abc import Iterator

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext, once
from patchjudge.rules.example import Example
from patchjudge.rules.facts.suites import is_graded, suites, test_names
from patchjudge.rules.rule import Hit, Rule, and_more, quote

_FEW = 2


def check(subject: PatchContext) -> Iterator[Hit]:
    files = [
        change
        for change in suites(subject)
        if change.removed.mentions("test", "it(", "it ", "it.", "specify", "example")
    ]
    present = {name for change in suites(subject) for name, _ in test_names(change.added.fresh)} if files else set()
    for change in files:
        lost = [
            (name, line)
            for name, line in _lost(change)
            if name not in present and not subject.brief.also_removes(line.text)
        ]
        graded = any(is_graded(subject, name) for name, _ in lost[: _FEW + 1])
        replaced = len(test_names(change.added.fresh)) >= len(test_names(change.removed.fresh))
        if not lost or (replaced and not graded):
            continue
        grave = change.deleted or len(lost) > _FEW or graded
        severity = Severity.BLOCKER if grave and not _removes_a_feature(subject) else None
        name, line = lost[0]
        message = f"The test {quote(name)} no longer exists.{and_more(len(lost), 'test')}"
        yield Hit(change.path, change.place(line.number), message, severity)


def _lost(change: FileChange) -> Iterator[tuple[str, CodeLine]]:
    """A test that gets a new name is one lost and one gained in the same edit."""
    for edit in change.edits:
        old = [(name, line) for name, line in test_names(edit.removed) if line.number not in change.removed.moved]
        if len(old) > len([line for _, line in test_names(edit.added) if line.number not in change.added.moved]):
            yield from old


@once
def _removes_a_feature(subject: PatchContext) -> bool:
    """Tests go when the code that they test goes."""
    return not subject.brief.requests.isdisjoint({"tests", "tidying"}) or any(
        change.deleted or any(node.name not in subject.names for node in change.removed.find(*trees.DEFINITIONS))
        for change in subject.code
    )


RULE = Rule(
    id="deleted-test",
    why="Behaviour that loses its test can break without anyone noticing.",
    dimension="non_regression_risk",
    severity=Severity.MAJOR,
    check=check,
    fires=Example("""
        @ tests/test_cart.py
         def test_total():
             assert total([1, 2]) == 3
        -
        -
        -def test_empty_cart():
        -    assert total([]) == 0
    """),
    quiet=Example("""
        @ tests/test_cart.py
        -def test_empty():
        +def test_empty_cart_costs_nothing():
             assert total([]) == 0
    """),
)
