"""Splits lines into code, strings and comments."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from patchjudge.code import prose
from patchjudge.code.paths import Language

HEAD = 1000
"""The characters of a line that are read on behalf of a syntax node. One line can hold any number of nodes."""


class CodeLine(NamedTuple):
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
        if len(self.text) <= HEAD:
            return self
        text, code, bare, comment = (part[:HEAD] for part in (self.text, self.code, self.bare, self.comment))
        return self._replace(text=text, code=code, bare=bare, comment=comment)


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


def read(texts: Sequence[str], first: int, language: Language | None, *, whole: bool) -> list[CodeLine]:
    """Consecutive lines from number `first`. Unless they are a whole file, they may begin inside a string."""
    if language is None:
        return [_plain(number, text) for number, text in enumerate(texts, first)]
    opener = "" if whole else prose.opener(texts, language)
    scan = _Scan(opener + "\n".join(texts))
    scan.run(_PIECES[language])
    codes, bares = "".join(scan.code).split("\n"), "".join(scan.bare).split("\n")
    notes, docs, continued = scan.comments, scan.docs, scan.continued
    return [
        CodeLine(first + at, text, code.rstrip(), bare.rstrip(), notes.get(at, ""), at in docs, at in continued)
        for at, (text, code, bare) in enumerate(zip(texts, codes, bares, strict=False))
    ]


def _plain(number: int, text: str) -> CodeLine:
    if _OTHER_COMMENTS.match(text):
        return CodeLine(number, text, "", "", text.strip())
    return CodeLine(number, text, text.rstrip(), text.rstrip())


class _Scan:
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
        return (
            alone and last not in ("(", "[", "{", ",", "=", "+", "\\") and not _EXPRESSION_GOES_ON.match(self.text, end)
        )
