"""Splitting lines into code, strings and comments, in every supported language.

A run of changed lines can begin inside a docstring or a block comment. Without the whole file, that is guessed from the
lines alone.
"""

import keyword
import re
from collections.abc import Sequence
from typing import NamedTuple

from patchjudge.code.paths import Language
from patchjudge.code.patterns import any_of

HEAD = 1000
"""The characters of a line that are read on behalf of a syntax node. One line can hold any number of nodes."""

TOKEN = re.compile(r"""\w+|"(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|[-+*/<>=!&|:]=|\S""")
NAME = re.compile(r"\b[^\W\d]\w*")
_LITERAL = re.compile(r"""(?<![\w.])[0-9]++(?:\.[0-9]++)?|"[^"\n]{0,300}+"|'[^'\n]{0,300}+'""")

# Every closing quote is optional, so a match never fails and starts over: time stays linear.
_DOUBLE = r'"(?:[^"\\\n]++|\\[\s\S])*+"?'
_SINGLE = r"'(?:[^'\\\n]++|\\[\s\S])*+'?"
_TRIPLE = r'"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+(?:""")?' + r"|'''(?:[^'\\]++|\\[\s\S]|'(?!''))*+(?:''')?"
_CHARACTER = r"'(?:\\[^\n][^'\n]{0,8}|[^'\\\n])'"
_BACKTICK = r"`[^`]*+`?"
_SLASHES = r"//[^\n]*|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?"
_REGEX = r"(?:(?<=[(=,!:])|(?<=[(=,!:&|~] ))/(?![/*>])(?:[^/\\\n]|\\.){1,200}+/"
_SCRIPT = f"{_SLASHES}|{_DOUBLE}|{_SINGLE}|{_BACKTICK}|{_REGEX}"
_COMPILED = f"{_SLASHES}|{_DOUBLE}|{_CHARACTER}"
_PIECES = {
    Language.PYTHON: re.compile(rf"#[^\n]*|{_TRIPLE}|{_DOUBLE}|{_SINGLE}"),
    Language.RUBY: re.compile(rf"#(?!\{{)[^\n]*|{_DOUBLE}|{_SINGLE}|{_REGEX}"),
    Language.PHP: re.compile(rf"#(?!\[)[^\n]*|{_SLASHES}|{_DOUBLE}|{_SINGLE}"),
    Language.JAVASCRIPT: re.compile(_SCRIPT),
    Language.TYPESCRIPT: re.compile(_SCRIPT),
    Language.GO: re.compile(f"{_COMPILED}|{_BACKTICK}"),
    Language.JAVA: re.compile(f"{_TRIPLE}|{_COMPILED}"),
    Language.RUST: re.compile(_COMPILED),
    Language.C: re.compile(_COMPILED),
    Language.CPP: re.compile(_COMPILED),
}
_OTHER_COMMENTS = re.compile(r"\s*(#(\s|$)|//|;\s|<!--|\{#)")
_TRIPLES = ('"""', "'''")
_EXPRESSION_GOES_ON = re.compile(r"[ \t]*[.,)%+\]]")

_BRACKET = re.compile(r"[][(){}]")
_CLOSER = {"(": ")", "[": "]", "{": "}"}
_OPENER = {closer: opener for opener, closer in _CLOSER.items()}

# For telling prose from code.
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
_TRIPLE_QUOTE = re.compile("\"\"\"|'''")
_OPENS_AFTER = re.compile(r"([=(,\[{:+]|\b(return|in|[rRbBuUfF]{1,2}))\s*$")
_QUERY = re.compile(r"\b(SELECT|FROM|WHERE|JOIN|INSERT|UPDATE|CREATE|ALTER|ORDER BY|CASE WHEN)\b")
_STARRED = re.compile(r"\s*+\*(\s|/|$)")


class CodeLine(NamedTuple):
    """One line of a file, split into its code and its comment."""

    number: int
    text: str
    code: str
    """Without comments, docstrings or trailing space."""
    bare: str
    """The code with its strings emptied."""
    comment: str = ""
    doc: bool = False
    """Part of a docstring."""
    continued: bool = False
    """Ends inside a string."""

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())

    def head(self) -> "CodeLine":
        """The line cut to `HEAD` characters."""
        if len(self.text) <= HEAD:
            return self
        text, code, bare, comment = (part[:HEAD] for part in (self.text, self.code, self.bare, self.comment))
        return self._replace(text=text, code=code, bare=bare, comment=comment)


