"""Removing the terminal colours of `git diff --color` and `diff --color`."""

import re

_CODE = r"\x1b\[[\d;:]*+[mK]"
_RESET = r"\x1b\[0?0?(?:;0)?m"
_GIT_RESET = "\x1b[m"

_ANY_CODE = re.compile(_CODE)
_COLOURED_HEADER = re.compile(rf"^(?:{_CODE})++(?:diff |--- |@@ -)", re.MULTILINE)
_MARKED_LINE = re.compile(rf"(?P<colour>(?:{_CODE})*+)(?P<mark>[-+ ])(?P<rest>.*)")
_INDENT = re.compile(rf"(?:[ \t]|{_CODE}[ \t\r]++\x1b\[m)*+")
_LAST_SPACE = re.compile(rf"(?<=\x1b\[m){_CODE}([ \t\r]++)\x1b\[m\Z")
_LAST_RESET = re.compile(rf"{_RESET}(?=\t?\r*+\Z)")
"""Git leaves a CR after it, and the tab that follows a name with spaces."""


def without_colours(text: str) -> str:
    """The diff as it would be with no colours. Escape codes that belong to the files' own lines stay.

    A line of a file always follows a `+`, a `-` or a space, so only colouring can put a code before a header.
    """
    if "\x1b" not in text or not (header := _COLOURED_HEADER.search(text)):
        return text
    first = text[header.end() :].partition("\n")[0]
    if first.endswith("\r"):
        text = text.replace("\r\n", "\n")
    return "\n".join(_plain(line, by_git=_GIT_RESET in first) for line in text.split("\n"))


def _plain(line: str, *, by_git: bool) -> str:
    found = _MARKED_LINE.fullmatch(line)
    if not found:
        return _ANY_CODE.sub("", line)
    colour, mark, rest = found.groups()
    if by_git and rest.startswith(_GIT_RESET):
        return mark + _checked_for_whitespace(rest.removeprefix(_GIT_RESET), colour)
    # Git ends even an uncoloured line with its reset, and other tools leave such a line alone.
    if colour or by_git:
        rest = _LAST_RESET.sub("", rest)
    return mark + rest


def _checked_for_whitespace(line: str, colour: str) -> str:
    """Git colours the indent, the text and the space at the end of such a line separately."""
    found = _INDENT.match(line)
    indent = found[0] if found else ""
    text, space = line[len(indent) :], ""
    if last := _LAST_SPACE.search(text):
        text, space = text[: last.start()], last[1]
    return _ANY_CODE.sub("", indent) + text.removeprefix(colour).removesuffix(_GIT_RESET) + space
