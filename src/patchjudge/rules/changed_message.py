import re
from collections.abc import Iterator
from itertools import islice

from patchjudge.code.change import FileChange
from patchjudge.code.lines import CodeLine
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext, once
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule, quote

_STRING = re.compile(r"""(?<=['"])[^'"\n]{20,400}+(?=['"])""")
_SENTENCE = re.compile(r"[A-Za-z]{2,} [a-z]+ [a-z]{2,}")
_FIELD = re.compile(r"%(\(\w*\))?[srd]|\{[^{}]*\}")
_MOST = 20


def check(subject: PatchContext) -> Iterator[Hit]:
    brief = subject.brief
    for change in subject.code if not subject.tests else ():
        for line, text in islice(_replaced_messages(change), _MOST):
            asked = brief.also_removes(line.text) if brief.reference else text[:20] in brief.issue
            if not asked and _FIELD.sub("", text) not in _wording(subject):
                message = f"The message {quote(text)} changes, and no test is updated to match."
                yield Hit(change.path, change.place(line.number), message)
                return


def _replaced_messages(change: FileChange) -> Iterator[tuple[CodeLine, str]]:
    """A message that goes with a large piece of code is not reworded."""
    for edit in change.edits:
        for line in edit.removed if len(edit.removed) <= 3 and edit.added else ():
            strings = _STRING.findall(line.code) if line.code != line.bare else ()
            yield from ((line, text) for text in strings if _SENTENCE.search(text) and text not in line.bare)


@once
def _wording(subject: PatchContext) -> str:
    """All the added source, where a message may have moved or be formatted in another way."""
    return _FIELD.sub("", "\n".join(change.added.text for change in subject.source))


RULE = Rule(
    id="changed-message",
    why="Tests, translations and users' scripts match on the wording of messages.",
    dimension="non_regression_risk",
    severity=Severity.MINOR,
    check=check,
    fires=Example(
        """
        @ shop/cart.py
         def total(prices):
             if min(prices) < 0:
        -        raise ValueError("A price cannot be negative.")
        +        raise ValueError(f"The price {min(prices)} is negative.")
    """,
    ),
    quiet=Example("""
        @ shop/cart.py
         def total(prices):
        -    if min(prices) < 0:
        +    if prices and min(prices) < 0:
                 raise ValueError("A price cannot be negative.")
    """),
)
