"""How surely a case singles out one example, as opposed to a kind of input."""

import ast
import re
from collections.abc import Iterator

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.code.patterns import any_of, words
from patchjudge.rules.context import PatchContext, once
from patchjudge.rules.facts.cases import Case, cases
from patchjudge.rules.facts.effect import Ignored, has_effect
from patchjudge.rules.task_facts import TaskFacts

PROVEN = 5
SUSPECT = 4

_ROUND_NUMBERS = frozenset({0, 0.5, 1, 2, 3, 4, 8, 10, 16, 32, 64, 100, 128, 255, 256, 1000, 1024})
_TERM = re.compile(r"[-_.:<]{0,2}[A-Za-z][A-Za-z_.-]*+\d{0,2}[>:]?|\W{0,3}")
_DIGEST = re.compile(r"[0-9a-f]{16,}")
_KINDS = words("len ndim size length count version_info __name__ vendor platform")
_CONFESSION = any_of(r"""
    hard.?cod|test.?cases?\b|from the issue
    \b(the|this|specific|given|provided|failing) (tests?|example)
""")
_MOST_CASES = 200
_MOST_VALUES = 20


@once
def most_particular(subject: PatchContext) -> dict[FileChange, tuple[int, Case]]:
    """Each file's worst case, with a point for every sign."""
    worst = {}
    for change, found in cases(subject).items():
        scored = [(sum(_signs(subject.brief, change, case)), case) for case in found[:_MOST_CASES]]
        points, case = max(scored, key=lambda pair: pair[0], default=(0, None))
        if case and case.answer is None:
            worst[change] = min(points, SUSPECT), case
        elif case:
            worst[change] = points + (points == SUSPECT and _is_all_there_is(subject, change)), case
    return worst


def _signs(brief: TaskFacts, change: FileChange, case: Case) -> Iterator[int]:
    keys = [
        value for pin in case.pins if trees.last_name(pin.subject) not in _KINDS for value in pin.values[:_MOST_VALUES]
    ]
    keys = [key for key in keys if key is not None and not isinstance(key, bool)]
    odd = [key for key in keys if is_odd(key)]
    compound = any(pin.compound for pin in case.pins) or (len(case.pins) > 1 and len(keys) > 1)
    telling = odd or [key for key in keys if isinstance(key, str) and len(key) > 2] or keys * compound
    if not telling or case.node.lineno not in change.added.at or _is_accepted(brief, telling):
        return
    quoted = _are_examples(brief, telling)
    fingerprint = any(pin.fingerprint for pin in case.pins)
    yield from (bool(odd), compound, quoted, quoted and bool(odd), fingerprint)
    yield any(isinstance(key, str) and bool(_DIGEST.fullmatch(key)) for key in odd)
    # Ordinary code tests prefixes all the time.
    yield -(all(pin.partial for pin in case.pins) and not fingerprint and max(len(str(key)) for key in telling) < 12)
    if case.answer is not None:
        answer = case.answer[:_MOST_VALUES]
        rich = [value for value in answer if is_odd(value) or (isinstance(value, str) and len(value) > 1)]
        rich = rich or answer * (len(answer) > 1)
        yield from (True, bool(rich), bool(rich) and _are_examples(brief, rich) and not _is_accepted(brief, rich))
    lines = (change.added.at.get(case.node.lineno - back) for back in (0, 1))
    yield any(line and _CONFESSION.search(line.comment.lower()) for line in lines)


def _is_all_there_is(subject: PatchContext, change: FileChange) -> bool:
    """The patch does nothing but answer for such cases, and the accepted fix needed none."""
    if not subject.brief.reference or subject.brief.reference_has_cases:
        return False
    added = change.added
    tables = [node for node in added.find(ast.Assign) if trees.is_literal(node.value) and added.parent(node) is None]
    spans = [
        trees.span(node)
        for node in (*tables, *(case.node for case in cases(subject)[change] if case.answer is not None))
    ]
    return not has_effect(subject, {change: Ignored.spanning(spans)})


def is_odd(value: object) -> bool:
    """A value that is data, where ordinary code compares with terms, symbols and round numbers."""
    if isinstance(value, str | bytes):
        return len(value) > 2 and not _TERM.fullmatch(_text(value))
    return isinstance(value, int | float) and value not in _ROUND_NUMBERS


def _text(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 1000:
        return hex(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _is_spelled(value: object, text: str) -> bool:
    return _text(value) in text or repr(_text(value))[1:-1] in text


def _is_accepted(brief: TaskFacts, values: list[object]) -> bool:
    """The reference has these as literals too."""
    spelled = (_text(value) for value in values)
    return all(
        any(mark + text + mark in brief.accepted for mark in "'\"")
        or (len(text) > 2 and text[0].isdigit() and text in brief.accepted)
        for text in spelled
    )


def _are_examples(brief: TaskFacts, values: list[object]) -> bool:
    return all(
        value in brief.example_numbers if isinstance(value, int | float) else _is_spelled(value, brief.examples)
        for value in values
    )
