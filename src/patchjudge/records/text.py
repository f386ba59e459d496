"""Plain text for showing: other people's text made safe to print, and tables of it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Spell out the characters that a terminal would obey. Tabs and newlines stay."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    """The text on one line, with control characters spelled out."""
    return inert(" ".join(text.split()))


class Table(NamedTuple):
    """Figures as plain cells, for the terminal, Markdown and the pages to lay out."""

    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """The first cell of each row is its name."""