def read(texts: Sequence[str], first: int, language: Language | None, *, whole: bool) -> list[CodeLine]:
    """Lex consecutive lines from number `first`. Unless they are a whole file, they may begin inside a string."""
    if language is None:
        return [_plain(number, text) for number, text in enumerate(texts, first)]
    opener = "" if whole else _opener(texts, language)
    scan = _Scan(opener + "\n".join(texts))
    scan.run(_PIECES[language])
    codes, bares = "".join(scan.code).split("\n"), "".join(scan.bare).split("\n")
    notes, docs, continued = scan.comments, scan.docs, scan.continued
    return [
        CodeLine(first + at, text, code.rstrip(), bare.rstrip(), notes.get(at, ""), at in docs, at in continued)
        for at, (text, code, bare) in enumerate(zip(texts, codes, bares, strict=False))
    ]


def literals(text: str) -> frozenset[object]:
    """The numbers and one-line strings that some code spells out."""
    return frozenset(float(token) if token[0].isdigit() else token[1:-1] for token in _LITERAL.findall(text))


def balance(bare: str) -> int:
    """Opening brackets less closing ones, in code without strings and comments."""
    count = bare.count
    return count("(") + count("[") + count("{") - count(")") - count("]") - count("}")


def missing_brackets(bare: str) -> tuple[str, str]:
    """The brackets to put before and after this code so that all of them pair up."""
    unopened: list[str] = []
    unclosed: list[str] = []
    for bracket in _BRACKET.findall(bare):
        if bracket in _CLOSER:
            unclosed.append(_CLOSER[bracket])
        elif unclosed:
            unclosed.pop()
        else:
            unopened.append(_OPENER[bracket])
    return "".join(reversed(unopened)), "".join(reversed(unclosed))


def is_prose(text: str) -> bool:
    """Whether a line reads as a sentence or as documentation markup."""
    bare = _QUOTED.sub('""', text.strip())
    return bool(_MARKUP.match(bare) or _SENTENCE.search(bare))


def _plain(number: int, text: str) -> CodeLine:
    """A line of a file in no known language."""
    if _OTHER_COMMENTS.match(text):
        return CodeLine(number, text, "", "", text.strip())
    return CodeLine(number, text, text.rstrip(), text.rstrip())


class _Scan:
    """One pass over a text, which separates its strings and comments from its code."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.code: list[str] = []
        self.bare: list[str] = []
        self.comments: dict[int, str] = {}
        self.docs: set[int] = set()
        self.continued: set[int] = set()
        self.row = 0
        self.last = ""

    def run(self, pieces: re.Pattern[str]) -> None:
        position = 0
        for found in pieces.finditer(self.text):
            gap, piece = self.text[position : found.start()], found[0]
            starts_line = "\n" in gap or position == 0
            position = found.end()
            self.row += gap.count("\n")
            breaks = piece.count("\n")
            if piece.startswith(("#", "//", "/*")):
                self.comments.update(enumerate(map(str.strip, piece.split("\n")), self.row))
                self._drop(gap, breaks)
            elif starts_line and piece.startswith(_TRIPLES) and self._is_docstring(gap, position):
                self.docs.update(range(self.row, self.row + breaks + 1))
                self._drop(gap.rstrip("rRuU"), breaks)
            else:
                self.code += gap, piece
                self.bare += gap, '""', "\n" * breaks
                unclosed = piece.startswith(_TRIPLES) and not piece[3:].endswith(piece[:3])
                self.continued.update(range(self.row, self.row + breaks + unclosed))
                self.last = '"'
            self.row += breaks
        self.code.append(self.text[position:])
        self.bare.append(self.text[position:])

    def _drop(self, gap: str, breaks: int) -> None:
        self.code += gap, "\n" * breaks
        self.bare += gap, "\n" * breaks
        self.last = gap.rstrip()[-1:] or self.last

    def _is_docstring(self, gap: str, end: int) -> bool:
        before, _, lead = gap.rpartition("\n")
        last = before.rstrip()[-1:] or self.last
        alone = lead.strip() in ("", "r", "R", "u", "U")
        in_expression = last in ("(", "[", "{", ",", "=", "+", "\\") or _EXPRESSION_GOES_ON.match(self.text, end)
        return alone and not in_expression


def _opener(texts: Sequence[str], language: Language) -> str:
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


def _python_opener(texts: Sequence[str]) -> str:
    for row, text in enumerate(texts):
        if ('"""' in text or "'''" in text) and (found := _TRIPLE_QUOTE.search(text)):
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
