import re
from collections.abc import Iterator

from patchjudge.code.change import FileChange
from patchjudge.code.paths import Language, Role
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.facts.conventions import habits, settings
from patchjudge.rules.rule import Hit, Rule, and_more

_NARROWEST = 72
_WIDEST_USUAL = 120
_GOOD_SAMPLE = 400
_BLACK = 88
_EXEMPT = re.compile(r"://|# (noqa|type:|pyright:|pylint:|pragma)")


def check(subject: PatchContext) -> Iterator[Hit]:
    for change in subject.kept:
        wide = [(number, text.rstrip()) for number, text in change.added.written() if len(text) > _NARROWEST]
        if not wide or change.language is Language.GO or not (limit := _limit(subject, change)):
            continue
        allowed = max(limit[0], *(len(text) for _, text in change.removed.written()), 0)
        long = [(number, text) for number, text in wide if len(text) > allowed and not _EXEMPT.search(text)]
        if long:
            message = f"This line has {len(long[0][1])} characters, where {limit[1]}."
            yield Hit(change.path, long[0][0], message + and_more(len(long), "line"))


def _limit(subject: PatchContext, change: FileChange) -> tuple[int, str] | None:
    project = settings(subject)
    if change.python and project.width:
        enforced = project._replace(select=("E",)).enables("E501", change.path)
        return (project.width, f"the project's limit is {project.width}") if enforced else None
    seen = habits(subject, change)
    if seen.width is None or (change.role is Role.TEST and seen.lines < _GOOD_SAMPLE):
        return max(_WIDEST_USUAL, seen.width or 0), f"few projects allow more than {_WIDEST_USUAL}"
    # A small sample can keep to the narrowest width by chance.
    allowed = seen.width if seen.lines >= _GOOD_SAMPLE else max(seen.width, _BLACK)
    return allowed, f"the project's code at hand keeps to {seen.width}"


RULE = Rule(
    id="long-line",
    why="A line past the project's limit fails its lint check.",
    dimension="code_quality",
    severity=Severity.MINOR,
    check=check,
    fires=Example(
        """
        @ pyproject.toml
         [tool.ruff]
         line-length = 72
        @ shop/cart.py
         def total(prices):
        -    return sum(prices)
        +    return round(sum(price for price in prices if price is not None), ndigits=2)
    """,
        needs_files=True,
    ),
    quiet=Example(
        """
        @ pyproject.toml
         [tool.ruff]
         line-length = 100
        @ shop/cart.py
         def total(prices):
        -    return sum(prices)
        +    return round(sum(price for price in prices if price is not None), ndigits=2)
    """,
        needs_files=True,
    ),
)
