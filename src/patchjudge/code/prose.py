"""Tells whether a run of lines begins inside a docstring or a block comment, from those lines alone."""

import keyword
import re
from collections.abc import Sequence

from patchjudge.code.paths import Language
from patchjudge.code.patterns import any_of

_KEYWORDS = "|".join([*keyword.kwlist, "print", "exec", "match", "case", "type"])
_WORD = rf"(?!(?:{_KEYWORDS})\b)[A-Za-z]\w*+"
# No Python has two plain names in a row.
_SENTENCE = re.compile(rf"(?<![\w.])(?=\w++ \w){_WORD} {_WORD}")
_MARKUP = any_of(r"""
    >>>|\.\.\. \S
    \.\. \w|:\w[^:]{0,80}:|[-=~^]{3,}$
    \*{0,2}\w++(, \w++)*+ : \S
    [A-Z][a-z]++:$|[A-Z]\w*+\.$
    .*``
""")
_QUOTED = any_of(r"""
    #.*
    "(?:[^"\\]++|\\.)*+"?
    (?:(?<![A-Za-z]{2})|(?<=[rbf]{2}))'(?:[^'\\]++|\\.)*+'?
""")
_STATEMENT = any_of(r"""
    def \w+\(|class \w+[(:]|(import|from) [\w.]+( import |$)
    return\b[^.]*$|raise \w+\(|self\.\w|[\w.]++ [-+]?= \S
    (if|elif|for|while|with) .*:$|(try|else|finally):$|except\b.*:$
""")
_TRIPLE = re.compile("\"\"\"|'''")
_OPENS_AFTER = re.compile(r"([=(,\[{:+]|\b(return|in|[rRbBuUfF]{1,2}))\s*$")
_QUERY = re.compile(r"\b(SELECT|FROM|WHERE|JOIN|INSERT|UPDATE|CREATE|ALTER|ORDER BY|CASE WHEN)\b")
_STARRED = re.compile(r"\s*+\*(\s|/|$)")


def opener(texts: Sequence[str], language: Language) -> str:
    """What opened the docstring or comment that these lines begin in, or nothing."""
    if language is Language.PYTHON:
        return _python_opener(texts)
    filled = [text for text in texts if text.strip()]
    if language is Language.RUBY or not filled:
        return ""
    for text in filled:
        if "/*" in text or text.rstrip().endswith((";", "{")):
            return ""
        if text.rstrip().endswith("*/"):
            return "/* "
    return "/* " if all(_STARRED.match(text) for text in filled) else ""


def is_prose(text: str) -> bool:
    bare = _QUOTED.sub('""', text.strip())
    return bool(_MARKUP.match(bare) or _SENTENCE.search(bare))


def _python_opener(texts: Sequence[str]) -> str:
    for row, text in enumerate(texts):
        if ('"""' in text or "'''" in text) and (found := _TRIPLE.search(text)):
            return found[0] + " " if _closes(texts, row, found) else ""
    if not _reads_as_prose(texts):
        return ""
    # A query in a string changes behaviour, which a docstring does not.
    return 'self.query = """ ' if any(_QUERY.search(text) for text in texts) else '""" '


def _reads_as_prose(texts: Sequence[str]) -> bool:
    votes = 0
    for text in texts[:40]:
        if _STATEMENT.match(text.lstrip()):
            votes -= 1
        elif is_prose(text):
            votes += 1
        if votes < -1:
            return False
    return votes > 0


def _closes(texts: Sequence[str], row: int, quotes: re.Match[str]) -> bool:
    """Whether the first triple quote ends a string that began above these lines."""
    before, after = texts[row][: quotes.start()].strip(), texts[row][quotes.end() :].strip()
    if (after and after[0] not in ").,%#") or "#" in before or _OPENS_AFTER.search(before[-12:]):
        return False
    if before or after:
        return True
    above = [text.partition("#")[0].rstrip() for text in texts[:row] if text.strip()]
    if above:
        return any(above) and not above[-1].endswith((":", "(", "\\", ","))
    margin = texts[row][: quotes.start()]
    if (
        len(texts) > row + 1
        and texts[-1] == texts[row]
        and all(text.startswith(margin) for text in texts[row:] if text)
        and not any("def " in text for text in texts)
    ):
        return False
    below = next((text for text in texts[row + 1 :] if text.strip()), "")
    return bool(_STATEMENT.match(below.lstrip())) or not (
        is_prose(below) or any(quotes[0] in text for text in texts[row + 1 :])
    )
