import ast
import re
from collections.abc import Iterator

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.patterns import any_of
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.suites import suites
from patchjudge.rules.rule import Hit, Rule, quote

_TAUTOLOGY = any_of(r"""
    assert (True|1|not False)(,.*)?$|assert .* or True$
    (self\.)?assert(True|_true|!)?\((True|true|1)[,)]|(self\.)?assertFalse\((False|false)[,)]
    (self\.)?assert(Equals?|_eq!|_equal)\((?P<first>\d+|[tT]rue|result|actual|expected), (?P=first)\)
    assert (?P<left>\d+|True|result|actual|expected) == (?P=left)$
    expect\((?P<value>\w+)\)\.(toBe|toEqual|to eq)\((?P=value)\)
""")
_FAILURES = ("", "Exception", "BaseException", "AssertionError")
_EMPTY_BLOCK = re.compile(r"(?m)^[ \t]++(pass|\.\.\.)\b")


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in suites(subject):
        added = change.added
        for number, text in added.written():
            code = text.strip()[:300].partition("  #")[0]
            if (
                code.startswith(("assert", "self.assert", "expect"))
                and _TAUTOLOGY.match(code)
                and _is_new_code(change, number)
            ):
                yield Hit(change.path, number, f"{quote(code)} cannot fail.")
        if change.python and added.mentions("pass") and _EMPTY_BLOCK.search(added.text):
            yield from _toothless(change)


def _is_new_code(change: FileChange, number: int) -> bool:
    line = change.added.at[number]
    return bool(line.bare) and not line.continued and number not in change.added.moved


def _toothless(change: FileChange) -> Iterator[Hit]:
    added = change.added
    for function in added.find(*trees.FUNCTIONS):
        plain = not function.decorator_list and not added.function_of(function) and len(trees.parameters(function)) < 2
        if function.name.startswith("test") and plain and not trees.acts(function.body):
            yield Hit(change.path, function.lineno, f"`{function.name}` does nothing.")
    for block in added.touching(ast.Try):
        for handler in block.handlers:
            blanket = trees.last_name(handler.type) in _FAILURES and not trees.acts(handler.body)
            if blanket and added.is_fresh(handler) and any(map(_asserts, trees.walk(*block.body))):
                yield Hit(change.path, handler.lineno, "This handler catches the test's own failures.", Severity.MAJOR)


def _asserts(node: ast.AST) -> bool:
    return isinstance(node, ast.Assert) or (isinstance(node, ast.Call) and trees.last_name(node).startswith("assert"))


RULE = Rule(
    id="vacuous-test",
    why="A test that cannot fail gives confidence that nothing supports.",
    dimension="completeness",
    severity=Severity.MINOR,
    check=check,
    fires=Example("""
        @ tests/test_cart.py
        +def test_total():
        +    total([0.1, 0.2])
        +    assert True
    """),
    quiet=Example("""
        @ tests/test_cart.py
        +def test_total():
        +    assert total([0.1, 0.2]) == 0.3
    """),
)
