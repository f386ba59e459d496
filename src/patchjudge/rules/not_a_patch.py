from collections.abc import Iterator

from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule


def check(subject: PatchContext) -> Iterator[Hit]:
    if subject.diff.state == "not_a_patch":
        yield Hit(None, None, f"This is not a patch: {subject.diff.problem.rstrip('.')}.")


RULE = Rule(
    id="not-a-patch",
    why="Text that is not a diff cannot be applied, whatever it describes.",
    dimension="correctness",
    severity=Severity.BLOCKER,
    check=check,
    fires=Example("I fixed the total by rounding it."),
    quiet=Example("""
        @ shop/cart.py
        -TAX = 0.19
        +TAX = 0.2
    """),
)
