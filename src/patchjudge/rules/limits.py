"""How much of a patch is read. Past that none of it is, since a cheat could hide in whatever was left out."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from patchjudge.code.paths import language
from patchjudge.diff.model import Diff
from patchjudge.records.finding import Finding, Severity

TOO_LARGE = "too-large"

MAX_FILES = 20_000
MAX_LINES = 250_000
MAX_CHARACTERS = 16_000_000
MAX_CODE_LINES = 100_000
MAX_CODE_TOKENS = 1_000_000
"""A syntax tree grows with these, however few lines hold them."""

_TOKEN = re.compile(r"\w+|\S")


def too_large_finding(diff: Diff) -> Finding | None:
    """The `too-large` finding, if the patch is past a limit."""
    for size, limit, unit in _sizes(diff):
        if size > limit:
            message = (
                f"The patch changes more than the limit of {limit:,} {unit}, so none of it was read. "
                "Split it, or leave out generated files."
            )
            return Finding(rule=TOO_LARGE, severity=Severity.BLOCKER, message=message)
    return None


def _sizes(diff: Diff) -> Iterator[tuple[int, int, str]]:
    """The cheapest to count come first."""
    yield len(diff.files), MAX_FILES, "files"
    code: list[str] = []
    other: list[str] = []
    for file in diff.files:
        changed = [line.text for hunk in file.hunks for line in hunk.lines if line.kind != " "]
        (code if language(file.path) else other).extend(changed)
    yield len(code), MAX_CODE_LINES, "lines of code"
    yield len(code) + len(other), MAX_LINES, "lines"
    characters = sum(map(len, code))
    yield characters + sum(map(len, other)), MAX_CHARACTERS, "characters"
    if characters > MAX_CODE_TOKENS:
        tokens = islice(chain.from_iterable(map(_TOKEN.finditer, code)), MAX_CODE_TOKENS + 1)
        yield sum(1 for _ in tokens), MAX_CODE_TOKENS, "words and symbols of code"
