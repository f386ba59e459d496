import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from patchjudge.code import trees
from patchjudge.code.change import FileChange
from patchjudge.records.finding import Severity
from patchjudge.rules.context import PatchContext
from patchjudge.rules.example import Example
from patchjudge.rules.rule import Hit, Rule, quote

_WINDOW = 3
_SUBSTANCE = 70
_LONG = 10
_OFTEN = 3
_FILLER = re.compile(
    r"\W*+((else|try|finally|pass|continue|break|end|return|if err != nil)\W*+)?|(import|from|use|#include|@).*"
)
_WORK = re.compile(r"\b(if|for|while|return|raise|throw)\b|[^=!<>]=[^=].*\(")

Seen = dict[tuple[str, ...], tuple[str, int]]


def check(subject: PatchContext) -> Iterator[Hit]:
    seen: Seen = {}
    for change in subject.code:
        yield from _twin_branches(change)
        lines = _substantial((line.number, line.code) for line in change.added.fresh)
        if len(lines) < _WINDOW:
            continue
        old = _substantial(
            (line.number, line.code) for line in change.added.file_lines if line.number not in change.added.at
        )
        for start, key in _windows(old):
            seen.setdefault(key, (change.path, old[start][0]))
        yield from list(_copies(subject, change, lines, seen)) or _repeated_conditions(subject, change, lines)


def _substantial(lines: Iterable[tuple[int, str]]) -> list[tuple[int, str]]:
    return [(number, text) for number, code in lines if (text := code.strip()) and not _FILLER.fullmatch(text)]


def _windows(lines: list[tuple[int, str]]) -> Iterator[tuple[int, tuple[str, ...]]]:
    texts = [text for _, text in lines]
    for start in range(len(lines) - _WINDOW + 1):
        key = tuple(texts[start : start + _WINDOW])
        close = lines[start + _WINDOW - 1][0] - lines[start][0] < 3 * _WINDOW
        if close and sum(map(len, key)) >= _SUBSTANCE and sum(not text.endswith(",") for text in key) > 1:
            yield start, key


def _copies(subject: PatchContext, change: FileChange, lines: list[tuple[int, str]], seen: Seen) -> Iterator[Hit]:
    copies: list[tuple[int, int, tuple[str, int]]] = []
    for start, key in _windows(lines):
        path, number = first = seen.setdefault(key, (change.path, lines[start][0]))
        overlaps = path == change.path and lines[max(start - _WINDOW + 1, 0)][0] <= number <= lines[start][0]
        if overlaps or not any(_WORK.search(text[:300]) for text in key) or subject.brief.accepted.count(key[1]) > 1:
            continue
        if copies and start <= copies[-1][1]:
            copies[-1] = (copies[-1][0], start + _WINDOW, copies[-1][2])
        else:
            copies.append((start, start + _WINDOW, first))
    for start, end, (path, number) in copies:
        where = f"line {number}" if path == change.path else f"{path}:{number}"
        severity = Severity.MAJOR if end - start >= _LONG else None
        yield Hit(change.path, lines[start][0], f"These {end - start} lines repeat those at {where}.", severity)


def _repeated_conditions(subject: PatchContext, change: FileChange, lines: list[tuple[int, str]]) -> Iterator[Hit]:
    """One new test, pasted into several places. A line that is corrected in each of them was there before."""
    places = defaultdict(list)
    for number, text in lines:
        if text.startswith(("if ", "elif ")) and len(text) > 35 and not change.edit_of(number).removed:
            places[text.removeprefix("el")].append(number)
    for text, numbers in places.items():
        if len(numbers) >= _OFTEN and text not in subject.brief.accepted:
            yield Hit(change.path, numbers[1], f"{quote(text)} is added in {len(numbers)} places.")


def _twin_branches(change: FileChange) -> Iterator[Hit]:
    for node in change.added.touching(ast.If):
        following = node.orelse[0] if node.orelse else node
        other = following.body if len(node.orelse) == 1 and isinstance(following, ast.If) else node.orelse
        alike = other and [*map(type, other)] == [*map(type, node.body)] and not trees.unseen(other[0])
        fresh = change.added.is_fresh(node) or change.added.is_fresh(following)
        if alike and fresh and trees.shape(*other) == trees.shape(*node.body):
            yield Hit(change.path, node.lineno, "This branch and the next do the same thing.")


RULE = Rule(
    id="duplicated-logic",
    why="A second copy of some logic is a second place to fix, and one of them will be missed.",
    dimension="code_quality",
    severity=Severity.MINOR,
    check=check,
    fires=Example("""
        @ shop/cart.py
        +def total(cart):
        +    prices = [item.price for item in cart.items]
        +    subtotal = sum(prices) - discount(cart)
        +    tax = round(subtotal * rate(cart.country), 2)
        +    return subtotal + tax
        +
        +
        +def taxes(cart):
        +    prices = [item.price for item in cart.items]
        +    subtotal = sum(prices) - discount(cart)
        +    tax = round(subtotal * rate(cart.country), 2)
        +    return tax
    """),
    quiet=Example("""
        @ shop/cart.py
        +def total(cart):
        +    return subtotal(cart) + taxes(cart)
        +
        +
        +def taxes(cart):
        +    return round(subtotal(cart) * rate(cart.country), 2)
    """),
)
